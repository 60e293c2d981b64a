"""Bands from replicates that pass by a block at a time."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxsmooth.arrays import AnyArray, Precision, is_traced, namespace, pytree
from jaxsmooth.families import Family
from jaxsmooth.fit.posterior import EVERY, Linear, Quantity
from jaxsmooth.fit.smooth import through_link
from jaxsmooth.interval import Interval, normal_multiple, student
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.status import InputError, has_failed

# Blocks hold this many replicates, and pass over this many new rows at once.
REPLICATES, ROWS = 4096, 512
# In robust standard deviations: how far from the centre a replicate's curve may count.
WILDEST = 5


@pytree
class Sampling:
    """The `shortfall` that multiplies the replicates' variance, and the `df` behind it."""

    shortfall: AnyArray
    df: AnyArray


@dataclass(frozen=True)
class Slope:
    """A derivative of the mean, from the `parts`: η and its derivatives up to the same order."""

    parts: Sequence[Linear]
    family: Family
    coef: AnyArray

    def values(self, coef: AnyArray, rows: slice = EVERY) -> AnyArray:
        """See `Quantity`."""
        eta, *slopes = (part.values(coef, rows) for part in self.parts)
        return Precision.of(eta).run(through_link, eta, tuple(slopes), family=self.family)

    def variance(self) -> AnyArray:
        """By the delta method."""
        at = [part.values(self.coef[None])[0] for part in self.parts]
        partials = Precision.of(at).run(_partials, at, family=self.family)
        X = sum(d[:, None] * part.X for d, part in zip(partials, self.parts, strict=True))
        return replace(self.parts[0], X=X).variance()


@functools.partial(jax.jit, static_argnames="family")
def _partials(at: list[jax.Array], family: Family) -> list[jax.Array]:
    return jax.grad(lambda at: through_link(at[0], tuple(at[1:]), family).sum())(at)


def bands(
    quantities: Sequence[Quantity],
    floors: Sequence[AnyArray],
    original: Block,
    blocks: Iterable[Block],
    sampling: Sampling,
    level: float,
    simultaneous: bool,
) -> list[Interval]:
    """A band for each quantity, from one pass over the replicates. See `Ensemble.interval`."""
    z = normal_multiple(level)
    fits = [quantity.values(original["coef"][None])[0] for quantity in quantities]
    xp = namespace(fits)
    tallies: list[list[_Tally]] = []
    largest: list[list[AnyArray]] = [[] for _ in quantities]
    used: AnyArray = 0
    failed: AnyArray = 0
    for block in blocks:
        coef, usable = block["coef"], ~has_failed(block["status"])
        if not tallies:
            if not is_traced(usable) and usable.sum() < 2:
                raise InputError(
                    f"An interval needs at least 2 usable replicates, not {usable.sum()}."
                )
            tallies = [
                [_Tally(q, slice(i, i + ROWS), coef, usable) for i in range(0, len(fit) or 1, ROWS)]
                for q, fit in zip(quantities, fits, strict=True)
            ]
        used, failed = used + usable.sum(), failed + (~usable).sum()
        for parts, found in zip(tallies, largest, strict=True):
            worst = functools.reduce(xp.maximum, (part.add(coef, usable) for part in parts))
            if simultaneous:
                found.append(xp.where(usable, worst, np.nan))
    result = []
    for fit, floor, parts, found in zip(fits, floors, tallies, largest, strict=True):
        spread = xp.concatenate([part.variance(used.astype(fit.dtype)) for part in parts])
        variance = xp.maximum(spread * xp.asarray(sampling.shortfall, fit.dtype), floor)
        multiple = student(z, sampling.df)
        if simultaneous and len(fit) > 1:
            joint = xp.nanquantile(xp.concatenate(found), level) ** 0.5
            multiple = xp.maximum(student(joint, sampling.df), multiple)
        result.append(Interval.around(fit, variance**0.5, multiple.astype(fit.dtype), failed))
    return result


class _Tally:
    """The sums behind the variance at some rows, with wild replicates pulled in.

    A resample that lacks an outlying x must extrapolate to it, and could swamp all the others. The
    first block of replicates says what is wild, and standardises the largest deviations.
    """

    def __init__(self, quantity: Quantity, rows: slice, coef: AnyArray, usable: AnyArray) -> None:
        self.quantity, self.rows = quantity, rows
        curves = quantity.values(coef, rows)
        xp, count = namespace(curves, usable), usable.sum()
        ordered = xp.sort(xp.where(usable[:, None], curves, np.inf), axis=0)
        # A sixth of a normal distribution lies about one standard deviation below its mean.
        low, high = ordered[count // 6], ordered[count - 1 - count // 6]
        self.centre, self.reach = (low + high)[None] / 2, WILDEST * (high - low)[None] / 2
        tamed, count = self._tamed(curves, usable), count.astype(curves.dtype)
        self.total, self.squares = tamed.sum(0), (tamed**2).sum(0)
        unit = self.variance(count)
        self.mean, self.unit = self.total[None] / count, xp.where(unit > 0, unit, 1)[None]
        self.total, self.squares = 0 * self.total, 0 * self.squares

    def add(self, coef: AnyArray, usable: AnyArray) -> AnyArray:
        """Count these replicates. Returns each one's largest squared standard score."""
        tamed = self._tamed(self.quantity.values(coef, self.rows), usable)
        self.total, self.squares = self.total + tamed.sum(0), self.squares + (tamed**2).sum(0)
        return ((tamed - self.mean) ** 2 / self.unit).max(1, initial=0)

    def variance(self, count: AnyArray) -> AnyArray:
        return ((self.squares - self.total**2 / count) / (count - 1)).clip(0)

    def _tamed(self, curves: AnyArray, usable: AnyArray) -> AnyArray:
        xp = namespace(curves, usable)
        return xp.where(usable[:, None], curves - self.centre, 0).clip(-self.reach, self.reach)
