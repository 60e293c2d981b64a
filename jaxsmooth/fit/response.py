"""The response and the weights on a standard scale, and results back on the user's."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from jaxsmooth import families, inputs
from jaxsmooth.arrays import AnyArray, Precision, bucket, is_traced, pad, pytree
from jaxsmooth.families.outcome import Outcome
from jaxsmooth.families.special import log_or_zero
from jaxsmooth.fit import generalized, solver
from jaxsmooth.fit.criteria import GCV, Criterion, LeaveOneOut, Likelihood
from jaxsmooth.fit.laplace import Selection
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.pirls import Regression
from jaxsmooth.linalg.arrow import Grouped
from jaxsmooth.linalg.mixed import Mixed
from jaxsmooth.status import Status


@pytree
class Rows:
    """y, weights and λ as the user gave them.

    `layout` is what is known of the weights before tracing. Coordinates are chosen from it, so
    that a batch of weights can share them. `chosen` marks entries of `lam` that are to be selected
    after all. `origin` has been taken from y.
    """

    y: AnyArray
    weights: AnyArray
    layout: AnyArray
    lam: AnyArray
    chosen: AnyArray
    options: Options
    origin: AnyArray = 0.0

    @classmethod
    def read(
        cls, rows: int, y: Any, weights: Any, lam: Any, penalties: int, options: Options
    ) -> "Rows":
        """Check the arguments that every fit shares."""
        y, weights = inputs.floating(inputs.vector("y", y, rows)), inputs.weights(weights, rows)
        layout = (
            np.ones(rows) if is_traced(weights) else np.asarray(weights) / np.asarray(weights).max()
        )
        if not options.family.linear and not is_traced(y, weights):
            families.check_response(options.family, "y", np.asarray(y), np.asarray(weights))
        return cls(y, weights, layout, *inputs.lam(lam, penalties), options)

    def centred(self, precision: Precision) -> "Rows":
        """Centre a NumPy y that is about to lose digits."""
        if precision.on_host or isinstance(self.y, jax.Array) or not self.options.family.linear:
            return self
        origin = np.median(self.y[self.layout > 0])
        return replace(self, y=self.y - origin, origin=origin)

    def padded(self, precision: Precision) -> "Rows":
        """On host data, add rows of zero weight up to a size that has probably been compiled."""
        if not precision.on_host:
            return self
        size = bucket(len(self.y))
        y, weights, layout = (pad(a, size) for a in (self.y, self.weights, self.layout))
        return replace(self, y=y, weights=weights, layout=layout)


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
        The variance of a row of unit weight, rss / (n − edf); or the family's dispersion.
    theta : dict
        The family's extra parameters.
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
    theta: dict[str, AnyArray]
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

    Other families than the Gaussian keep their units. `lam_unit` is the user's λ when the system's
    is 1. `lam` is None unless all are given; otherwise any that are given are `held`.
    In a resample, `n` counts each row's `copies`, and the weights include them.
    """

    y: jax.Array
    weights: jax.Array
    lam: jax.Array | None
    held: jax.Array | None
    options: Options
    n: jax.Array
    centre: jax.Array
    spread: jax.Array
    weight_unit: jax.Array
    lam_unit: jax.Array
    valid: jax.Array
    copies: jax.Array | None = None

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
        centre, spread, weight_unit = jnp.zeros_like(n), jnp.ones_like(n), jnp.ones_like(n)
        if (family := rows.options.family).linear:
            weight_unit = stop_gradient(weights.sum() / n)
            weights = weights / weight_unit
            centre = stop_gradient(weights @ y / n) if centred else centre
            spread = stop_gradient(jnp.where(weights > 0, jnp.abs(y - centre), 0).max())
            spread = jnp.where(spread > 0, spread, 1)
        else:
            valid &= (family.admits(y) | (weights == 0)).all()
            y = jnp.where(family.admits(y), y, 0.5)
        lam, lam_unit, held = None, weight_unit * penalty_unit, None
        if rows.lam is not None:
            good_lam = jnp.isfinite(rows.lam) & (rows.lam >= 0)
            lam, valid = jnp.where(good_lam, rows.lam / lam_unit, 1), valid & good_lam.all()
            if rows.chosen is not None:
                held = jnp.where(rows.chosen, jnp.nan, lam)
        valid &= rows.options.gamma > 0
        return cls(
            (y - centre) / spread,
            weights,
            lam if held is None else None,
            held,
            rows.options,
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

    @property
    def outcome(self) -> Outcome:
        """The rows as their family sees them."""
        return Outcome.of(self.options.family, self.y, self.weights, self.copies)

    def solve(
        self,
        design: Any,
        mixed: Mixed | None = None,
        constraints: jax.Array | None = None,
        offset: jax.Array | None = None,
        start: solver.Start | None = None,
    ) -> solver.Solution:
        """Fit at the given λ or the best, with the score in the user's units.

        Likelihoods need the `mixed` view. For least squares, y has had any offset taken off.
        """
        n, y, weights, options = self.n, self.y, self.weights, self.options
        if isinstance(design, Grouped) or not options.family.linear:
            model = Regression(
                design, self.outcome, jnp.zeros_like(y) if offset is None else offset
            )
            held = self.held if self.lam is None else self.lam
            task = Selection(model, mixed, options.gamma, held, options.method, start)
            return generalized.solve(task, self.lam is not None, constraints)
        system = design.system(y, weights, start.solution if start else None)
        shared: Any = {"gamma": options.gamma, "held": self.held, "guess": start and start.lam}
        if mixed is None:
            criterion: Criterion = GCV(n, **shared)
            if options.method == "LOOCV":
                criterion = LeaveOneOut(n, design, y, weights, **shared)
            solved = solver.solve(system, criterion, self.lam, constraints)
            return replace(solved, score=self.variance_unit * solved.score)
        fixed, random = (
            (0.0, mixed.restrict(system)) if options.method == "ML" else (mixed.count, None)
        )
        criterion = Likelihood(n, fixed, random, **shared)
        solved = solver.solve(system, criterion, self.lam, constraints)
        units = (
            criterion.freedom * jnp.log(self.spread)
            - log_or_zero(weights).sum() / 2 / options.gamma
        )
        return replace(
            solved, score=solved.score + units - (mixed.log_unit if random is None else 0)
        )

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
        scale, theta = self.variance_unit * rss / left, {}
        if isinstance(solved, generalized.Generalized):
            scale, theta = self.variance_unit * solved.scale, solved.theta
        fit = Fit(coef, solved.lam * self.lam_unit, edf, solved.score, scale, theta, None, None)
        fit = jax.tree.map(lambda a: jnp.where(status < Status.SINGULAR.value, a, jnp.nan), fit)
        return replace(fit, n=self.n.astype(jnp.int32), status=status)
