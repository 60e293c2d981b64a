"""The smoothing spline in O(n), as a Kalman filter on its value and slope (Wahba, 1978).

The penalty λ ∫ f″² is the prior under which f″ is white noise of intensity 1/λ. Each belief is
held as a variance for the slope, and a regression of the value on the slope with its residual
variance. Every update then adds or multiplies positive numbers. Banded normal equations, by
contrast, lose all their digits when knots nearly coincide.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.loops import tight_scan
from jaxsmooth.linalg.system import Span, Terms, log_pivot, reciprocal, terms_by_autodiff

# Stops XLA from recomputing a value, and all its derivatives, inside each result that uses it.
_once = jax.lax.optimization_barrier


class Belief(NamedTuple):
    """A normal distribution for the value and the slope at one knot."""

    value: jax.Array
    slope: jax.Array
    value_variance: jax.Array  # given the slope
    regression: jax.Array
    slope_variance: jax.Array


@pytree
class Chain:
    """Sorted knots, and the knot at which each row lies."""

    knots: jax.Array
    index: jax.Array

    def system(
        self, y: jax.Array, weights: jax.Array, pilot: jax.Array | None = None
    ) -> "StateSpace":
        """Pool the rows at each knot. The filter sums squared innovations, so it needs no pilot."""
        total = self.pool(weights)
        mean = self.pool(weights * y) / jnp.where(total > 0, total, 1)
        return StateSpace(self.knots, mean, total, weights @ (y - mean[self.index]) ** 2)

    def fitted(self, solution: jax.Array) -> jax.Array:
        """The fit at the training rows."""
        return solution[self.index, 0]

    def coef(self, solution: jax.Array) -> jax.Array:
        """The coefficients, in Taylor form."""
        return solution

    def leverage(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """The diagonal of the hat matrix."""
        return weights * self.variances(weights, lam)

    def variances(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """The fit's Bayesian variance at each row, at unit scale."""
        return variances(self.knots, self.pool(weights), lam[0])[0][self.index]

    def pool(self, values: jax.Array) -> jax.Array:
        """Sum the rows at each knot."""
        return jax.ops.segment_sum(values, self.index, len(self.knots))


@pytree
class StateSpace:
    """The mean y and the total weight at each knot, and the sum of squares within knots."""

    knots: jax.Array
    y: jax.Array
    weights: jax.Array
    within: jax.Array

    @property
    def reach(self) -> float:
        """The filter is stable at every λ."""
        return math.inf

    @property
    def noise(self) -> jax.Array:
        """What the vague prior adds to the innovations, which exceeds their rounding."""
        return 30 * float(jnp.finfo(self.y.dtype).eps) ** 1.5 * (self.weights @ self.y**2)

    @property
    def identified(self) -> jax.Array:
        """A straight line needs two knots with weight."""
        return jnp.sum(self.weights > 0) > 1

    def lowest(self) -> jax.Array:
        """Just above where λ is held."""
        return jnp.log(2 * _held(jnp.zeros(1, self.y.dtype)))

    def resolves(self, lam: jax.Array) -> jax.Array:
        """Always: λ = 0 gives the natural interpolating spline."""
        return jnp.array(True)

    def span(self) -> Span:
        """From interpolation at the typical gap between knots, to a line through all of them."""
        knots, weights = jax.lax.stop_gradient((self.knots, self.weights))
        used = (weights > 0).astype(knots.dtype)
        # Knots without weight must not move the scan, or they could decide between two minima.
        before = jax.lax.cummax(jnp.where(weights > 0, knots, -1))[:-1]
        counted = (weights[1:] > 0) & (before >= 0)
        gap = jnp.log(jnp.where(counted, knots[1:] - before, 1)).sum() / (used.sum() - 1)
        rough = jnp.log(weights.sum() / used.sum() / 48) + 3 * gap
        flat = jnp.log(weights.sum() / 500)
        return Span(rough[None], (rough + flat)[None] / 2, flat[None])

    def landscape(self) -> "StateSpace":
        """No cheaper form exists."""
        return self

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], Terms]:
        """Exact terms, as a function of the only λ."""
        return lambda other: self.near(lam)(other[None])

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Terms]:
        """Exact terms, wherever `lam` is."""
        return self.terms

    def terms(self, lam: jax.Array) -> Terms:
        """Exact terms."""
        return terms_by_autodiff(self._factorise, _held(lam[0]), jnp.array(2, lam.dtype))

    def solve(self, lam: jax.Array) -> jax.Array:
        """The Taylor coefficients at each knot, of shape (knots, 4), by a backward pass."""
        intensity = _intensity(_held(lam[0]))
        filtered = _filter(self.knots, self.y, self.weights, intensity)

        def retreat(after: jax.Array, row: tuple[Belief, jax.Array]) -> tuple[jax.Array, jax.Array]:
            belief, h = row
            expected = _advance(belief, h, intensity)
            slope_error = after[1] - expected.slope
            pull = (
                after[0] - expected.value - expected.regression * slope_error
            ) / expected.value_variance
            third = -intensity * pull
            second = (
                intensity * (slope_error / expected.slope_variance - expected.regression * pull)
                - h * third
            )
            slope = after[1] - h * (second + h * third / 2)
            value = after[0] - h * (slope + h * (second / 2 + h * third / 6))
            here = jnp.stack([value, slope, second / 2, third / 6])
            return here, here

        end = jnp.pad(jnp.stack([filtered.value[-1], filtered.slope[-1]]), (0, 2))
        rows = jax.tree.map(lambda a: a[:-1], filtered), jnp.diff(self.knots)
        return jnp.concatenate([tight_scan(retreat, end, rows, reverse=True)[1], end[None]])

    def _factorise(self, lam: jax.Array) -> tuple[jax.Array, jax.Array]:
        intensity = _intensity(lam)

        def step(
            carry: tuple[Belief, jax.Array, jax.Array], row: jax.Array
        ) -> tuple[tuple[Belief, jax.Array, jax.Array], None]:
            belief, objective, logdet = carry
            belief, square, pivot = _observe(_advance(belief, row[0], intensity), row[1], row[2])
            return (belief, objective + square, logdet + pivot), None

        zero = jnp.zeros_like(lam)
        rows = jnp.stack([_gaps(self.knots), self.y, self.weights], axis=1)
        (_, objective, logdet), _ = tight_scan(step, (_vague(intensity), zero, zero), rows)
        return self.within + objective, logdet


def variances(knots: jax.Array, weights: jax.Array, lam: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The Bayesian variances of the value and the slope at unit scale, by a filter each way."""
    intensity, y = _intensity(_held(lam)), jnp.zeros_like(knots)
    left = _filter(knots, y, weights, intensity)
    right = _filter(-knots[::-1], y, weights[::-1], intensity)
    # Shift by one knot, so that each knot's own rows are counted once.
    right = jax.tree.map(lambda first, a: jnp.append(first, a[:-1]), _vague(intensity), right)
    right = jax.tree.map(jnp.flip, _advance(right, _gaps(-knots[::-1]), intensity))
    total = left.value_variance + right.value_variance
    mine, theirs = right.value_variance / total, left.value_variance / total
    regression = left.regression * mine - right.regression * theirs
    precision = (
        1 / left.slope_variance
        + 1 / right.slope_variance
        + (left.regression + right.regression) ** 2 / total
    )
    return left.value_variance * mine + regression**2 / precision, 1 / precision


def _filter(knots: jax.Array, y: jax.Array, weights: jax.Array, intensity: jax.Array) -> Belief:
    """The belief at each knot, given the rows up to and including it."""

    def step(belief: Belief, row: jax.Array) -> tuple[Belief, Belief]:
        belief = _observe(_advance(belief, row[0], intensity), row[1], row[2])[0]
        return belief, belief

    return tight_scan(step, _vague(intensity), jnp.stack([_gaps(knots), y, weights], axis=1))[1]


def _advance(belief: Belief, h: jax.Array, intensity: jax.Array) -> Belief:
    """Move a distance h along the curve."""
    added = intensity * h
    slope_variance = belief.slope_variance + added
    kept = belief.slope_variance * _once(reciprocal(slope_variance))
    lever = belief.regression + h / 2
    value_variance = belief.value_variance + added * (h * h / 12 + kept * lever * lever)
    return Belief(
        belief.value + h * belief.slope,
        belief.slope,
        value_variance,
        h / 2 + kept * lever,
        slope_variance,
    )


def _observe(
    belief: Belief, y: jax.Array, weight: jax.Array
) -> tuple[Belief, jax.Array, jax.Array]:
    """Take in one knot's rows. Also returns their shares of the objective and of log|A|."""
    belief = _once(belief)
    covariance = belief.regression * belief.slope_variance
    given_slope = 1 + weight * belief.value_variance
    pivot = given_slope + weight * belief.regression * covariance
    shrink, inverse = _once((reciprocal(given_slope), reciprocal(pivot)))
    error = y - belief.value
    residual = error * inverse
    updated = Belief(
        y - residual,
        belief.slope + weight * covariance * residual,
        belief.value_variance * shrink,
        belief.regression * shrink,
        belief.slope_variance * (given_slope * inverse),
    )
    return updated, weight * error * residual, log_pivot(pivot, inverse)


def _vague(intensity: jax.Array) -> Belief:
    """A prior too wide to affect the fit, with x on [0, 1] and y and the weights near 1."""
    eps, zero = float(jnp.finfo(intensity.dtype).eps), jnp.zeros((), intensity.dtype)
    wide = eps**-1.5 + jax.lax.stop_gradient(intensity) / eps
    return Belief(zero, zero, wide, zero, wide)


def _held(lam: jax.Array) -> jax.Array:
    """λ, held just short of where 0 would overflow."""
    return jnp.maximum(lam, float(jnp.finfo(lam.dtype).eps) ** 3)


def _intensity(lam: jax.Array) -> jax.Array:
    return _once(reciprocal(lam))


def _gaps(knots: jax.Array) -> jax.Array:
    return jnp.diff(knots, prepend=knots[:1])
