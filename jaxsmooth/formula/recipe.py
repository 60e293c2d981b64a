"""From variables to the design matrix, with R's column names, order and coding of factors."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, namespace
from jaxsmooth.formula import algebra, smooths
from jaxsmooth.formula.broken import Broken
from jaxsmooth.formula.factors import Coding, as_factor, contrast_name, is_factor, training_levels
from jaxsmooth.formula.functions import CONSTANTS, Function, number
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths.columns import Smooth, products
from jaxsmooth.formula.syntax import Node
from jaxsmooth.status import InputError


@dataclass(frozen=True, eq=False)
class Term:
    """One term's place in the design. `full` says which of its factors keep every level."""

    label: str
    variables: tuple[Node, ...]
    full: tuple[bool, ...]
    columns: slice
    reads: frozenset[str]
    smooth: Smooth | None

    def contains(self, other: "Term") -> bool:
        """Whether this is `other` or an interaction with it."""
        return set(other.variables) <= set(self.variables)


@dataclass(frozen=True)
class Recipe:
    """All that the right-hand side learned from the training rows."""

    formula: algebra.Formula
    terms: tuple[Term, ...]
    names: tuple[str, ...]
    codings: Mapping[Node, Coding]
    widths: Mapping[Node, int]
    functions: Mapping[str, Function]
    memory: dict[str, Any]
    smooths: Mapping[Node, smooths.Learned]

    @property
    def broken(self) -> dict[Term, Broken]:
        """The seg() terms."""
        states = {term: self.memory.get(term.variables[0].text) for term in self.terms}
        return {term: state for term, state in states.items() if isinstance(state, Broken)}

    @property
    def nonlinear(self) -> bool:
        """Whether some columns are derivatives in a parameter, and so hold only near its value."""
        return bool(self.broken)

    @property
    def anchor(self) -> AnyArray:
        """Those values, from which their columns' coefficients are measured; and otherwise 0."""
        return self._by_column(0.0, lambda b: np.r_[np.zeros(b.form.width), b.knots])

    @property
    def held(self) -> AnyArray:
        """The coefficients that least squares must not move, and otherwise NaN."""
        return self._by_column(np.nan, lambda b: np.r_[b.form.known, np.zeros(b.form.count)])

    @property
    def known(self) -> AnyArray:
        """Which coefficients are not estimated at all."""
        return np.isfinite(self._by_column(np.nan, lambda b: np.r_[b.form.known, np.nan * b.knots]))

    @property
    def optional(self) -> AnyArray:
        """Which columns may be left out of the covariance without being aliased."""
        return np.isfinite(self.held) if self.broken else self.known

    def segmented_by(self, term: Term, columns: Mapping[str, Any], rows: int) -> AnyArray:
        """The variable of a seg() term at any rows."""
        scope = Scope(columns, rows, self.functions, self.memory)
        return number(scope.variable(term.variables[0].args[0]))

    def curves(self, columns: Mapping[str, Any], rows: int, coef: AnyArray) -> dict[str, AnyArray]:
        """Each nonlinear term exactly, of shape (len(coef), rows), for a batch of coefficients."""
        return {
            term.label: broken.curve(self.segmented_by(term, columns, rows), coef[:, term.columns])
            for term, broken in self.broken.items()
        }

    def _by_column(self, default: float, own: Callable[[Broken], AnyArray]) -> AnyArray:
        values = np.full(len(self.names), default)
        for term, broken in self.broken.items():
            values[term.columns] = own(broken)
        return values

    def design(self, columns: Mapping[str, Any], rows: int) -> tuple[AnyArray, AnyArray]:
        """The design matrix and the offset at any rows."""
        scope = Scope(columns, rows, self.functions, self.memory)
        values = {
            node: self.smooths[node](scope) if node in self.smooths else scope.variable(node)
            for node in self.formula.predictors
        }
        return self.assemble(values, rows)

    def assemble(self, values: Mapping[Node, Any], rows: int) -> tuple[AnyArray, AnyArray]:
        """The same, from the variables' values. Each column is contiguous."""
        blocks = [np.ones((int(self.formula.intercept), rows))]
        for term in self.terms:
            if term.smooth:
                blocks.append(values[term.variables[0]][term.smooth.by and term.smooth.by[1]])
            else:
                parts = map(self._block, term.variables, term.full, itertools.repeat(values))
                blocks.append(products([*parts][::-1]))
        offset = sum((values[node] for node in self.formula.offsets), np.zeros(rows))
        return namespace(blocks).concatenate(blocks).T, offset

    def _block(self, node: Node, full: bool, values: Mapping[Node, Any]) -> AnyArray:
        value = values[node]
        try:
            if node in self.codings:
                coding = self.codings[node]
                return coding.columns(as_factor(value).recoded(coding.levels).codes, full)
            block = number(value).T if np.ndim(value) == 2 else number(value)[None]
            if len(block) != self.widths[node]:
                raise InputError(f"It had {self.widths[node]} column(s), and now has {len(block)}.")
        except InputError as error:
            raise node.place.error(f"Cannot use {node.text}. {error}") from error
        return block


def columns_read(nodes: Iterable[Node], available: tuple[str, ...]) -> list[str]:
    """The columns that the expressions name. Any other name must be a constant."""
    found: dict[str, None] = {}
    present = set(available)
    for node in nodes:
        for name in node.names():
            if name.value in present:
                found[name.value] = None
            elif name.value not in CONSTANTS or name is node:
                hint = inputs.nearest(name.value, available)
                raise name.place.error(f"The data have no column {name.value!r}.{hint}")
    return list(found)


def learn(
    formula: algebra.Formula,
    scope: Scope,
    contrasts: Any,
    *,
    select: bool = False,
    knots: Any = None,
) -> tuple[Recipe, AnyArray, AnyArray]:
    """Learn knots, levels and scales from the scope's rows. Also returns the design and offset.

    `select` penalises each smooth's null space too. `knots` maps variables to their smooths' knots.
    """
    plans = smooths.plan(formula.predictors, scope, knots)
    values, select = {}, inputs.flag("select", select)
    total = -len(formula.offsets)
    for node in formula.predictors:
        if node.calls("boxcox") and len(node.args) < 2 and "boxcox" not in scope.functions:
            raise node.place.error("Only the response can have its power estimated. Give one here.")
        if node not in plans:
            values[node] = scope.variable(node)
        total += plans[node].width if node in plans else _width(values[node])
        _limit(total, node)
    for node in formula.offsets:
        if values[node].ndim != 1:
            raise node.place.error("An offset must be a single column.")
    codings = _codings(values, contrasts)
    widths = {node: _width(value) for node, value in values.items() if node not in codings}
    learned, blocks = smooths.learn(plans, scope, select)
    names = ["(Intercept)"] * formula.intercept
    terms: list[Term] = []
    for variables, full in zip(formula.terms, _fullness(formula, codings), strict=True):
        reads = frozenset(name for variable in variables for name in scope.reads(variable))
        made: Mapping[str, Smooth | None] = {algebra.label(variables): None}
        if (node := variables[0]) in plans:
            made = learned[node].terms
        for label, smooth in made.items():
            if smooth:
                parts = [[f"{label}.{i + 1}" for i in range(len(smooth.rotation))]]
            elif isinstance(state := scope.memory.get(node.text), Broken):
                parts = [state.names(node.args[0].text)]
            else:
                parts = [
                    _names(v, f, codings, widths) for v, f in zip(variables, full, strict=True)
                ]
            place = slice(len(names), len(names) + math.prod(map(len, parts)))
            _limit(place.stop, variables[-1])
            names += [":".join(reversed(part)) for part in itertools.product(*reversed(parts))]
            terms.append(Term(label, variables, full, place, reads, smooth))
    recipe = Recipe(
        formula, (*terms,), (*names,), codings, widths, scope.functions, scope.memory, learned
    )
    _check_segments(recipe)
    return recipe, *recipe.assemble(values | blocks, scope.rows)


def _check_segments(recipe: Recipe) -> None:
    broken, seen = recipe.broken, {term.label for term in recipe.terms}
    if sum(isinstance(state, Broken) for state in recipe.memory.values()) > len(broken):
        raise InputError("seg() must be a term of its own, not part of another expression.")
    for node in (term.variables[0] for term in broken):
        if not recipe.formula.intercept:
            raise node.place.error("seg() needs the model's intercept.")
        if (x := node.args[0].text) in seen:
            raise node.place.error(f"This has the line in {x}, which is in the formula already.")
        seen.add(x)


def _width(value: Any) -> int:
    return math.prod(getattr(value, "shape", ())[1:])


def _limit(columns: int, node: Node) -> None:
    if columns > inputs.MAX_COEFFICIENTS:
        raise node.place.error(
            f"A model has at most {inputs.MAX_COEFFICIENTS:,} columns, and this makes {columns:,}."
        )


def _names(
    node: Node, full: bool, codings: Mapping[Node, Coding], widths: Mapping[Node, int]
) -> list[str]:
    if node in codings:
        return [node.text + suffix for suffix in codings[node].names(full)]
    width = widths[node]
    if node.calls("rcs"):
        return [node.text + node.args[0].text + "'" * i for i in range(width)]
    return [f"{node.text}{i + 1}" for i in range(width)] if width > 1 else [node.text]


def _codings(values: Mapping[Node, Any], contrasts: Any) -> dict[Node, Coding]:
    """Levels and contrasts for each variable that is a factor or logical."""
    own = dict(contrasts) if isinstance(contrasts, Mapping) else {}
    default = "treatment" if isinstance(contrasts, Mapping) else contrast_name(contrasts)
    codings = {}
    for node, value in values.items():
        if not is_factor(value):
            continue
        factor, levels = as_factor(value), training_levels(node, value)
        chosen = own.pop(node.key, None)
        codings[node] = Coding(
            levels, contrast_name((factor.contrast or default) if chosen is None else chosen)
        )
    if own:
        name, known = next(iter(own)), [node.text for node in codings]
        raise InputError(
            f"contrasts names {name!r}, which is no factor of the formula."
            + inputs.nearest(name, known)
        )
    return codings


def _fullness(formula: algebra.Formula, codings: Mapping[Node, Coding]) -> list[tuple[bool, ...]]:
    """R's rule: a factor loses a column when an earlier term covers the rest of its own term.

    Without an intercept, the first factor that would lose a column keeps it instead.
    """
    earlier: list[set[Node]] = [set()]
    result, spare = [], not formula.intercept
    for term in formula.terms:
        full = []
        for variable in term:
            rest = set(term) - {variable}
            reduced = variable in codings and any(rest <= other for other in earlier)
            full.append(not reduced or spare)
            spare &= not reduced
        earlier.append(set(term))
        result.append(tuple(full))
    return result
