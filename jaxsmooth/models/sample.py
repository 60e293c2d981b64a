"""What the user asked for, and the rows that it comes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.bases.axis import Axis
from jaxsmooth.bases.spline import Spline
from jaxsmooth.families import Family
from jaxsmooth.formula import algebra, recipe, table
from jaxsmooth.formula.expression import Expression, Tangent
from jaxsmooth.formula.factors import Factor
from jaxsmooth.formula.functions import Function
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths.columns import Curves
from jaxsmooth.formula.syntax import Node
from jaxsmooth.models import responses
from jaxsmooth.models.starts import Search
from jaxsmooth.status import InputError

# The name of the column that weights given as an array become.
WEIGHTS = "The weights array"
# A shorter period, in seconds, was probably meant in days or hours.
SHORTEST_PERIOD = 600


@dataclass(frozen=True)
class Call:
    """The arguments of `lm`, `glm`, `gam` or `nls`, and the positions of any rows to leave out.

    `read` keeps the columns as they were first read, so that later edits cannot reach a refit.
    """

    kind: str
    formula: str
    data: Any
    weights: Any
    missing: str
    contrasts: Any
    functions: Mapping[str, Function] | None
    family: str | Family = "gaussian"
    method: str = "GCV"
    lam: Any = None
    gamma: Any = 1.0
    select: bool = False
    knots: Any = None
    search: Search = field(default_factory=Search)
    excluded: tuple[int, ...] = ()
    read: dict[str, table.Column] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """The rows in use, with their positions among the table's `total`.

    `columns` are those that the formula reads, and `kinds` says what the predictors' ones held.
    `weights` include the `trials` of a binomial response in two columns. `success` is the level
    that a response of labels counts. `power` is that of a Box–Cox response, if it was estimated.
    """

    recipe: recipe.Recipe
    X: AnyArray
    y: AnyArray
    offset: AnyArray
    weights: AnyArray | None
    rows: AnyArray
    total: int
    columns: dict[str, Any]
    kinds: dict[str, str]
    trials: AnyArray | None = None
    success: str | None = None
    power: float | None = None

    @classmethod
    def of(cls, call: Call, family: Family) -> "Sample":
        """Read the table, drop rows, and only then learn the terms."""
        data = table.Table(call.data)
        available = tuple(dict.fromkeys([*data.names, *call.read.keys() - {WEIGHTS}]))
        if not isinstance(call.functions, Mapping | None):
            raise InputError("functions must be a dict from names to functions.")
        if call.kind == "nls":
            left, right = algebra.sides(call.formula)
            curve = Expression.read(right, call.search.start, available, call.functions)
            formula = algebra.Formula(left, False, tuple((part,) for part in curve.inputs), (), ())
        else:
            formula = algebra.expand(call.formula, available)
        if formula.response is None:
            raise InputError("The formula needs a response on the left of '~', as in 'y ~ x'.")
        names = recipe.columns_read([formula.response, *formula.predictors], available)
        recipe.columns_read(formula.removed, available)
        if not names:
            raise formula.response.place.error("The response must use a column of the data.")
        weight_name = call.weights if isinstance(call.weights, str) else WEIGHTS
        names += [weight_name] * (call.weights is not None)
        read = read_columns(call, data, names)
        missing = inputs.choice("missing", call.missing, table.MISSING)
        used = table.complete_rows(read, missing, call.excluded)
        rows = np.flatnonzero(used)
        if not len(rows):
            raise InputError("The data have no complete rows.")
        columns = {name: column.as_kind(name, column.kind) for name, column in read.items()}
        if len(rows) < len(used):
            columns = {name: values[rows] for name, values in columns.items()}
        weights = None
        if call.weights is not None:
            values = columns[weight_name]
            weights = inputs.weights(
                values.labels() if isinstance(values, Factor) else values, len(rows)
            )

        scope = Scope(columns, len(rows), dict(call.functions or {}))
        y, trials, success = responses.read(formula.response, scope, family, weights)
        if trials is not None:
            weights = inputs.weights(trials if weights is None else trials * weights, len(rows))
        learned: recipe.Recipe
        if call.kind == "nls":
            learned, offset = Tangent.of(formula, curve, scope), np.zeros(len(y))
            X = np.zeros((len(y), len(learned.names)))
        else:
            learned, X, offset = recipe.learn(
                formula, scope, call.contrasts, select=call.select, knots=call.knots
            )
        kinds = {
            name: read[name].kind for name in recipe.columns_read(formula.predictors, available)
        }
        _check_times(learned, {name: column.kind for name, column in read.items()})
        return cls(learned, X, y, offset, weights, rows, len(used), columns, kinds, trials, success)

    @property
    def n(self) -> int:
        """The number of rows with positive weight."""
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def log_weights(self) -> float:
        """The sum of the logarithms of their weights."""
        return 0.0 if self.weights is None else float(np.log(self.weights[self.weights > 0]).sum())

    def read_new(self, new: Any) -> tuple[dict[str, Any], int]:
        """The predictors' columns in a new table, or the fitted ones for None, and their length."""
        return (self.columns, len(self.y)) if new is None else table.read_new(new, self.kinds)

    def design(self, new: Any) -> tuple[AnyArray, AnyArray]:
        """The design matrix and the offset at a new table, or at the fitted rows for None."""
        return (self.X, self.offset) if new is None else self.recipe.design(*self.read_new(new))


def read_columns(call: Call, data: table.Table, names: list[str]) -> dict[str, table.Column]:
    """The named columns. A refit may add to those it has only if the table is as it was."""
    fresh = [name for name in names if name not in call.read]
    if set(fresh) - {WEIGHTS}:
        for name, column in call.read.items():
            if name != WEIGHTS and not column.equals(table.Column.read(name, data[name])):
                raise InputError(f"{name} has changed since the fit. Pass the table as data=.")
    for name in fresh:
        call.read[name] = table.Column.read(name, call.weights if name == WEIGHTS else data[name])
    return {name: call.read[name] for name in names}


def _check_times(learned: recipe.Recipe, kinds: dict[str, str]) -> None:
    """Dates count days and other times count seconds. Refuse what confuses the two."""
    if table.SECONDS.keys().isdisjoint(kinds.values()):
        return
    for node in filter(None, [learned.formula.response, *learned.formula.predictors]):
        units = {table.SECONDS.get(kinds.get(name.value, "")) for name in node.names()} - {None}
        if len(units) > 1:
            raise node.place.error("This mixes dates, in days, with times in seconds. Convert one.")
        for x, axis in _cycles(learned, node):
            in_seconds = x.kind == "name" and table.SECONDS.get(kinds.get(x.value, "")) == 1
            if in_seconds and axis.length < SHORTEST_PERIOD:
                raise node.place.error(
                    f"{x.text} counts seconds, so this period is {axis.length:g} seconds. For "
                    f"days, multiply it by 86400. For seconds, write as.numeric({x.text})."
                )


def _cycles(learned: recipe.Recipe, node: Node) -> list[tuple[Node, Axis]]:
    """The variable and the axis of each periodic basis in a call."""
    if node in learned.smooths:
        return [
            (part.variables[0], part.functions.axis)
            for part in learned.smooths[node].columns.parts
            if isinstance(part, Curves)
            and isinstance(part.functions, Spline)
            and part.functions.ends == "periodic"
        ]
    state = learned.memory.get(node.text) if "period" in node.keywords else None
    axis = getattr(getattr(state, "functions", state), "axis", None)
    return [(node.args[0], axis)] if axis else []
