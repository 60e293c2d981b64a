"""A smoothing problem: checked arguments first, then the bases and the design built from them."""

import itertools
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.linalg

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, Precision, is_traced, pad, pytree
from jaxsmooth.bases import SmoothingSpline, registry, shapes
from jaxsmooth.bases.spline import Spline, locate
from jaxsmooth.fit import blocks
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.response import Response, Rows
from jaxsmooth.fit.task import Task
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.state_space import Chain
from jaxsmooth.status import InputError, warn

# Two predictors this strongly correlated cannot be told apart by their smooths.
CONCURVITY = 0.999

Names = tuple[str | None, ...]


@pytree
class Request:
    """The checked arguments of one call."""

    plans: tuple[registry.Plan, ...]
    rows: Rows
    constraints: AnyArray
    names: Names = field(metadata=STATIC)
    select: bool = field(metadata=STATIC)


def read(
    x: Any,
    y: Any,
    weights: Any,
    lam: Any,
    basis: Any,
    k: Any,
    period: Any,
    *others: Any,
    options: Options | None = None,
    select: bool = False,
    shape: Any = None,
) -> tuple[Precision, Request]:
    """Check the arguments. `others` are further inputs that bear on the precision."""
    columns = inputs.columns("x", x)
    d = inputs.integer("The number of columns of x", len(columns), 1, inputs.MAX_SMOOTHS)
    if columns[0][1].ndim == 0:
        raise InputError("x must have shape (n,) or (n, d), not ().")
    n = inputs.integer("The number of rows of x", len(columns[0][1]), 2)
    bases, options = _each("basis", basis, d), options or Options.read("gaussian", "GCV")
    if "ss" in bases:
        options.require_plain("basis='ss'", ("GCV", "LOOCV"))
        if select:
            raise InputError("basis='ss' cannot take select=True.")
    count = d + select * sum(name != "cc" for name in bases)
    rows = Rows.read(n, y, weights, lam, count, options)
    precision = Precision.of(columns, rows, period, others)
    labels = [
        f"x[{name!r}]" if name else f"x[:, {j}]" if d > 1 else "x"
        for j, (name, _) in enumerate(columns)
    ]
    periods = [period] if d == 1 else _each("period", period, d)
    if d > 1 and not isinstance(period, list | tuple) and "cc" in bases:
        periods = [period if name == "cc" else None for name in bases]
    plans = [
        registry.plan(label, column, precision.dtype, *options)
        for label, (_, column), *options in zip(
            labels, columns, bases, _each("k", k, d), periods, strict=True
        )
    ]
    if d > 1:
        _review_additive(labels, plans)
    rows = rows.centred(precision).padded(precision)
    if precision.on_host:
        plans = [plan.padded(len(rows.y)) for plan in plans]
    constraints = _constraints(plans, [shape] if d == 1 else _each("shape", shape, d))
    names = tuple(name for name, _ in columns)
    return precision, Request(tuple(plans), rows, constraints, names, select)


def read_new(x: Any, names: Names) -> list[AnyArray]:
    """New values of the fitted predictors, one array each. Named ones are matched by name."""
    if len(names) > 1 and hasattr(x, "keys") and set(names) <= set(x.keys()):
        return [inputs.array(f"x_new[{name!r}]", x[name], times=True) for name in names]
    columns = [column for _, column in inputs.columns("x_new", x, names)]
    if len(columns) == 1 < len(names) and columns[0].shape == (len(names),):
        return [np.asarray(v) if isinstance(v, np.generic) else v for v in columns[0]]
    if len(columns) != len(names):
        raise InputError(f"x_new must have {len(names)} column(s), as x had, not {len(columns)}.")
    return columns


def _each(name: str, option: Any, count: int) -> Sequence[Any]:
    if not isinstance(option, list | tuple):
        return [option] * count
    if len(option) != count:
        raise InputError(
            f"{name} must be one value or one per column of x ({count}), not {len(option)} values."
        )
    return option


def _constraints(plans: list[registry.Plan], wanted: Sequence[Any]) -> AnyArray:
    """What the shapes ask of the coefficients, if any is given."""
    if all(shape is None for shape in wanted):
        return None
    parts = []
    for plan, shape in zip(plans, wanted, strict=True):
        if shape is not None and plan.name != "ps":
            raise InputError(f"shape needs basis='ps', not {plan.name!r}.")
        free = np.zeros((0, plan.k - (plan.name == "cc")))
        parts.append(free if shape is None else shapes.constraints(shape, plan.k))
    return scipy.linalg.block_diag(*parts)


def _review_additive(labels: list[str], plans: list[registry.Plan]) -> None:
    if any(plan.name == "ss" for plan in plans):
        raise InputError(
            "basis='ss' takes a single predictor. Use 'cr' or 'tp' for an additive model."
        )
    inputs.integer(
        "The sum of k over the columns of x",
        sum(plan.k for plan in plans),
        1,
        inputs.MAX_COEFFICIENTS,
    )
    if not is_traced(plans):
        correlation = np.corrcoef([plan.x.unit for plan in plans])
        for i, j in itertools.combinations(range(len(plans)), 2):
            if abs(correlation[i, j]) > CONCURVITY:
                warn(
                    f"{labels[i]} and {labels[j]} are almost the same predictor (concurvity): "
                    "only the sum of their smooths is well determined."
                )


@pytree
class Smoother:
    """The bases of an additive model. Its coefficients are theirs, end to end."""

    bases: tuple[Any, ...]
    names: Names = field(metadata=STATIC)

    @property
    def classical(self) -> bool:
        """Whether this is a smoothing spline, whose coefficients are held in Taylor form."""
        return isinstance(self.bases[0], SmoothingSpline)

    def curves(self, coef: AnyArray) -> tuple[Spline, ...]:
        """One fitted curve per predictor."""
        return tuple(
            basis.curve(part) for basis, part in zip(self.bases, self._split(coef), strict=True)
        )

    def _split(self, coef: AnyArray) -> list[AnyArray]:
        if self.classical:
            return [coef]
        ends = itertools.accumulate((len(basis.null_space) for basis in self.bases), initial=0)
        return [coef[..., start:end] for start, end in itertools.pairwise(ends)]


@pytree
class Problem:
    """The bases, and the task that they set."""

    smoother: Smoother
    task: Task

    @classmethod
    def of(cls, request: Request) -> "Problem":
        """Build the bases and the design. None of this depends on y, or on traced weights."""
        sound = [
            jnp.isfinite(plan.x.unit).all() & (plan.x.count > 1) & (plan.x.axis.length > 0)
            for plan in request.plans
        ]
        bases = tuple(plan.build() for plan in request.plans)
        smoother = Smoother(bases, request.names)
        xs, rows = [plan.x for plan in request.plans], request.rows
        design: Design | Chain
        mixed, constraints, penalty_unit, aliased = None, None, 1.0, jnp.array(False)
        if smoother.classical:
            design = Chain(bases[0].breaks, locate(bases[0].breaks, xs[0].unit))
            penalty_unit = bases[0].axis.length ** 3
            constant = jnp.zeros((len(design.knots), 4), design.knots.dtype).at[:, 0].set(1)
        else:
            design = blocks.design(bases, xs, rows.layout, request.select)
            constant = pad(bases[0].null_space[:, 0], len(design.to_coef))
            aliased = design.aliased.any()
            if rows.options.likelihood:
                mixed = blocks.mixed(design, bases, xs)
            if request.constraints is not None:
                constraints = request.constraints @ design.to_coef
        response = Response.of(rows, jnp.stack(sound).all(), True, penalty_unit)
        base = response.centre * constant
        return cls(smoother, Task(design, response, base, aliased, mixed, constraints, None))
