"""Splines as truncated powers, in the units of x, so that coefficients are changes in slope."""

from dataclasses import field
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, namespace, pytree
from jaxsmooth.bases.unpenalised import MAX_DEGREE, Unpenalised, given, place, scale
from jaxsmooth.status import InputError

# Harrell's rules: below this many rows the outer knots are the fifth values from each end, and an
# end value that holds this share of the rows is passed over.
FEW_ROWS = 100
HEAVY_TIES = 0.05


@pytree
class Powers(Unpenalised):
    """x, …, x^degree, then (x − knot)₊^degree for each knot."""

    degree: int = field(metadata=STATIC)

    def at(self, unit: AnyArray) -> AnyArray:
        """The columns."""
        xp, x = namespace(unit), self.axis.invert(unit)
        beyond = self.axis.length * (unit[None, :] - self.inner[:, None])
        powers = [x[None] ** d for d in range(1, self.degree + 1)]
        return xp.concatenate([*powers, xp.where(beyond > 0, beyond**self.degree, 0)]).T


@pytree
class Restricted(Unpenalised):
    """x, then truncated cubes combined so as to be linear beyond the last knot."""

    def at(self, unit: AnyArray) -> AnyArray:
        """The columns, divided by the squared range of the knots."""
        xp, t = namespace(unit), self.inner[:, None]
        # The cubes would cancel beyond the last knot, so the line is added separately.
        within = xp.minimum(unit[None, :], t[-1:])
        past = xp.maximum(within - t, 0)
        cubes = past**2 * (past + 3 * (unit[None, :] - within))
        bent = cubes[:-2] - cubes[-2:-1] * (t[-1:] - t[:-2]) / (t[-1, 0] - t[-2, 0])
        factor = self.axis.length / (t[-1, 0] - t[0, 0]) ** 2
        return xp.concatenate([self.axis.invert(unit)[None], factor * bent]).T


def truncated_power(x: Any, knots: Any = None, degree: int = 3, *, df: int | None = None) -> Powers:
    """A spline of any degree as powers of x and of (x − knot)₊. `df` puts knots at quantiles."""
    degree = inputs.integer("degree", degree, 0, MAX_DEGREE)
    axis, unit, ends = scale(x)
    inner = place(axis, unit, knots, df, degree)
    inputs.integer("degree, without knots,", degree + len(inner), 1)
    return Powers(axis, ends, inner, degree)


def linear_spline(x: Any, knots: Any = None, *, df: int | None = None) -> Powers:
    """A broken line: x, then (x − knot)₊ for each knot. `df` puts knots at quantiles."""
    return truncated_power(x, knots, 1, df=df)


def rcs(x: Any, knots: Any = 5) -> Restricted:
    """Harrell's restricted cubic spline. `knots` is their number, or their positions."""
    axis, unit, ends = scale(x)
    knots = inputs.array("knots", knots, times=True)
    if knots.size == 1:
        inner = _harrell(unit, inputs.integer("knots", knots.item(), 3, inputs.MAX_K))
    else:
        inner = given(axis, knots)
    if len(inner) < 3 or (not is_traced(inner) and (np.diff(inner) == 0).any()):
        raise InputError("rcs needs 3 or more knots, all distinct. Ask for fewer, or list them.")
    return Restricted(axis, ends, inner)


def _harrell(unit: AnyArray, count: int) -> AnyArray:
    xp, outer = namespace(unit), 0.1 if count == 3 else 0.05 if count < 7 else 0.025
    first, last = unit[:0], unit[:0]
    if not is_traced(unit):
        values, ties = np.unique(unit, return_counts=True)
        if len(values) <= count + 2:
            return values[1:-1]
        heavy = ties >= HEAVY_TIES * len(unit)
        if heavy[0] and not heavy[1:-1].any():
            first, unit = values[1:2], unit[unit > values[1]]
        if heavy[-1] and not heavy[1:-1].any():
            last, unit = values[-2:-1], unit[unit < values[-2]]
    count -= len(first) + len(last)
    knots = xp.quantile(unit, np.linspace(outer if count > 2 else 0.5, 1 - outer, count))
    if len(unit) < FEW_ROWS and count > 1:
        fifth = xp.sort(unit)[np.array([4, -5])]
        start, end = knots[:1] if len(first) else fifth[:1], knots[-1:] if len(last) else fifth[1:]
        knots = xp.concatenate([start, knots[1:-1], end])
    return xp.sort(xp.concatenate([first, knots, last]))
