"""Step functions."""

from dataclasses import field
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, namespace, pytree
from jaxsmooth.bases.axis import Axis
from jaxsmooth.bases.unpenalised import Unpenalised
from jaxsmooth.status import InputError

# Even intervals overhang each end of the data by this share of its range, as in R.
OVERHANG = 0.001


@pytree
class Steps(Unpenalised):
    """One indicator per interval. The axis is x itself, so that an x on a break stays on it."""

    right: bool = field(metadata=STATIC)
    include_lowest: bool = field(metadata=STATIC)

    def index(self, x: AnyArray) -> AnyArray:
        """The interval that holds each x, or −1."""
        xp, (low, high) = namespace(x, self), self.ends
        above = x >= low if self.include_lowest or not self.right else x > low
        below = x <= high if self.include_lowest or self.right else x < high
        index = xp.searchsorted(self.inner, x, side="left" if self.right else "right")
        return xp.where(above & below, index, -1)

    def at(self, unit: AnyArray) -> AnyArray:
        """The indicators, all zero outside the breaks."""
        return (self.index(unit)[:, None] == np.arange(len(self.inner) + 1)[None]).astype(
            unit.dtype
        )


def cut(x: Any, breaks: Any, *, right: bool = True, include_lowest: bool = False) -> Steps:
    """R's `cut`. `breaks` is a number of equal intervals, or all their ends, which may be infinite.

    Intervals are closed on the `right`, or else on the left. `include_lowest` closes the open end.
    """
    x, xp = inputs.floating(inputs.vector("x", x)), namespace(x, breaks)
    breaks = namespace(breaks).asarray(breaks).ravel()
    if len(breaks) == 1:
        count = inputs.integer("breaks", breaks.item(), 2, inputs.MAX_K)
        overhang = OVERHANG * (x.max() - x.min()) * np.r_[-1, np.zeros(count - 1), 1]
        breaks = xp.linspace(x.min(), x.max(), count + 1) + overhang.astype(x.dtype)
    inputs.integer("The number of breaks", len(breaks), 2, inputs.MAX_K + 1)
    breaks = xp.sort(breaks.astype(x.dtype))
    if not is_traced(breaks) and not (breaks[:-1] < breaks[1:]).all():
        raise InputError("The breaks must be distinct, and x must not be constant.")
    axis, ends = Axis(0.0, 0.0, 1.0), breaks[np.array([0, -1])]
    return Steps(
        axis,
        ends,
        breaks[1:-1],
        inputs.flag("right", right),
        inputs.flag("include_lowest", include_lowest),
    )
