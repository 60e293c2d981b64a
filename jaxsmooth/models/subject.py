"""A formula model as the resampling engine sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import HOST, STATIC, AnyArray, pad, precise, pytree
from jaxsmooth.fit.posterior import Linear, Quantity
from jaxsmooth.fit.reduced import Columns
from jaxsmooth.fit.response import Response, Rows
from jaxsmooth.fit.task import Task
from jaxsmooth.formula import table
from jaxsmooth.formula.factors import Factor
from jaxsmooth.formula.recipe import Term
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths.columns import Indicators
from jaxsmooth.models import prediction, sample
from jaxsmooth.models.estimate import Elimination
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.models.working import Working
from jaxsmooth.resample import refit
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.refit import Refitter, Source
from jaxsmooth.status import InputError

# Models without penalties are widened to a multiple of this, so that their sizes share a solver.
WIDTH_STEP = 4
# How many designs at new rows are remembered, for a statistic that asks for them at every fit.
REMEMBERED = 16


def refitter(m: Fitted, moving: Sequence[Term] = ()) -> Refitter:
    """The model's fit as a task. The columns of `moving` terms may be changed in it."""
    data, layout, coef, rows = m.sample, m.estimate.layout, m.estimate.coef, len(m.rows)
    if moving or m.options.method == "LOOCV":
        layout = replace(layout, group=slice(0, 0))
    parts = Elimination.of(data, layout, m.estimate.dropped)
    spare = 0 if len(layout.held) else -len(coef) % WIDTH_STEP
    columns, to_coef = Working.of(data, parts, spare)
    # Least squares starts from the free columns' fit, so that an offset in y costs no digits.
    base = parts.fit.coef * m.family.linear
    for term in data.recipe.terms:
        if term in moving or (term.smooth and term.smooth.constraints is not None):
            base[term.columns] = 0
    size, known = len(columns.values), data.X @ base + data.offset
    origin, offset = (known, None) if m.family.linear else (0 * known, pad(known, size))

    solution = np.zeros(len(coef) + spare)
    solution[layout.free + spare :] = np.linalg.solve(layout.to_coef, coef)[layout.free :]
    free = columns.values[:rows, : parts.rank]
    left = data.X @ (coef - base)
    if layout.levels:
        left -= data.X[:, layout.group] @ coef[layout.group]
    solution[: parts.rank] = m.weights * left @ free / m.weights.sum()

    chosen, weights = layout.chosen, pad(m.weights, size)
    lam = None if chosen.size and chosen.all() else np.nan_to_num(layout.held)
    given = Rows(
        *(pad(data.y - origin, size), weights, weights, lam),
        *(chosen if chosen.any() else None, m.options, pad(origin, size)),
    )
    fit = solution, m.lam, np.float64(m.scale), m.rowwise.theta if m.rowwise else {}
    source = HOST.run(
        _source,
        *(columns, to_coef, np.int32(layout.group.start), given, offset, base),
        *(jax.tree.map(np.float64, fit), pad(m.leverage, size), np.bool_(m.aliased != [])),
        glm=m.call.kind == "glm",
    )
    return Refitter(source, rows, HOST, Identity(m))


@jax.jit(static_argnames="glm")
@precise
def _source(
    columns: Columns,
    to_coef: jax.Array,
    place: jax.Array,
    rows: Rows,
    offset: jax.Array | None,
    base: jax.Array,
    fit: tuple[Any, ...],
    leverage: jax.Array,
    aliased: jax.Array,
    glm: bool,
) -> Source:
    solution, lam, scale, theta = fit
    response = Response.of(rows, jnp.array(True), centred=False)
    design, mixed = columns.design(to_coef, place), columns.mixed(rows.options)
    task = Task(design, response, base, aliased, mixed, columns.constraints, offset, glm)
    standard = solution / response.spread, lam / response.lam_unit, scale / response.variance_unit
    return Source(task, *standard, theta, leverage)


@dataclass(frozen=True, eq=False)
class Identity:
    """What a checkpoint knows a model by: the arguments, and nothing that rounding could move."""

    m: Fitted

    def __call__(self) -> Any:
        """Arrays and text."""
        m, call = self.m, self.m.call
        columns = [c.codes if isinstance(c, Factor) else c for c in m.sample.columns.values()]
        options = m.family, m.options.method, m.options.gamma, m.estimate.layout.held, call.select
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

    def design(self, new: Any, order: int, wrt: Any) -> tuple[AnyArray, AnyArray]:
        columns, rows = ({}, -1) if new is None else self.m.sample.read_new(new)
        content = [
            (c.levels, c.codes.tobytes()) if isinstance(c, Factor) else (c.dtype, c.tobytes())
            for c in columns.values()
        ]
        if (key := (*content, rows, order, wrt if order else None)) not in self.memory:
            if len(self.memory) >= REMEMBERED:
                del self.memory[next(iter(self.memory))]
            if order:
                X, slope = prediction.slope(self.m, new, wrt, order, response=False)
                self.memory[key] = X, slope - X @ self.m.estimate.coef
            else:
                self.memory[key] = prediction.design(self.m, new)
        return self.memory[key]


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
        found = refit.record(m) | {"coef": m.estimate.coef, "status": np.int32(m.status)}
        return {k: np.asarray(a) for k, a in found.items() if m.rowwise or "/" not in k}

    def shown(self, coef: AnyArray) -> AnyArray:
        """Aliased coefficients are NaN."""
        lost = np.isnan(self.original.coef)
        return np.where(lost, np.nan, coef) if lost.any() else coef

    def linear(self, new: Any, order: int = 0, wrt: Any = None) -> Linear:
        """The linear predictor at new rows, or its derivative."""
        return Linear(*self._reader.design(new, order, wrt), self._reader.root)

    def terms(self, new: Any) -> dict[str, Quantity]:
        """Each term's contribution."""
        parts = prediction.term_designs(self.original, self._reader.design(new, 0, None)[0])
        return {label: Linear(X, np.zeros(len(X)), self._reader.root) for label, X in parts}
