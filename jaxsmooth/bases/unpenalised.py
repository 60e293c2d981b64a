"""What the regression bases share. Each runs in NumPy unless it is given JAX arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, Precision, is_traced, namespace, precise, pytree
from jaxsmooth.bases.axis import Axis
from jaxsmooth.status import InputError

MAX_DEGREE = 25


@pytree
class Unpenalised:
    """A basis for ordinary regression. Call it on any x for its columns.

    `ends` and `inner` are the boundary and the inner knots, as coordinates on `axis`.
    """

    axis: Axis
    ends: AnyArray
    inner: AnyArray

    def at(self, unit: AnyArray) -> AnyArray:
        """The columns at a vector of coordinates on the axis."""
        raise NotImplementedError

    @precise
    def __call__(self, x: Any) -> AnyArray:
        """The design matrix at `x`, of shape (*x.shape, columns)."""
        x = inputs.array("x", x, times=True)
        precision = Precision.of(x, self)
        unit = precision.cast(self.axis(x))
        if precision.on_host:
            columns = self.at(unit.reshape(-1))
        else:
            basis, unit = jax.tree.map(jnp.asarray, (precision.cast(self), unit))
            columns = basis.at(unit.reshape(-1))
        return columns.reshape(*x.shape, columns.shape[1])

    @property
    def knots(self) -> AnyArray:
        """The inner knots, in the units of x."""
        return self.axis.invert(self.inner)

    @property
    def boundary_knots(self) -> AnyArray:
        """The two outer knots, in the units of x."""
        return self.axis.invert(self.ends)

    @property
    def penalties(self) -> AnyArray:
        """An empty stack, which `penalized_fit` accepts."""
        size = self.at(self.ends[:1]).shape[1]
        return np.zeros((0, size, size))


def scale(x: Any, boundary: Any = None) -> tuple[Axis, AnyArray, AnyArray]:
    """The axis that spans x, or the `boundary` if given; x on it; and its ends, 0 and 1."""
    x = inputs.vector("x", x, times=True)
    if not len(x):
        raise InputError("x is empty.")
    limits = x if boundary is None else inputs.vector("boundary_knots", boundary, times=True)
    if boundary is not None and len(limits) != 2:
        raise InputError(f"boundary_knots must be a pair, not {len(limits)} values.")
    axis = Axis.spanning(limits.min(), limits.max())
    if not is_traced(axis) and axis.length == 0:
        raise InputError(f"{'x' if boundary is None else 'boundary_knots'} is constant.")
    unit = axis(x)
    return axis, unit, np.array([0, 1], unit.dtype)


def given(axis: Axis, knots: Any) -> AnyArray:
    """The user's knots on the axis, sorted."""
    unit = axis(inputs.array("knots", knots, times=True)).reshape(-1)
    inputs.integer("The number of knots", len(unit), 0, inputs.MAX_K)
    return namespace(unit).sort(unit)


def place(axis: Axis, unit: AnyArray, knots: Any, df: Any, least: int) -> AnyArray:
    """Inner knots: those given, or df − `least` quantiles of the x within the boundary."""
    if knots is not None:
        return given(axis, knots)
    count = 0 if df is None else inputs.integer("df", df, max(least, 1), inputs.MAX_K) - least
    xp, levels = namespace(unit), np.arange(1, count + 1, dtype=unit.dtype) / (count + 1)
    inside = (unit >= 0) & (unit <= 1)
    if xp is np:
        if not inside.any():
            raise InputError("No x lies within boundary_knots.")
        inner = np.interp(
            levels * (inside.sum() - 1), np.arange(inside.sum()), np.sort(unit[inside])
        )
    else:
        inner = xp.nanquantile(xp.where(inside, unit, np.nan), levels)
    # Ties can put quantiles on the boundary. Like R, move those an eighth of the way to the next.
    low = xp.where(inner > 0, inner, 1).min(initial=1) / 8
    inner = xp.where(inner > 0, inner, low)
    high = 1 - (1 - xp.where(inner < 1, inner, 0).max(initial=0)) / 8
    return xp.where(inner < 1, inner, high)
