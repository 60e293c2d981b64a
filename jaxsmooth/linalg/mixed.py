"""A design seen as a mixed model: fixed effects with a flat prior, and penalised random ones."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.arrow import Blocks
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.normal import Normal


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
        penalised = design.diagonals.sum(0) > 0
        fixed = ~penalised & (design.aliased == 0)
        change = jnp.where(fixed[:, None], effects, jnp.eye(len(fixed), dtype=effects.dtype))
        return cls(
            jnp.linalg.inv(change) * penalised[None].astype(change.dtype),
            jnp.linalg.slogdet(change)[1],
            fixed.sum().astype(change.dtype),
        )

    def restrict[N: Normal](self, system: N) -> N:
        """A system whose determinant is that of the random effects alone."""
        P, G = self.random, system.gram
        fixed = jnp.diag(jnp.where(P.any(0), 0, 1).astype(P.dtype))
        if isinstance(G, Blocks):
            return replace(system, gram=Blocks(P.T @ G.corner @ P + fixed, G.border @ P, G.shaft))
        return replace(system, gram=P.T @ G @ P + fixed)

    def volume_gradient(self, system: Normal, lam: jax.Array) -> Any:
        """The derivative in G of the log of that determinant."""
        restricted, pull = jax.vjp(
            lambda G: self.restrict(replace(system, gram=G)).gram, system.gram
        )
        return pull(replace(system, gram=restricted).around(lam).volume_gradient())[0]
