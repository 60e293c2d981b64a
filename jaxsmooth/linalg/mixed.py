"""A design seen as a mixed model: fixed effects with a flat prior, and penalised random ones."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.dense import Dense, Design


@pytree
class Mixed:
    """The columns of `random` span the solutions that have no fixed effects.

    `log_unit` is the log volume in fixed effects of a unit cube of the free columns. `count` is
    the number of fixed effects. ML depends on the first, and REML's value on the others.
    """

    random: jax.Array
    log_unit: jax.Array
    count: jax.Array

    @classmethod
    def of(cls, design: Design, effects: jax.Array) -> "Mixed":
        """Row i of `effects` gives a fixed effect from a solution, if column i is unpenalised."""
        penalised = jnp.diagonal(design.penalties, axis1=1, axis2=2).sum(0) > 0
        fixed = ~penalised & (design.aliased == 0)
        change = jnp.where(fixed[:, None], effects, jnp.eye(len(fixed), dtype=effects.dtype))
        return cls(
            jnp.linalg.inv(change) * penalised[None].astype(change.dtype),
            jnp.linalg.slogdet(change)[1],
            fixed.sum().astype(change.dtype),
        )

    def restrict(self, system: Dense) -> Dense:
        """A system whose determinant is that of the random effects alone."""
        others = (system.diagonals.sum(0) == 0).astype(system.gram.dtype)
        return replace(system, gram=self.random.T @ system.gram @ self.random + jnp.diag(others))
