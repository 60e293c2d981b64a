"""Bases. Each learns its knots from x once, and is then a pytree to call on any x.

>>> import numpy as np, jaxsmooth as js
>>> basis = js.bases.cubic_regression(np.linspace(0, 1, 50), k=5)
>>> basis.knots.round(2)
array([0.  , 0.25, 0.5 , 0.75, 1.  ])
>>> basis([0.1, 0.2]).shape, basis.penalties.shape
((2, 5), (1, 5, 5))
"""

from typing import Any

import jax

from jaxsmooth import inputs
from jaxsmooth.arrays import Precision, bucket, precise
from jaxsmooth.bases import registry
from jaxsmooth.bases._b_spline import bs, ns, periodic
from jaxsmooth.bases._polynomial import poly
from jaxsmooth.bases._powers import linear_spline, rcs, truncated_power
from jaxsmooth.bases._smoothing_spline import SmoothingSpline
from jaxsmooth.bases._steps import cut
from jaxsmooth.bases.spline import Basis
from jaxsmooth.bases.unpenalised import Unpenalised

__all__ = [
    "Basis",
    "SmoothingSpline",
    "Unpenalised",
    "bs",
    "cubic_regression",
    "cut",
    "cyclic",
    "linear_spline",
    "ns",
    "p_spline",
    "periodic",
    "poly",
    "rcs",
    "smoothing_spline",
    "thin_plate",
    "truncated_power",
]

SIZES = (256, 512, 1024, 2048, 8192, 32_768)

_build = jax.jit(precise(registry.Plan.build))


def cubic_regression(x: Any, k: int = 20) -> Basis:
    """`"cr"`: natural cubic splines with k knots at quantiles of the distinct x. Penalty ∫ f″²."""
    return _make(x, "cr", k)


def p_spline(x: Any, k: int = 20) -> Basis:
    """`"ps"`: k cubic B-splines on evenly spaced knots. Penalty Σ (Δ²β)²."""
    return _make(x, "ps", k)


def thin_plate(x: Any, k: int = 20) -> Basis:
    """`"tp"`: the rank-k eigen-approximation of the smoothing spline. Penalty ∫ f″²."""
    return _make(x, "tp", k)


def cyclic(x: Any, k: int = 20, *, period: Any = None) -> Basis:
    """`"cc"`: periodic cubic splines with k knots and k − 1 columns. Penalty ∫ f″².

    `period` is a length or a pair (start, end). Without it, the range of x is one period.
    """
    return _make(x, "cc", k, period)


def smoothing_spline(x: Any) -> SmoothingSpline:
    """`"ss"`: natural cubic splines with a knot at every distinct x. Penalty ∫ f″²."""
    return _make(x, "ss", None)


def _make(x: Any, name: str, k: int | None, period: Any = None) -> Any:
    x = inputs.vector("x", x, times=True)
    precision = Precision.of(x, period)
    plan = registry.plan("x", x, precision.dtype, name, k, period)
    return build(plan, precision)


def build(plan: registry.Plan, precision: Precision) -> Any:
    """Build a checked basis. Filler rows cost little here, so few sizes need compiling."""
    if precision.on_host:
        rows = len(plan.x.unit)
        plan = plan.padded(next((size for size in SIZES if size >= rows), bucket(rows)))
    return precision.run(_build, plan)
