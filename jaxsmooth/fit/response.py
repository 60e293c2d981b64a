"""The response and the weights on a standard scale, and results back on the user's."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, Precision, bucket, is_traced, pad, pytree
from jaxsmooth.fit import solver
from jaxsmooth.fit.criteria import GCV, LeaveOneOut
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.state_space import Chain
from jaxsmooth.status import Status

METHODS = ("GCV", "LOOCV")


@pytree
class Rows:
    """y, weights and λ as the user gave them.

    `layout` is what is known of the weights before tracing. Coordinates are chosen from it, so
    that a batch of weights can share them. `origin` has been taken from y.
    """

    y: AnyArray
    weights: AnyArray
    layout: AnyArray
    lam: AnyArray
    origin: AnyArray = 0.0

    @classmethod
    def read(cls, rows: int, y: Any, weights: Any, lam: Any, penalties: int) -> "Rows":
        """Check the arguments that every fit shares."""
        weights = inputs.weights(weights, rows)
        layout = (
            np.ones(rows) if is_traced(weights) else np.asarray(weights) / np.asarray(weights).max()
        )
        return cls(
            inputs.floating(inputs.vector("y", y, rows)),
            weights,
            layout,
            inputs.lam(lam, penalties),
        )

    def centred(self, precision: Precision) -> "Rows":
        """Centre a NumPy y that is about to lose digits."""
        if precision.on_host or isinstance(self.y, jax.Array):
            return self
        origin = np.median(self.y[self.layout > 0])
        return replace(self, y=self.y - origin, origin=origin)

    def padded(self, precision: Precision) -> "Rows":
        """On host data, add rows of zero weight up to a size that has probably been compiled."""
        if not precision.on_host:
            return self
        size = bucket(len(self.y))
        return Rows(pad(self.y, size), pad(self.weights, size), pad(self.layout, size), self.lam)


@pytree
class Fit:
    """What every fit reports.

    Attributes
    ----------
    coef : array
        The coefficients.
    lam : (penalties,) array
        The smoothing parameters.
    edf : float
        Effective degrees of freedom, the intercept included.
    score : float
        The criterion at `lam`. The GCV score is n·rss / (n − edf)².
    scale : float
        The estimated variance of a row of unit weight, rss / (n − edf).
    n : int
        The number of rows with positive weight.
    status : int
        A `Status`.
    """

    coef: AnyArray
    lam: AnyArray
    edf: AnyArray
    score: AnyArray
    scale: AnyArray
    n: AnyArray
    status: AnyArray

    def __repr__(self) -> str:
        name = type(self).__name__
        if is_traced(self.edf) or getattr(self.edf, "shape", None) != ():
            return f"{name}(edf={self.edf!r})"
        lam = ", ".join(f"{value:.4g}" for value in self.lam)
        return (
            f"{name}(n={self.n}, edf={self.edf:.4g}, lam=[{lam}], score={self.score:.5g}, "
            f"scale={self.scale:.5g}, status={Status(int(self.status)).name})"
        )


@pytree
class Response:
    """y within [−1, 1] and weights that average 1, with what it takes to undo that.

    `lam_unit` is the user's λ when the system's is 1.
    """

    y: jax.Array
    weights: jax.Array
    lam: jax.Array | None
    n: jax.Array
    centre: jax.Array
    spread: jax.Array
    weight_unit: jax.Array
    lam_unit: jax.Array
    valid: jax.Array

    @classmethod
    def of(
        cls, rows: Rows, valid: jax.Array, centred: bool, penalty_unit: jax.Array | float = 1.0
    ) -> "Response":
        """Standardise. Bad values are replaced first, to keep them out of shared gradients."""
        good_y, good_weights = (
            jnp.isfinite(rows.y),
            jnp.isfinite(rows.weights) & (rows.weights >= 0),
        )
        y, weights = jnp.where(good_y, rows.y, 0), jnp.where(good_weights, rows.weights, 1)
        valid = valid & good_y.all() & good_weights.all() & (weights > 0).any()
        weights = jnp.where((weights > 0).any(), weights, 1)
        n = jnp.sum(weights > 0).astype(y.dtype)
        weight_unit = stop_gradient(weights.sum() / n)
        weights = weights / weight_unit
        centre = stop_gradient(weights @ y / n) if centred else jnp.zeros_like(n)
        spread = stop_gradient(jnp.where(weights > 0, jnp.abs(y - centre), 0).max())
        spread = jnp.where(spread > 0, spread, 1)
        lam, lam_unit = rows.lam, weight_unit * penalty_unit
        if lam is not None:
            good_lam = jnp.isfinite(lam) & (lam >= 0)
            lam, valid = jnp.where(good_lam, lam / lam_unit, 1), valid & good_lam.all()
        return cls(
            (y - centre) / spread,
            weights,
            lam,
            n,
            centre + rows.origin,
            spread,
            weight_unit,
            lam_unit,
            valid,
        )

    @property
    def variance_unit(self) -> jax.Array:
        """The user's weighted square when the system's is 1."""
        return self.weight_unit * self.spread**2

    def solve(self, design: Design | Chain, method: str = "GCV") -> solver.Solution:
        """Fit by one of `METHODS`, or at the given λ."""
        n, y, weights = self.n, self.y, self.weights
        criterion = GCV(n) if method == "GCV" else LeaveOneOut(n, design, y, weights)
        return solver.solve(design.system(y, weights), criterion, self.lam)

    def report(
        self, solved: solver.Solution, coef: jax.Array, aliased: jax.Array | bool = False
    ) -> Fit:
        """The results in the user's units, NaN where the fit is undetermined or its input bad."""
        status = jnp.where(
            aliased & (solved.status == Status.OK.value), Status.ALIASED.value, solved.status
        )
        status = jnp.where(self.valid, status, Status.BAD_INPUT.value).astype(jnp.int32)
        rss, edf = solved.terms
        left = jnp.maximum(self.n - edf, self.n * jnp.finfo(edf.dtype).eps)
        scale = self.variance_unit * rss / left
        numbers = coef, solved.lam * self.lam_unit, edf, self.variance_unit * solved.score, scale
        coef, lam, edf, score, scale = (
            jnp.where(status < Status.SINGULAR.value, a, jnp.nan) for a in numbers
        )
        return Fit(coef, lam, edf, score, scale, self.n.astype(jnp.int32), status)
