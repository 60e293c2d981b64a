"""What a smooth learns: how to make its columns at any rows, and how they are penalised."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.factors import Factor, as_factor
from jaxsmooth.formula.functions import number
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.syntax import Node
from jaxsmooth.status import InputError


@dataclass(frozen=True)
class Smooth:
    """How a term's c columns are penalised.

    Attributes
    ----------
    rotation : (c, c) array
        [N | P]. N is orthonormal and unpenalised, and the r columns of P are orthogonal to it.
    penalties : (m, r) array
        The diagonal of each penalty on the columns of P, scaled so that λ is mgcv's `sp`.
    sp : (m,) array
        Each λ that the term fixes, and otherwise NaN.
    constraints : (q, c) array, optional
        The coefficients must have constraints @ coef ≥ 0.
    covariates : tuple of Node
        The variables that are smoothed over.
    by : (Node, level or None), optional
        The number that multiplies the columns, or the factor and the level to which they belong.
    group : True or None
        Whether each training row has a single 1 among the columns, and otherwise zeros.
    random : bool
        Whether the coefficients are draws from a population.
    """

    rotation: AnyArray
    penalties: AnyArray
    sp: AnyArray = None
    constraints: AnyArray = None
    covariates: tuple[Node, ...] = ()
    by: tuple[Node, str | None] | None = None
    group: bool | None = None
    random: bool = False


@dataclass(frozen=True)
class Curves:
    """Functions of numeric variables. `knots` is None unless they are splines of one variable."""

    variables: tuple[Node, ...]
    functions: Callable[..., AnyArray]
    knots: AnyArray = None

    def __call__(self, scope: Scope) -> AnyArray:
        """The columns, as the rows of an array."""
        return self.functions(*(numbers(scope, node) for node in self.variables)).T

    @property
    def boundary_knots(self) -> AnyArray:
        """The two outer knots."""
        return self.knots[[0, -1]]


@dataclass(frozen=True)
class Indicators:
    """A column for each level of a random factor. A row with any other level is all zeros."""

    variable: Node
    levels: tuple[str, ...]

    def __call__(self, scope: Scope) -> AnyArray:
        """The columns, as the rows of an array."""
        codes = as_factor(scope.variable(self.variable)).positions(self.levels)
        return codes == np.arange(len(self.levels))[:, None]


@dataclass(frozen=True)
class Columns:
    """All products of one column from each of the `parts`, combined by `change` if there is one."""

    parts: tuple[Curves | Indicators, ...]
    change: AnyArray = None

    def __call__(self, scope: Scope) -> AnyArray:
        """The columns, as the rows of an array."""
        X = products(part(scope) for part in self.parts)
        return X if self.change is None else self.change.T @ X

    def unseen(self, scope: Scope) -> AnyArray:
        """Of a random term: rows with a new level get the first level's columns, and others 0."""
        blocks, new = [part(scope) for part in self.parts], np.zeros(scope.rows, bool)
        for part, block in zip(self.parts, blocks, strict=True):
            if isinstance(part, Indicators):
                new |= (missing := ~block.any(0))
                block[0] |= missing
        return products(blocks) * new


@dataclass(frozen=True)
class By:
    """A number that multiplies a smooth, or a factor whose `levels` each get a copy of it.

    An ordered factor has `first` = 1, which leaves its first level without one.
    """

    variable: Node | None = None
    levels: tuple[str, ...] = ()
    first: int = 0

    @property
    def copies(self) -> tuple[str | None, ...]:
        """Each term's level."""
        return self.levels[self.first :] or (None,)

    def __call__(self, scope: Scope, X: AnyArray) -> dict[str | None, AnyArray]:
        """Each term's columns, by level."""
        if self.variable is None:
            return {None: X}
        if not self.levels:
            return {None: X * numbers(scope, self.variable)[None]}
        factor = as_factor(scope.variable(self.variable))
        try:
            codes = factor.recoded(self.levels).codes[None]
        except InputError as error:
            raise self.variable.place.error(f"Cannot use {self.variable.text}. {error}") from error
        return {level: X * (codes == i) for i, level in enumerate(self.copies, self.first)}


def products(blocks: Iterable[AnyArray]) -> AnyArray:
    """The product of each choice of one row per block. The last block's row changes fastest."""
    return functools.reduce(
        lambda a, b: (a[:, None] * b[None]).reshape(len(a) * len(b), a.shape[1]), blocks
    )


def numbers(scope: Scope, node: Node) -> AnyArray:
    """A variable that must be one column of numbers."""
    value = scope.variable(node)
    try:
        if (x := number(value)).ndim != 1:
            raise InputError("This needs a single column.")
    except InputError as error:
        hint = " For a factor, use by=, bs = 're' or bs = 'fs'." * isinstance(value, Factor)
        raise node.place.error(f"Cannot use {node.text} in this smooth. {error}{hint}") from error
    return x
