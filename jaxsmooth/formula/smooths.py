"""The penalised term s(), centred as in mgcv so that it can stand beside an intercept."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import bases, inputs
from jaxsmooth.arrays import AnyArray, Precision
from jaxsmooth.bases import registry
from jaxsmooth.bases.spline import Spline
from jaxsmooth.linalg.coordinates import complement
from jaxsmooth.status import InputError


@dataclass(frozen=True)
class SmoothColumns:
    """A centred basis. After `rotation`, `penalties` are diagonals on its last columns."""

    functions: Spline
    rotation: AnyArray
    penalties: AnyArray
    knots: AnyArray

    def __call__(self, x: AnyArray) -> AnyArray:
        """The columns."""
        return self.functions(x)

    @property
    def boundary_knots(self) -> AnyArray:
        """The two outer knots."""
        return self.knots[[0, -1]]


def s(
    x: AnyArray,
    *others: Any,
    label: str,
    k: Any = 10,
    bs: str = "tp",
    fx: bool = False,
    period: Any = None,
    **unknown: Any,
) -> SmoothColumns:
    """A smooth of x with mgcv's defaults. `fx` leaves it unpenalised."""
    if others or unknown or x.ndim != 1:
        raise InputError("s() takes one variable, and the named options k, bs, fx and period.")
    inputs.choice("bs", bs, [name for name, kind in registry.KINDS.items() if kind.least_k])
    precision = Precision.of(x)
    plan = registry.plan(f"s({label})", x, precision.dtype, bs, 10 if k == -1 else k, period)
    basis = bases.build(plan, precision)
    size, nullity = basis.null_space.shape
    columns = np.eye(size) if basis.to_mgcv is None else basis.to_mgcv
    columns = columns @ complement((basis.functions.mean(plan.x.unit) @ columns)[:, None])
    _, singular, directions = np.linalg.svd(basis.root @ columns, len(basis.root) < size)
    penalty = singular[: 0 if inputs.flag("fx", fx) else size - nullity][::-1] ** 2
    penalties = penalty[None][: len(penalty)]
    return SmoothColumns(basis.curve(columns), directions[::-1].T, penalties, basis.knots)
