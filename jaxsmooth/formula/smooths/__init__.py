"""The penalised terms s(), te() and ti(), with mgcv's bases, constraints and scale for λ.

All of a formula's smooths are planned, which is cheap and gives their sizes, before any is built.
"""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula import algebra
from jaxsmooth.formula.factors import as_factor, is_factor, training_levels
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths import random_effects, splines
from jaxsmooth.formula.smooths.columns import By, Columns, Indicators, Smooth, numbers
from jaxsmooth.formula.smooths.options import Call, Request
from jaxsmooth.formula.syntax import FormulaError, Node
from jaxsmooth.status import InputError

#: The columns of each of a call's terms, as the rows of an array, by the level of `by` or None.
Blocks = dict[str | None, AnyArray]


@dataclass(frozen=True)
class Learned:
    """What one call has learned. It makes a term for each level of a `by` factor, or else one."""

    columns: Columns
    by: By
    terms: Mapping[str, Smooth]

    def __call__(self, scope: Scope) -> Blocks:
        """The terms' columns at the scope's rows."""
        return self.by(scope, self.columns(scope))


@dataclass(frozen=True)
class Plan:
    """A call that has been checked but not yet built. Its terms' labels start with `stem`."""

    node: Node
    call: Call
    stem: str
    requests: list[Request]
    factors: list[Indicators]
    numeric: tuple[Node, ...]
    by: By
    centre: bool

    @classmethod
    def of(cls, node: Node, scope: Scope, knots: Mapping[str, AnyArray]) -> "Plan":
        """Read the options and the factors."""
        call = Call.read(node, scope)
        random = call.kind in ("re", "fs")
        values = {variable: scope.variable(variable) for variable in call.variables if random}
        factors = [Indicators(v, training_levels(v, x)) for v, x in values.items() if is_factor(x)]
        numeric = tuple(v for v in call.variables if not (random and is_factor(values[v])))
        if call.kind == "fs" and (len(factors) != 1 or not numeric):
            raise InputError(
                "bs = 'fs' takes numbers and one factor. For group codes, write factor(group)."
            )
        requests = [] if call.kind == "re" else call.requests(numeric, knots)
        by, centre = By(call.by), call.kind in ("s", "te")
        if call.by and is_factor(value := scope.variable(call.by)):
            ordered = as_factor(value).contrast == "poly"
            by = By(call.by, training_levels(call.by, value), int(ordered))
        elif call.by:
            # Times a number that varies, the constant function is no longer the intercept.
            centre &= not np.ptp(numbers(scope, call.by))
        return cls(node, call, call.label, requests, factors, numeric, by, centre)

    @property
    def labels(self) -> tuple[str, ...]:
        """The terms' names."""
        suffix = f":{self.call.by.text}" if self.call.by else ""
        return tuple(self.stem + suffix + (level or "") for level in self.by.copies)

    @property
    def width(self) -> int:
        """The number of columns in all the terms."""
        sizes = [r.width for r in self.requests] + [len(f.levels) for f in self.factors]
        return (math.prod(sizes) - (self.centre or "pc" in self.call.options)) * len(self.by.copies)

    def contains(self, other: "Plan") -> bool:
        """Whether the other smooth takes only some of these variables, and the same `by`."""
        mine, theirs = ({v.text for v in each.call.variables} for each in (self, other))
        first, second = (each.call.by and each.call.by.text for each in (self, other))
        return theirs < mine and first == second

    def learn(
        self, scope: Scope, select: bool, beneath: list[AnyArray]
    ) -> tuple[Learned, Blocks, AnyArray]:
        """Build the terms. Also returns their columns and unpenalised functions at the rows."""
        with _blamed(self.node):
            if self.call.kind == "re":
                columns, smooth, X = random_effects.effects(self.factors, self.numeric, scope)
            elif self.call.kind == "fs":
                columns, smooth, X = random_effects.curves(self.factors[0], self.requests[0], scope)
            else:
                columns, smooth, X = splines.learn(
                    self.call, self.requests, scope, self.centre, beneath
                )
            free = smooth.rotation[:, : len(X) - smooth.penalties.shape[1]].T @ X
            smooth = _with_lambdas(smooth, self.call.numbers("sp"), select)
        if len(columns.parts) == 1 and getattr(columns.parts[0], "knots", None) is not None:
            scope.memory[self.node.text] = columns.parts[0]
        by = self.call.by
        terms = {
            label: replace(smooth, by=(by, level), group=None) if by else smooth
            for label, level in zip(self.labels, self.by.copies, strict=True)
        }
        return Learned(columns, self.by, terms), self.by(scope, X), free


def learn(
    plans: Mapping[Node, Plan], scope: Scope, select: bool
) -> tuple[dict[Node, Learned], dict[Node, Blocks]]:
    """Build all smooths, each after those that it contains. Also returns their training columns."""
    learned, blocks = {}, {}
    free: dict[Node, AnyArray] = {}
    for node, each in sorted(plans.items(), key=lambda item: len(item[1].call.variables)):
        beneath = [X for other, X in free.items() if len(X) and each.contains(plans[other])]
        learned[node], blocks[node], free[node] = each.learn(scope, select, beneath)
    return learned, blocks


def plan(nodes: list[Node], scope: Scope, knots: Any) -> dict[Node, Plan]:
    """Plan the smooths among `nodes`. Those that would share a label are named by their text."""
    knots, plans, count = _knots(knots), {}, 0
    for node in filter(algebra.is_smooth, nodes):
        with _blamed(node):
            plans[node] = Plan.of(node, scope, knots)
            count += len(plans[node].by.copies)
            inputs.integer("The number of smooths", count, 0, inputs.MAX_SMOOTHS)
    known = [v.key for each in plans.values() for r in each.requests for v in r.variables]
    for name in knots:
        if name not in known:
            hint = inputs.nearest(name, known)
            raise InputError(f"knots names {name!r}, which is no variable of a smooth.{hint}")
    uses, seen = Counter(label for each in plans.values() for label in each.labels), set()
    for node, each in plans.items():
        bases = [(r.bs, r.shrunk, r.m, str(r.period)) for r in each.requests]
        if (identity := (each.labels, each.call.kind, *bases)) in seen:
            raise node.place.error(f"{each.labels[0]} is in the formula twice.")
        seen.add(identity)
        if any(uses[label] > 1 for label in each.labels):
            plans[node] = replace(each, stem=node.text)
    return plans


def _knots(knots: Any) -> dict[str, AnyArray]:
    if not isinstance(knots, Mapping | None):
        raise InputError("knots must be a dict from variables to their knots.")
    return {
        name: inputs.vector(f"knots[{name!r}]", values).astype(float)
        for name, values in (knots or {}).items()
    }


def _with_lambdas(smooth: Smooth, given: AnyArray, select: bool) -> Smooth:
    """Add the penalty that `select` puts on the null space, and record each fixed λ."""
    penalties, (count, rank) = smooth.penalties, smooth.penalties.shape
    if select and count and (free := len(smooth.rotation) - rank):
        penalties = np.pad(penalties, ((0, 1), (free, 0)))
        penalties[-1, :free] = 1
    sp = np.full(len(penalties), np.nan)
    if given is not None:
        if len(given) not in (count, len(sp)):
            raise InputError(f"sp takes one value per penalty ({len(sp)}), not {len(given)}.")
        sp[: len(given)] = np.where(given < 0, np.nan, given)
    return replace(smooth, penalties=penalties, sp=sp)


@contextlib.contextmanager
def _blamed(node: Node) -> Iterator[None]:
    """Point at the term when an error has no narrower place."""
    try:
        yield
    except FormulaError:
        raise
    except InputError as error:
        raise node.place.error(f"Cannot evaluate {node.text[:200]}. {error}") from error
