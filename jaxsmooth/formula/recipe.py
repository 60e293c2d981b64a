"""From variables to the design matrix, with R's column names, order and coding of factors."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, namespace
from jaxsmooth.formula import algebra
from jaxsmooth.formula.factors import Coding, Factor, contrast_name
from jaxsmooth.formula.functions import CONSTANTS, Function, number
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths import SmoothColumns
from jaxsmooth.formula.syntax import Node
from jaxsmooth.status import InputError

# Text that spells a number, an amount, a date or a time, in the usual conventions.
NUMERIC_TEXT = re.compile(
    r"""[\s$€£(+−-]* [.,]? \d [\d\s.,']* (e[-+]?\d+)? [\s%$€£)]*
    | \s* (\d{1,4} [-/] \d\d? [-/] \d{1,4} | \d\d?:\d\d) .*
    | \s* (\d\d? [\s.-]+ [a-z]{3,9} | [a-z]{3,9} \s \d\d?,) [\s.-]+ \d{2,4} .*""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Term:
    """One term's place in the design. `full` says which of its factors keep every level."""

    label: str
    variables: tuple[Node, ...]
    full: tuple[bool, ...]
    columns: slice
    reads: frozenset[str]
    smooth: SmoothColumns | None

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

    def design(self, columns: Mapping[str, Any], rows: int) -> tuple[AnyArray, AnyArray]:
        """The design matrix and the offset at any rows."""
        scope = Scope(columns, rows, self.functions, self.memory)
        return self.assemble({node: scope.variable(node) for node in self.formula.predictors}, rows)

    def assemble(self, values: Mapping[Node, Any], rows: int) -> tuple[AnyArray, AnyArray]:
        """The same, from the variables' values. Each column is contiguous."""
        blocks = [np.ones((int(self.formula.intercept), rows))]
        for term in self.terms:
            block, *others = map(self._block, term.variables, term.full, itertools.repeat(values))
            for other in others:
                block = (other[:, None] * block[None]).reshape(len(other) * len(block), rows)
            blocks.append(block)
        offset = sum((values[node] for node in self.formula.offsets), np.zeros(rows))
        return namespace(blocks).concatenate(blocks).T, offset

    def _block(self, node: Node, full: bool, values: Mapping[Node, Any]) -> AnyArray:
        value = values[node]
        try:
            if node in self.codings:
                coding = self.codings[node]
                return coding.columns(_as_factor(value).recoded(coding.levels).codes, full)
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
    formula: algebra.Formula, scope: Scope, contrasts: Any
) -> tuple[Recipe, AnyArray, AnyArray]:
    """Learn knots, levels and scales from the scope's rows. Also returns the design and offset."""
    nodes = formula.predictors
    smooths = [node for node in nodes if node.calls("s")]
    inputs.integer("The number of smooths", len(smooths), 0, inputs.MAX_SMOOTHS)
    values, total = {}, 0
    for node in nodes:
        values[node] = scope.variable(node)
        total += math.prod(getattr(values[node], "shape", ())[1:])
        _limit(total - len(formula.offsets), node)
    if sum(isinstance(state, SmoothColumns) for state in scope.memory.values()) > len(smooths):
        raise InputError("s() must be a term of its own, not part of another expression.")
    for node in formula.offsets:
        if values[node].ndim != 1:
            raise node.place.error("An offset must be a single column.")
    codings = _codings(values, contrasts)
    widths = {n: math.prod(values[n].shape[1:]) for n in nodes if n not in codings}
    names = ["(Intercept)"] * formula.intercept
    terms: list[Term] = []
    for variables, full in zip(formula.terms, _fullness(formula, codings), strict=True):
        smooth = scope.memory[variables[0].text] if variables[0] in smooths else None
        label = f"s({variables[0].args[0].text})" if smooth else algebra.label(variables)
        if smooth and any(term.label == label for term in terms):
            raise variables[0].place.error(f"{label} is in the formula twice.")
        parts = [
            [v.text + suffix for suffix in codings[v].names(f)]
            if v in codings
            else _numbered(v, label, widths[v])
            for v, f in zip(variables, full, strict=True)
        ]
        place = slice(len(names), len(names) + math.prod(map(len, parts)))
        _limit(place.stop, variables[-1])
        names += [":".join(reversed(part)) for part in itertools.product(*reversed(parts))]
        reads = frozenset(name for variable in variables for name in scope.reads(variable))
        terms.append(Term(label, variables, full, place, reads, smooth))
    recipe = Recipe(formula, (*terms,), (*names,), codings, widths, scope.functions, scope.memory)
    return recipe, *recipe.assemble(values, scope.rows)


def _limit(columns: int, node: Node) -> None:
    if columns > inputs.MAX_COEFFICIENTS:
        raise node.place.error(
            f"A model has at most {inputs.MAX_COEFFICIENTS:,} columns, and this makes {columns:,}."
        )


def _numbered(node: Node, label: str, width: int) -> list[str]:
    if node.calls("s"):
        return [f"{label}.{i + 1}" for i in range(width)]
    if node.calls("rcs"):
        return [node.text + node.args[0].text + "'" * i for i in range(width)]
    return [f"{node.text}{i + 1}" for i in range(width)] if width > 1 else [node.text]


def _as_factor(value: Any) -> Factor:
    if not isinstance(value, Factor) and value.dtype == bool:
        return Factor(np.asarray(value, int), ("FALSE", "TRUE"))
    return Factor.of(value)


def _codings(values: Mapping[Node, Any], contrasts: Any) -> dict[Node, Coding]:
    """Levels and contrasts for each variable that is a factor or logical."""
    own = dict(contrasts) if isinstance(contrasts, Mapping) else {}
    default = "treatment" if isinstance(contrasts, Mapping) else contrast_name(contrasts)
    codings = {}
    for node, value in values.items():
        if not isinstance(value, Factor) and (value.dtype != bool or value.ndim > 1):
            continue
        factor = _as_factor(value)
        levels = factor.used() if isinstance(value, Factor) else factor.levels
        if not factor.declared:
            _refuse_doubtful_text(node, levels)
        if len(levels) < 2:
            raise node.place.error(f"{node.text} has only one level, {levels[0]!r}.")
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


def _refuse_doubtful_text(node: Node, levels: tuple[str, ...]) -> None:
    numeric = [level for level in levels if NUMERIC_TEXT.fullmatch(level)]
    if 2 * len(numeric) > len(levels):
        raise node.place.error(
            f"{node.text} holds numbers or dates as text, such as {numeric[0]!r}. Convert the "
            f"column, or write factor({node.text}) if they are labels."
        )
    seen: dict[str, str] = {}
    for level in levels:
        twin = seen.setdefault(" ".join(unicodedata.normalize("NFKC", level).split()), level)
        if twin != level:
            raise node.place.error(
                f"{node.text} has the labels {twin!a} and {level!a}, which differ only in spacing "
                f"or encoding. Make them the same, or write factor({node.text}) to keep both."
            )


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
