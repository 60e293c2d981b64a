"""Factors, the functions that make them, and their contrasts."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxsmooth import bases, inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.bases._steps import Steps
from jaxsmooth.formula.syntax import Node, number_text
from jaxsmooth.status import InputError

CONTRASTS = ("treatment", "sum", "helmert", "poly")
# Text that spells a number, an amount, a date or a time, in the usual conventions.
NUMERIC_TEXT = re.compile(
    r"""[\s$€£(+−-]* [.,]? \d [\d\s.,']* (e[-+]?\d+)? [\s%$€£)]*
    | \s* (\d{1,4} [-/] \d\d? [-/] \d{1,4} | \d\d?:\d\d) .*
    | \s* (\d\d? [\s.-]+ [a-z]{3,9} | [a-z]{3,9} \s \d\d?,) [\s.-]+ \d{2,4} .*""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Factor:
    """Each row's index into `levels`. `declared` is false for plain text, which might be a slip."""

    codes: AnyArray
    levels: tuple[str, ...]
    declared: bool = True
    contrast: str | None = None

    @classmethod
    def of(cls, values: Any) -> "Factor":
        """Any values as a factor, with sorted levels."""
        if isinstance(values, Factor):
            return values
        if np.ndim(values) > 1:
            raise InputError("A factor must be a single column.")
        distinct, codes = np.unique(np.atleast_1d(_concrete(values)), return_inverse=True)
        labels = [label_of(item) for item in distinct]
        levels = alphabetical(labels) if distinct.dtype.kind == "U" else list(dict.fromkeys(labels))
        return cls(codes, tuple(labels)).recoded(levels)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: AnyArray) -> "Factor":
        return replace(self, codes=self.codes[rows])

    def labels(self) -> AnyArray:
        """Each row's level."""
        return np.array(self.levels, str)[self.codes]

    def used(self) -> tuple[str, ...]:
        """The levels that occur."""
        return tuple(self.levels[i] for i in np.flatnonzero(np.bincount(self.codes)))

    def positions(self, levels: Sequence[str]) -> AnyArray:
        """Each row's index into other levels, or −1."""
        position = {level: i for i, level in enumerate(levels)}
        return np.array([position.get(level, -1) for level in self.levels], int)[self.codes]

    def recoded(self, levels: Sequence[str]) -> "Factor":
        """The same rows under other levels, which must include every one that occurs."""
        if tuple(levels) == self.levels:
            return self
        codes = self.positions(levels)
        if (codes < 0).any():
            level = self.levels[self.codes[codes.argmin()]]
            known = ", ".join(map(repr, levels[:8])) + (", …" if len(levels) > 8 else "")
            raise InputError(f"The level {level!r} is not among the known levels: {known}.")
        return replace(self, codes=codes, levels=tuple(levels))


@dataclass(frozen=True)
class Coding:
    """How a factor's levels become columns."""

    levels: tuple[str, ...]
    contrast: str

    def names(self, full: bool) -> Sequence[str]:
        """The columns' suffixes: one per level if `full`, and otherwise one fewer."""
        if full or self.contrast == "treatment":
            return self.levels[0 if full else 1 :]
        first = [".L", ".Q", ".C"] if self.contrast == "poly" else []
        numbers = range(len(first) + 1, len(self.levels))
        return [*first, *(f"^{i}" if first else str(i) for i in numbers)][: len(self.levels) - 1]

    def columns(self, codes: AnyArray, full: bool) -> AnyArray:
        """The columns, as the rows of an array."""
        size = len(self.levels)
        level, column = np.arange(size), np.arange(size - 1)[:, None]
        if full or self.contrast == "treatment":
            return codes == level[0 if full else 1 :, None]
        if self.contrast == "poly":
            return bases.poly(level, size - 1)(level).T[:, codes]
        if self.contrast == "sum":
            return ((level == column) - 1.0 * (level == size - 1))[:, codes]
        return ((column + 1.0) * (level == column + 1) - (level <= column))[:, codes]


@dataclass(frozen=True)
class Relabel:
    """Makes a factor. `order` gives the levels, or else the first ones; `labels` renames them."""

    order: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    contrast: str | None = None

    def __call__(self, values: Any) -> Factor:
        """The factor."""
        result = Factor.of(values)
        if self.order:
            result = result.recoded(self.order)
        levels = self.labels or result.levels
        result = Factor(result.codes, levels, True, self.contrast or result.contrast)
        return result.recoded(list(dict.fromkeys(levels)))


@dataclass(frozen=True)
class Intervals:
    """Makes a factor of the interval in which each number lies."""

    basis: Steps
    labels: tuple[str, ...]

    def __call__(self, values: Any) -> Factor:
        """The factor."""
        codes = self.basis.index(_concrete(values))
        if outside := np.count_nonzero(codes < 0):
            low, high = self.basis.ends
            raise InputError(
                f"The breaks, {low:g} to {high:g}, leave out {inputs.count(outside, 'value')}. "
                "Widen them, even to -Inf and Inf, or set include.lowest = TRUE."
            )
        return Relabel()(Factor(codes, self.labels))


def factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> Relabel:
    """R's `factor`. An `ordered` one gets polynomial contrasts."""
    order = _texts(levels) or (Factor.of(x).used() if labels is not None else ())
    if labels is not None and len(_texts(labels)) != len(order):
        raise InputError(f"labels must have one entry for each of the {len(order)} levels.")
    return Relabel(order, _texts(labels), "poly" if inputs.flag("ordered", ordered) else None)


def ordered(x: Any, levels: Any = None, labels: Any = None) -> Relabel:
    """R's `ordered`."""
    return factor(x, levels, labels, ordered=True)


def relevel(x: Any, ref: Any) -> Relabel:
    """Put the level `ref` first, as the reference. As in R, a number is a level's position."""
    levels = Factor.of(x).used()
    if not isinstance(ref, str):
        ref = levels[inputs.integer("ref, as a position,", ref, 1, len(levels)) - 1]
    inputs.choice("ref", ref, levels)
    return Relabel((ref, *(level for level in levels if level != ref)))


def with_contrast(x: Any, contr: str | None = None) -> Relabel:
    """R's `C`: a factor with its own contrasts."""
    return Relabel(contrast=contr and contrast_name(contr))


def cut(
    x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True
) -> Intervals:
    """R's `cut`, with its labels: the fewest digits, from 3 up, that tell the breaks apart."""
    basis = bases.cut(x, breaks, right=right, include_lowest=include_lowest)
    ends = np.insert(basis.ends, 1, basis.inner)
    if labels is not None:
        if len(_texts(labels)) != len(ends) - 1:
            raise InputError(f"labels must have one entry for each of the {len(ends) - 1} steps.")
        return Intervals(basis, _texts(labels))
    for digits in range(3, 18):
        texts = [
            f"{end + 0:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for end in ends
        ]
        if len(set(texts)) == len(texts):
            break
    opening, closing = "(]" if right else "[)"
    names = [f"{opening}{texts[i]},{texts[i + 1]}{closing}" for i in range(len(ends) - 1)]
    if include_lowest:
        names[0 if right else -1] = f"[{names[0 if right else -1][1:-1]}]"
    return Intervals(basis, tuple(names))


def is_factor(value: Any) -> bool:
    """Whether a variable is a factor or logical."""
    return isinstance(value, Factor) or (value.dtype == bool and value.ndim == 1)


def as_factor(value: Any) -> Factor:
    """A variable as a factor. A logical one has both levels, whichever occur."""
    if not isinstance(value, Factor) and value.dtype == bool:
        return Factor(np.asarray(value, int), ("FALSE", "TRUE"))
    return Factor.of(value)


def training_levels(node: Node, value: Any) -> tuple[str, ...]:
    """The levels of a factor or logical, which must be several and must look like labels."""
    factor = as_factor(value)
    levels = factor.used() if isinstance(value, Factor) else factor.levels
    if not factor.declared:
        _refuse_doubtful_text(node, levels)
    if len(levels) < 2:
        raise node.place.error(f"{node.text} has only one level, {levels[0]!r}.")
    return levels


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


def contrast_name(name: object) -> str:
    """One of `CONTRASTS`, with or without R's prefix."""
    return inputs.choice("contrasts", str(name).removeprefix("contr."), CONTRASTS)


def label_of(item: object) -> str:
    """A value as the name of a level. A number has one name, whatever its type."""
    if isinstance(item, bool | np.bool_):
        return "TRUE" if item else "FALSE"
    if isinstance(item, float | np.floating):
        # A float32 is read as the decimal that it prints as.
        return (
            str(int(item))
            if float(item).is_integer() and abs(float(item)) < 2**63
            else number_text(float(str(item)))
        )
    return str(item)


def alphabetical(labels: Iterable[str]) -> list[str]:
    """Dictionary order, as R has it in English locales: case and accents only break ties."""

    def key(label: str) -> tuple[str, str]:
        parts = unicodedata.normalize("NFD", label)
        plain = "".join(c for c in parts.casefold() if not unicodedata.combining(c))
        return plain, parts.swapcase()

    return sorted(labels, key=key)


def _texts(values: Any) -> tuple[str, ...]:
    return () if values is None else tuple(map(label_of, np.atleast_1d(values)))


def _concrete(values: Any) -> AnyArray:
    """A level does not move with its value, so any derivative stops here."""
    return np.asarray(jax.lax.stop_gradient(values) if isinstance(values, jax.Array) else values)
