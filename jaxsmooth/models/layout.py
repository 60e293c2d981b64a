"""The coordinates in which a model is fitted, and the λ that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.recipe import Recipe
from jaxsmooth.status import InputError

MAX_PENALTIES = 100
# From this many levels on, a random effect is faster to fit apart from the other columns.
MANY_LEVELS = 100


@dataclass(frozen=True)
class Layout:
    """Working coordinates: `free` unpenalised columns, then columns with diagonal penalties.

    `owner` is each working column's term, or −1 for the intercept. `held` has each λ that is given,
    and NaN for the rest. Any `constraints` @ coef must not be negative. `group` is the place
    in the design of a random effect that is worth its own treatment. Its working columns are last.
    """

    to_coef: AnyArray
    owner: AnyArray
    free: int
    diagonals: AnyArray
    held: AnyArray
    constraints: AnyArray = None
    group: slice = field(default_factory=lambda: slice(0, 0))

    @classmethod
    def of(cls, recipe: Recipe, lam: Any) -> "Layout":
        """Rotate each smooth, and move its penalised columns to the end."""
        size = len(recipe.names)
        to_coef, owner, rows, limits = np.eye(size), np.full(size, -1), [], []
        for i, term in enumerate(recipe.terms):
            owner[term.columns] = i
            if smooth := term.smooth:
                to_coef[term.columns, term.columns] = smooth.rotation
                rows += _placed(smooth.penalties, term.columns.stop, size)
                if smooth.constraints is not None:
                    limits += _placed(smooth.constraints, term.columns.stop, size)
        inputs.integer("The number of penalties", len(rows), 0, MAX_PENALTIES)
        held = _held(recipe, lam)
        if not rows and not limits:
            return cls(to_coef, owner, size, np.zeros((0, 0)), held)
        penalised = np.any(np.reshape(rows, (-1, size)), axis=0)
        groups = [term.columns for term in recipe.terms if term.smooth and term.smooth.group]
        group = max(groups, key=lambda place: place.stop - place.start, default=slice(0, 0))
        if limits or group.stop - group.start not in range(MANY_LEVELS, size):
            group = slice(0, 0)
        kinds = penalised.astype(int)
        kinds[group] = 2
        order, free = np.argsort(kinds, stable=True), size - int(penalised.sum())
        diagonals = np.reshape(rows, (-1, size))[:, order[free:]]
        constraints = np.array(limits) if limits else None
        return cls(to_coef[:, order], owner[order], free, diagonals, held, constraints, group)

    @property
    def chosen(self) -> AnyArray:
        """Which λ are to be selected."""
        return np.isnan(self.held)

    @property
    def levels(self) -> int:
        """The number of columns in `group`."""
        return self.group.stop - self.group.start

    def groups(self, X: AnyArray) -> AnyArray:
        """Each row's level of `group`."""
        return (X[:, self.group] @ np.arange(self.levels, dtype=float)).astype(np.int32)

    @property
    def width(self) -> int:
        """The most columns that one penalty touches."""
        return int(np.count_nonzero(self.diagonals, axis=1).max(initial=0))


def _placed(rows: AnyArray, end: int, size: int) -> list[AnyArray]:
    return [np.concatenate([np.zeros(end - len(row)), row, np.zeros(size - end)]) for row in rows]


def _held(recipe: Recipe, lam: Any) -> AnyArray:
    """Join each term's own `sp` with `lam`, which is for all penalties or a dict by term."""
    own = {term.label: term.smooth.sp for term in recipe.terms if term.smooth}
    if isinstance(lam, Mapping):
        for label, values in lam.items():
            label = inputs.choice("A key of lam", label, own)
            own[label] = _join(own[label], values)
    held = np.concatenate([np.zeros(0), *own.values()])
    return held if isinstance(lam, Mapping) else _join(held, lam)


def _join(held: AnyArray, lam: Any) -> AnyArray:
    values, chosen = inputs.lam(lam, len(held))
    if values is None:
        return held
    values = np.where(False if chosen is None else chosen, held, np.asarray(values))
    if (np.isfinite(held) & (values != held)).any():
        raise InputError("lam contradicts the sp of a term. Give each λ in one place.")
    return values
