"""B-splines of any degree, and the natural and periodic splines made from them."""

from dataclasses import field
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, namespace, precise, pytree
from jaxsmooth.bases.axis import Axis
from jaxsmooth.bases.covariate import cycle
from jaxsmooth.bases.spline import Spline
from jaxsmooth.bases.unpenalised import MAX_DEGREE, Unpenalised, given, place, scale
from jaxsmooth.linalg.coordinates import complement
from jaxsmooth.status import InputError


@pytree
class Piecewise(Unpenalised):
    """Columns held as a polynomial from each knot on. `beyond` is how they continue outside."""

    taylor: AnyArray
    beyond: str = field(metadata=STATIC)

    def at(self, unit: AnyArray) -> AnyArray:
        """The columns."""
        breaks = _join(self.ends[:1], self.inner, self.ends[1:])[: len(self.taylor)]
        return Spline(self.axis, breaks, self.taylor, self.beyond).in_blocks(unit)


def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> Piecewise:
    """R's `bs`: B-splines with inner `knots`, or with `df` columns and knots at quantiles of x.

    Beyond the boundary, the outer polynomials continue.
    """
    degree = inputs.integer("degree", degree, 1, MAX_DEGREE)
    axis, unit, ends = scale(x, boundary_knots)
    inner = _inside(
        axis, place(axis, unit, knots, df, degree + inputs.flag("intercept", intercept))
    )
    taylor = _clamped(ends, inner, degree)[:, :, 0 if intercept else 1 :]
    return Piecewise(axis, ends, inner, taylor, "polynomial")


@precise
def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> Piecewise:
    """R's `ns`: cubic splines that are linear beyond the boundary. Arguments are as in `bs`."""
    axis, unit, ends = scale(x, boundary_knots)
    inner = _inside(axis, place(axis, unit, knots, df, 1 + inputs.flag("intercept", intercept)))
    xp = namespace(inner)
    taylor = _clamped(ends, inner, 3)[:, :, 0 if intercept else 1 :]
    # By symmetry, the last B-splines end as the first ones of the mirrored knots begin.
    end = _clamped(ends, 1 - inner[::-1], 3)[0, :, ::-1][:, 0 if intercept else 1 :]
    line = xp.stack([end[0], -end[1], 0 * end[0], 0 * end[0]])
    natural = complement(xp.stack([taylor[0, 2], end[2]], axis=1))
    return Piecewise(axis, ends, inner, _join(taylor, line[None]) @ natural, "linear")


@precise
def periodic(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    *,
    period: Any,
) -> Piecewise:
    """B-splines wrapped around a `period`, which is a length or a pair (start, end).

    Give the inner `knots`, or the number of columns `df` for evenly spaced ones.
    """
    degree = inputs.integer("degree", degree, 1, MAX_DEGREE)
    x = inputs.vector("x", x, times=True)
    axis, intercept = cycle(x, period), inputs.flag("intercept", intercept)
    if knots is None:
        count = inputs.integer("df", max(degree, 3) if df is None else df, 1, inputs.MAX_K)
        inner = np.linspace(0, 1, count + 2 - intercept)[1:-1]
    else:
        inner = _inside(axis, given(axis, knots))
    ends = np.array([0, 1], inner.dtype)
    size, index = len(inner) + 1, np.arange(-degree, len(inner) + degree + 2)
    turns = (index // size).astype(inner.dtype)
    taylor = _taylor(_join(ends[:1], inner)[index % size] + turns, degree)
    wrap = np.eye(size, dtype=inner.dtype)[np.arange(size + degree) % size]
    return Piecewise(axis, ends, inner, taylor @ wrap[:, 0 if intercept else 1 :], "periodic")


def _clamped(ends: AnyArray, inner: AnyArray, degree: int) -> AnyArray:
    outer = np.ones(degree + 1, inner.dtype)
    return _taylor(_join(ends[0] * outer, inner, ends[1] * outer), degree)


def _taylor(knots: AnyArray, degree: int) -> AnyArray:
    """Cox and de Boor's recursion, on polynomials: an array of (pieces, powers, B-splines)."""
    xp = namespace(knots)
    starts = knots[degree : -degree - 1, None, None]
    B = xp.eye(len(starts), len(knots) - 1, degree, dtype=knots.dtype)[:, None, :]
    for d in range(1, degree + 1):
        left, width = knots[None, None, :-d], (knots[d:] - knots[:-d])[None, None]
        scaled, zero = B / xp.where(width > 0, width, 1), xp.zeros_like(B[:, :1])
        rising = xp.hstack([(starts - left) * scaled, zero]) + xp.hstack([zero, scaled])
        B = rising[:, :, :-1] + (xp.hstack([B, zero]) - rising)[:, :, 1:]
    return B


def _inside(axis: Axis, inner: AnyArray) -> AnyArray:
    if not is_traced(inner, axis) and ((inner <= 0) | (inner >= 1)).any():
        low, high = axis.invert(np.arange(2))
        raise InputError(f"knots must lie strictly within the boundary, {low:g} to {high:g}.")
    return inner


def _join(*parts: AnyArray) -> AnyArray:
    return namespace(parts).concatenate(parts)
