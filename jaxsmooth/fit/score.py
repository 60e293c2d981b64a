"""The GCV score as a function of log λ, for users who bring their own optimiser."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, Precision, precise, pytree
from jaxsmooth.fit.criteria import GCV
from jaxsmooth.fit.response import Response
from jaxsmooth.linalg.system import System
from jaxsmooth.status import InputError


@pytree
class Score:
    """Call it on log λ for the GCV score. It is differentiable, and a pytree.

    Attributes
    ----------
    start : (penalties,) array
        A log λ at which the fit is about half as flexible as it can be.
    """

    start: AnyArray
    _system: System
    _criterion: GCV
    _lam_unit: AnyArray
    _unit: AnyArray

    @classmethod
    def of(cls, system: System, response: Response) -> "Score":
        """The score of a standardised system, in the user's units."""
        start = system.span().middle + jnp.log(response.lam_unit)
        unit = jnp.where(response.valid, response.variance_unit, jnp.nan)
        return cls(start, system, GCV(response.n), response.lam_unit, unit)

    def __call__(self, log_lam: Any) -> AnyArray:
        """The score at one natural logarithm of λ per penalty. One number serves for all."""
        log_lam = inputs.array("log_lam", log_lam)
        if log_lam.shape not in [(), (1,), self.start.shape]:
            raise InputError(
                f"log_lam must have shape () or {self.start.shape}, not {log_lam.shape}."
            )
        precision = Precision.of(log_lam if isinstance(log_lam, jax.Array) else self.start)
        return precision.run(_evaluate, self, inputs.floating(log_lam))


@jax.jit
@precise
def _evaluate(score: Score, log_lam: jax.Array) -> jax.Array:
    lam = jnp.broadcast_to(jnp.exp(log_lam), score.start.shape) / score._lam_unit
    return score._unit * score._criterion.score(score._system, lam, score._system.terms(lam))
