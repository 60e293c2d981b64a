"""What a basis learns from its predictor first: the axis and the distinct values."""

from dataclasses import field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, namespace, pad, pytree
from jaxsmooth.bases.axis import Axis, kind_of, split
from jaxsmooth.status import InputError

# Values are tied when they round to the same one of this many cells across the range. Otherwise
# 0.1 + 0.2 and 0.3 could become neighbouring knots.
CELLS = {4: 2.0**22, 8: 2.0**32}
# A regular grid of at most this many values is taken for labels of a cycle, such as months.
MOST_LABELS = 60


@pytree
class Covariate:
    """A predictor on the unit interval.

    `unit` holds `rows` values and `distinct` holds `count` sorted ones. Padding may follow both.
    """

    axis: Axis
    unit: AnyArray
    distinct: AnyArray
    rows: AnyArray
    count: AnyArray
    periodic: bool = field(metadata=STATIC)

    @property
    def shares(self) -> AnyArray:
        """Each row's weight in a mean. Padding has none."""
        dtype = self.unit.dtype
        return (jnp.arange(len(self.unit)) < self.rows).astype(dtype) / self.rows.astype(dtype)

    def padded(self, rows: int) -> "Covariate":
        """The same predictor with filler rows, which must get no weight."""
        unit, distinct = pad(self.unit, rows, self.unit[0]), pad(self.distinct, rows + 2, 1)
        return replace(self, unit=unit, distinct=distinct)

    def quantiles(self, levels: AnyArray) -> AnyArray:
        """Quantiles of the distinct values, interpolated as R does by default."""
        position = levels * (self.count - 1).astype(levels.dtype)
        below = jnp.clip(jnp.floor(position).astype(self.count.dtype), 0, self.count - 2)
        fraction = position - below.astype(levels.dtype)
        return (1 - fraction) * self.distinct[below] + fraction * self.distinct[below + 1]


def learn(
    label: str, x: AnyArray, dtype: Any, periodic: bool = False, period: Any = None
) -> Covariate:
    """Scale `x` and find its distinct values: in NumPy and float64, unless it is traced."""
    x = x if is_traced(x) else np.asarray(x)
    if is_traced(x) and x.dtype.kind not in "iu":
        x = x.astype(dtype)
    if len(x) < 2:
        raise InputError(f"{label} needs at least 2 rows, not {len(x)}.")
    axis = Axis.spanning(x.min(), x.max()) if period is None else cycle(x, period)
    if not is_traced(x) and x.min() == x.max():
        raise InputError(f"{label} is constant, so there is nothing to smooth over.")
    unit = axis(x)
    xp = namespace(unit)
    if periodic:
        unit = unit % 1
    unit = unit.astype(dtype)
    distinct, count = _distinct(
        xp.concatenate([xp.asarray([0, 1], dtype), unit]) if periodic else unit
    )
    if periodic and period is None:
        labels = axis.kind != "numbers" or _labels_a_cycle(x, distinct, count)
        if is_traced(labels):
            axis = replace(axis, length=xp.where(labels, np.nan, axis.length))
        elif labels:
            raise InputError(
                f"{label} runs in steps from {x.min()} to {x.max()}, and a cyclic smooth would "
                "treat those two as the same point. State the period, such as period=12 for months."
            )
    return Covariate(axis, unit, distinct, np.int32(len(x)), count, periodic)


def _distinct(unit: AnyArray) -> tuple[AnyArray, AnyArray]:
    xp = namespace(unit)
    ordered = xp.sort(unit)
    cell = xp.round(ordered * CELLS[unit.dtype.itemsize])
    new = xp.concatenate([xp.ones(1, bool), cell[1:] != cell[:-1]])
    kept = ordered[new] if xp is np else ordered[jnp.nonzero(new, size=len(new), fill_value=-1)]
    return kept, new.sum(dtype=np.int32)


def cycle(x: AnyArray, period: Any) -> Axis:
    """The axis on which one period has length 1."""
    ends = inputs.array("period", period, times=True)
    expected = kind_of(x) if ends.shape or kind_of(x) == "numbers" else "durations"
    if ends.shape not in [(), (2,)] or kind_of(ends) != expected:
        raise InputError(
            f"period must be a length or a pair (start, end), in the units of x "
            f"({kind_of(x)}), not {period!r}."
        )
    if ends.shape:
        axis = Axis.spanning(ends[0], ends[1])
    else:
        high, low = split(ends)
        axis = Axis(*split(x.min()), high + low, kind_of(x))
    if not is_traced(axis.length) and axis.length <= 0:
        raise InputError(f"period must have a positive length, not {period!r}.")
    return axis


def _labels_a_cycle(x: AnyArray, distinct: AnyArray, count: AnyArray) -> AnyArray:
    """Whether x looks like months or hours, whose two ends must not coincide."""
    xp = namespace(x)
    gaps = xp.diff(distinct)
    steps = gaps / xp.where(gaps > 0, gaps, 1).min()
    on_grid = (steps.sum() < 2 * (count - 1)) & (xp.abs(steps - xp.round(steps)) < 1e-2).all()
    return (x % 1 == 0).all() | (on_grid & (count <= max(MOST_LABELS, len(x) // 2)))
