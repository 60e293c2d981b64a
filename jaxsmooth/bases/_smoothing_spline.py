"""The classical smoothing spline, with a knot at every distinct x."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, Precision, namespace, precise, pytree
from jaxsmooth.bases._cubic_regression import cardinal
from jaxsmooth.bases.axis import Axis
from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.bases.spline import Basis, Spline, knots_of, line
from jaxsmooth.status import InputError


@pytree
class SmoothingSpline:
    """The knots of a smoothing spline. Fitting needs nothing more, and takes O(n).

    Calling it, or asking for `penalties`, forms dense matrices with one column per knot.
    """

    axis: Axis
    breaks: AnyArray
    knot_count: AnyArray

    def __call__(self, x: Any, order: int = 0) -> AnyArray:
        """The design matrix at `x`, for coefficients that are the values at the knots."""
        return self._dense()(x, order)

    @property
    def penalties(self) -> AnyArray:
        """∫ f″² dx in the units of x, as an array of shape (1, knots, knots)."""
        return self._dense().penalties

    @property
    def knots(self) -> AnyArray:
        """The distinct x. Under a trace their number is unknown, so idle knots follow them."""
        return knots_of(self.axis, self.breaks, self.knot_count)

    def curve(self, taylor: AnyArray) -> Spline:
        """The spline with these Taylor coefficients."""
        return Spline(self.axis, self.breaks, taylor)

    def evaluate(self, x: AnyArray, taylor: AnyArray, order: int = 0) -> AnyArray:
        """Values or derivatives, of shape (len(taylor), len(x)), for a batch of splines."""
        return self.curve(namespace(taylor).moveaxis(taylor, 0, -1))(x, order).T

    def _dense(self) -> Basis:
        count = len(self.knots)
        if count > inputs.MAX_COEFFICIENTS:
            raise InputError(
                f"A dense basis has at most {inputs.MAX_COEFFICIENTS:,} columns, and this one "
                f"would have {count:,}. smooth(x, y, basis='ss') has no such limit."
            )
        return Precision.of(self.breaks).run(_as_basis, self.axis, self.breaks[:count])


@jax.jit
@precise
def _as_basis(axis: Axis, knots: jax.Array) -> Basis:
    taylor, root = cardinal(knots)
    return Basis(Spline(axis, knots, taylor), root / axis.length**1.5, line(knots), len(knots))


def build(x: Covariate, k: int) -> SmoothingSpline:
    """Padding becomes knots beyond the data, where the fitted spline is straight anyway."""
    size = len(x.distinct)
    beyond = jnp.maximum(jnp.arange(1, size + 1) - x.count, 0).astype(x.unit.dtype)
    return SmoothingSpline(x.axis, x.distinct + beyond / size, x.count)
