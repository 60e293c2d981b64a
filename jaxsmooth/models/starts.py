"""Where a nonlinear fit starts, and its bounds."""

import inspect
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.fit.curves import Problem
from jaxsmooth.status import InputError

MANY, MAX_STARTS = 32, 10_000
# The standard deviation of the logarithm of the factors by which a start is varied.
SPREAD = 1.5
# A model starts itself from this many rows at most.
ROWS = 500


@dataclass(frozen=True)
class Search:
    """The user's values by parameter, and how many `starts` to try."""

    start: Any = None
    lower: Any = None
    upper: Any = None
    starts: Any = None

    def __post_init__(self) -> None:
        for name in ["start", "lower", "upper"]:
            if not isinstance(given := getattr(self, name), Mapping | None):
                raise InputError(f"{name} must be a dict by parameter, not {type(given).__name__}.")
            object.__setattr__(self, name, dict(given or {}))


def bounds(search: Search, names: Sequence[str]) -> AnyArray:
    """The lower and the upper bound of each parameter."""
    found = np.repeat([[-np.inf], [np.inf]], len(names), 1)
    for row, side in zip(found, ["lower", "upper"], strict=True):
        for name, value in getattr(search, side).items():
            place = names.index(inputs.choice(f"A key of {side}", name, names))
            if value is not None and not np.array_equal(value, row[place]):
                row[place] = numbers(f"{side}[{name!r}]", value, [()])
    for name in np.array(names)[found[0] > found[1]]:
        raise InputError(f"The lower bound of {name} exceeds its upper bound.")
    return found


def attempts(search: Search, names: Sequence[str], problem: Problem) -> Iterator[AnyArray]:
    """Sets of starts, one per row, to try until one succeeds. The draws are always the same."""
    count = (
        None if search.starts is None else inputs.integer("starts", search.starts, 1, MAX_STARTS)
    )
    if not search.start:
        yield np.resize(_own(names, problem), (MANY, 2))
        return
    given = [numbers(f"start[{name!r}]", search.start[name], [(), (2,)]) for name in names]
    low, high = np.array([np.resize(values, 2) for values in given]).T
    middle, ranged = (low + high) / 2, (low != high).any()
    if count is None and not ranged:
        yield middle[None]
    shape, rng = (count or MANY, len(names)), np.random.default_rng(0)
    if ranged:
        points = low + (high - low) * rng.permuted(
            np.linspace(0, 1, shape[0])[:, None] + 0 * low, axis=0
        )
    else:
        points = np.where(low == 0, rng.standard_normal(shape), low) * rng.lognormal(
            0, SPREAD, shape
        )
    yield np.vstack([middle, points[1:]])


def arguments(function: Any, parameters: Collection[str], columns: Collection[str]) -> list[str]:
    """The names that a user's function is given. Any other argument keeps its default."""
    if not callable(function):
        raise InputError(f"The model must be a function, not {type(function).__name__}.")
    own = inspect.signature(function).parameters
    for name in set(parameters) - own.keys():
        raise InputError(f"start names {name!r}, which the function does not take.")
    return [
        name
        for name, argument in own.items()
        if argument.default is argument.empty or name in parameters or name in columns
    ]


def numbers(name: str, value: Any, shapes: list[tuple[int, ...]]) -> AnyArray:
    """A value for one parameter."""
    found = np.asarray(inputs.array(name, value), float)
    if found.shape not in shapes:
        raise InputError(
            f"{name} must be one number{', or a range (low, high)' * (len(shapes) > 1)}."
        )
    return found


def _own(names: Sequence[str], problem: Problem) -> AnyArray:
    """Estimates for each usual form of the power law, Ricker's curve and Holling's type II.

    Each is a·g(x, c), where a grid finds c. The parameters may come in either order.
    """
    if len(names) != 2 or len(problem.x) != 1 or problem.x[0].ndim != 1:
        raise InputError(
            f"Give start, with a value for each parameter: {', '.join(names)}. Only power-law, "
            "Ricker and Holling type II models of one variable start themselves."
        )
    used = np.flatnonzero(problem.weights)
    used = used[np.argsort(problem.x[0][used])][:: -(-len(used) // ROWS)]
    x, y, w = (1.0 * a[used] for a in (problem.x[0], problem.y, problem.weights))
    sizes = np.abs(x).max() * np.logspace(-4, 2, 40)

    def best(grid: AnyArray, g: AnyArray) -> tuple[float, float]:
        a = g @ (w * y) / (g**2 @ w)
        chosen = np.nan_to_num(a * (g @ (w * y)), nan=-np.inf, posinf=-np.inf).argmax()
        return a[chosen], grid[chosen]

    with np.errstate(all="ignore"):
        powers, rates = np.linspace(-4, 4, 81), np.r_[1 / sizes, -1 / sizes]
        a, b = best(powers, x ** powers[:, None])
        forms = [(a, b), (a, -b), (np.log(np.abs(a)), b)]
        a, b = best(rates, x * np.exp(-rates[:, None] * x))
        forms += [
            (a, b),
            (a, -b),
            (np.log(np.abs(a)), b),
            (np.log(np.abs(a)), np.log(np.abs(a)) / b),
        ]
        a, b = best(sizes, x / (sizes[:, None] + x))
        forms += [(a, b), (a / b, 1 / a), (a / b, 1 / b), (1, 1)]
    return np.nan_to_num([pair for form in forms for pair in itertools.permutations(form)], nan=1)
