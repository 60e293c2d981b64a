"""A formula model as the resampling engine sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import HOST, STATIC, AnyArray, pad, pytree
from jaxsmooth.fit.posterior import EVERY, Linear, Quantity
from jaxsmooth.fit.task import Task
from jaxsmooth.formula import table
from jaxsmooth.formula.expression import Tangent
from jaxsmooth.formula.factors import Factor
from jaxsmooth.formula.recipe import Term
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths.columns import Indicators
from jaxsmooth.models import prediction, sample, starts
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.models.tasks import Builder
from jaxsmooth.resample import refit
from jaxsmooth.resample.bands import ROWS
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.refit import Refitter, Source
from jaxsmooth.status import InputError

# How many designs at new rows are remembered, for a statistic that asks for them at every fit.
REMEMBERED = 16


def refitter(m: Fitted, moving: Sequence[Term] = ()) -> Refitter:
    """The model's fit as a task. The columns of `moving` terms may be changed in it."""
    recipe, fit = m.sample.recipe, m.estimate
    build = Builder(m.sample, fit.layout, m.options, m.call.kind == "glm", fit.dropped)
    task: Task
    if isinstance(recipe, Tangent):
        lower, upper = starts.bounds(m.call.search, recipe.names)
        task, solution = build.curve(recipe, lower, upper, bool(m.aliased)), recipe.point
    elif recipe.broken:
        task, solution = build.knots(fit.coef + recipe.anchor)
    else:
        task, solution = build.linear(fit.coef, moving)
    response, theta = task.response, m.rowwise.theta if m.rowwise else {}
    standard = m.lam / response.lam_unit, m.scale / response.variance_unit
    theta, leverage = jax.tree.map(np.float64, theta), pad(m.leverage, len(response.y))
    return Refitter(
        Source(task, solution, *standard, theta, leverage), len(m.rows), HOST, Identity(m)
    )


@dataclass(frozen=True, eq=False)
class Identity:
    """What a checkpoint knows a model by: the arguments, and nothing that rounding could move."""

    m: Fitted

    def __call__(self) -> Any:
        """Arrays and text."""
        m, call = self.m, self.m.call
        columns = [c.codes if isinstance(c, Factor) else c for c in m.sample.columns.values()]
        options: Any = (
            m.family,
            m.options.method,
            m.options.gamma,
            m.estimate.layout.held,
            call.select,
        )
        options += (repr(call.search),) * (call.kind == "nls")
        knots = [np.asarray(values, float) for values in (call.knots or {}).values()]
        functions = f"{m.deviance:.6g}" if call.functions or m.family.name == "custom" else None
        return call.formula, m.coef_names, repr(call.contrasts), columns, options, knots, functions


def random_root(m: Fitted) -> AnyArray:
    """A root of the coefficients' covariance that comes from which random effects were drawn.

    It is σ² A⁻¹ λS A⁻¹ for the random terms' penalties, or None without any.
    """
    fit, layout = m.estimate, m.estimate.layout
    terms = [
        i for i, term in enumerate(m.sample.recipe.terms) if term.smooth and term.smooth.random
    ]
    if not terms:
        return None
    own = np.isin(layout.owner[layout.free :], terms)
    image = np.linalg.solve(layout.to_coef, fit.root)[layout.free :][own]
    return m.sigma * fit.root @ image.T * np.sqrt(fit.lam @ layout.diagonals)[own]


def random_factors(m: Fitted, term: Term) -> list[AnyArray]:
    """Each fitted row's level, for each factor of a random term."""
    recipe = m.sample.recipe
    scope = Scope(m.sample.columns, len(m.rows), recipe.functions, recipe.memory)
    parts = recipe.smooths[term.variables[0]].columns.parts
    return [part(scope).argmax(0) for part in parts if isinstance(part, Indicators)]


def column(m: Fitted, name: str, given: Any) -> AnyArray:
    """The values at the fitted rows of a column of the data, or of an array beside the data."""
    if given is None:
        return None
    if isinstance(given, str):
        read = sample.read_columns(
            replace(m.call, read=dict(m.call.read)), table.Table(m.call.data), [given]
        )
        found = read[given]
    else:
        found = table.Column.read(name, given)
    rows = fitted_rows(m, name, len(found.absent))
    if lost := np.count_nonzero(found.absent[rows]):
        raise InputError(f"{name} has {inputs.count(lost, 'missing value')} in the fitted rows.")
    if not isinstance(found.values, Factor):
        return found.values[rows]
    if name == "time" and not found.values.declared:
        raise InputError("time holds text. Convert it to numbers or dates first.")
    return found.values.codes[rows]


def fitted_rows(m: Fitted, name: str, length: int) -> AnyArray | slice:
    """Where the fitted rows lie among so many: either all the table's, or just those."""
    if length == len(m.rows):
        return slice(None)
    if length == m.sample.total:
        return m.rows
    raise InputError(f"{name} must have one value per fitted row ({len(m.rows)}), not {length}.")


@dataclass(frozen=True, eq=False)
class _Reader:
    """A model's designs at new rows, with the spread of its coefficients."""

    m: Fitted
    memory: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def root(self) -> AnyArray:
        return self.m.sigma * self.m.estimate.root

    def design(self, new: Any, order: int, wrt: Any) -> "_Design":
        columns, rows = self.m.sample.read_new(new)
        content = [
            (c.levels, c.codes.tobytes()) if isinstance(c, Factor) else (c.dtype, c.tobytes())
            for c in (() if new is None else columns.values())
        ]
        if (key := (*content, rows, new is None, order, wrt if order else None)) not in self.memory:
            if len(self.memory) >= REMEMBERED:
                del self.memory[next(iter(self.memory))]
            X, offset = prediction.design(self.m, new)
            if order:
                X, slope = prediction.slope(self.m, new, wrt, order, response=False)
                offset, wrt = slope - X @ self.m.estimate.coef, prediction.numeric(self.m, wrt)
            self.memory[key] = _Design(self.m, X, offset, columns, order, wrt)
        return self.memory[key]


@dataclass(frozen=True, eq=False)
class _Design:
    """The design at some `columns`, or its derivative of some `order` in one of them."""

    m: Fitted
    X: AnyArray
    offset: AnyArray
    columns: dict[str, Any]
    order: int
    wrt: str

    def whole(self, root: AnyArray) -> Linear:
        """All of η."""
        recipe, rest = self.m.sample.recipe, self.X.copy()
        if isinstance(recipe, Tangent):
            return _Bent(self.X, 0 * self.offset, root, 0 * rest, self, [""])
        for term in recipe.broken:
            rest[:, term.columns] = 0
        return _Bent(self.X, self.offset, root, rest, self, [term.label for term in recipe.broken])

    def curves(self, coef: AnyArray, rows: slice) -> dict[str, AnyArray]:
        """The nonlinear terms, for each of a batch of coefficients."""
        columns, count = {k: c[rows] for k, c in self.columns.items()}, len(self.X[rows])
        if not self.order:
            return self.m.sample.recipe.curves(columns, count, coef)

        def at(x: AnyArray) -> Any:
            return self.m.sample.recipe.curves({**columns, self.wrt: x}, count, coef)

        return prediction.differentiate(at, inputs.floating(columns[self.wrt]), self.order)


@dataclass(frozen=True)
class _Bent(Linear):
    """A quantity that is linear in the `rest` of the design, plus some nonlinear terms.

    They are taken about their mean over the rows of any `centre`.
    """

    rest: AnyArray
    design: _Design
    labels: list[str]
    centre: _Design | None = None

    def values(self, coef: AnyArray, rows: slice = EVERY) -> AnyArray:
        curves = self.design.curves(coef, rows)
        total = sum((curves[k] for k in self.labels), coef @ self.rest[rows].T + self.offset[rows])
        if self.centre:
            for start in range(0, n := len(self.centre.X), ROWS):
                curves = self.centre.curves(coef, slice(start, start + ROWS))
                total -= sum(curves[k].sum(1, keepdims=True) for k in self.labels) / n
        return total


@pytree
class Subject:
    """A model as the subject of replicates."""

    _reader: _Reader = field(metadata=STATIC)

    @classmethod
    def of(cls, m: Fitted) -> "Subject":
        """Wrap a model."""
        return cls(_Reader(m))

    @property
    def original(self) -> Fitted:
        """The model."""
        return self._reader.m

    @property
    def record(self) -> Block:
        """The same, in the form of a replicate."""
        m = self.original
        found = refit.record(m) | {
            "coef": m.estimate.coef + m.sample.recipe.anchor,
            "status": np.int32(m.status),
        }
        return {k: np.asarray(a) for k, a in found.items() if m.rowwise or "/" not in k}

    def shown(self, coef: AnyArray) -> AnyArray:
        """Aliased coefficients are NaN."""
        lost = np.isnan(self.original.coef)
        return np.where(lost, np.nan, coef) if lost.any() else coef

    def linear(self, new: Any, order: int = 0, wrt: Any = None) -> Linear:
        """The linear predictor at new rows, or its derivative."""
        design = self._reader.design(new, order, wrt)
        if self.original.sample.recipe.nonlinear:
            return design.whole(self._reader.root)
        return Linear(design.X, design.offset, self._reader.root)

    def terms(self, new: Any) -> dict[str, Quantity]:
        """Each term's contribution."""
        m, design, root = self.original, self._reader.design(new, 0, None), self._reader.root
        bent, zero = [term.label for term in m.sample.recipe.broken], np.zeros(len(design.X))
        centre = self._reader.design(None, 0, None) if prediction.centres_terms(m) else None
        return {
            label: _Bent(X, zero, root, 0 * X, design, [label], centre)
            if label in bent
            else Linear(X, zero, root)
            for label, X in prediction.term_designs(m, design.X)
        }

    def knots(self, coef: AnyArray) -> dict[str, AnyArray]:
        """The knots of each seg() term, by its variable."""
        return {
            term.variables[0].args[0].key: coef[..., term.columns][..., broken.form.width :]
            for term, broken in self.original.sample.recipe.broken.items()
        }
