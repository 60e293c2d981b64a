"""Percentile, basic and BCa intervals for any function of a fit."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr, ndtri

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, pad, pytree
from jaxsmooth.fit.posterior import Quantity
from jaxsmooth.interval import Interval, normal_multiple
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import Engine
from jaxsmooth.resample.refit import Changes, Refitter, Source, each
from jaxsmooth.resample.units import Units
from jaxsmooth.status import InputError, has_failed, warn

# The jackknife leaves out groups of units, so that it takes this many fits at most.
MOST_DELETIONS = 512


@dataclass(frozen=True, eq=False, repr=False)
class Statistic:
    """A function's `estimate` from the original fit, and its `values` from the replicates.

    A value is NaN if its fit failed. Values that are not finite are left out of everything.
    """

    estimate: AnyArray
    values: AnyArray
    _influence: Callable[[], AnyArray] = field(repr=False)

    @property
    def n_failed(self) -> AnyArray:
        """How many values are left out."""
        return np.count_nonzero(~np.isfinite(self.values), axis=0)

    @property
    def se(self) -> AnyArray:
        """The standard deviation of the values."""
        return self._summarise(np.nanstd, ddof=1)

    @property
    def bias(self) -> AnyArray:
        """Their mean less the estimate."""
        return self._summarise(np.nanmean) - self.estimate

    def interval(self, level: float = 0.95, kind: str = "percentile") -> Interval:
        """A "percentile", "basic" or "bca" interval. BCa's acceleration is from a jackknife."""
        kind, z = (
            inputs.choice("kind", kind, ["percentile", "basic", "bca"]),
            normal_multiple(level),
        )
        ends = np.multiply.outer([-z, z], np.ones_like(self.estimate))
        if kind == "bca":
            ends = self._corrected(ends)
        lower, upper = self._quantiles(ndtr(ends))
        if kind == "basic":
            lower, upper = 2 * self.estimate - upper, 2 * self.estimate - lower
        return Interval(self.estimate, self.se, lower, upper, self.n_failed)

    def __repr__(self) -> str:
        return f"Statistic(estimate={self.estimate}, se={self.se}, {len(self.values)} replicates)"

    @cached_property
    def _usable(self) -> AnyArray:
        return np.where(np.isfinite(self.values), self.values, np.nan)

    @cached_property
    def _acceleration(self) -> AnyArray:
        influence = self._influence()
        squares = np.nansum(influence**2, 0)
        return np.nansum(influence**3, 0) / (6 * np.where(squares > 0, squares, 1) ** 1.5)

    def _summarise(self, function: Callable[..., AnyArray], **options: Any) -> AnyArray:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return function(self._usable, axis=0, **options)

    def _corrected(self, z: AnyArray) -> AnyArray:
        """Efron's (1987) adjustment of normal quantiles. Ties count half on each side."""
        count = np.maximum(len(self.values) - self.n_failed, 1)
        share = (np.nansum(np.sign(self.estimate - self._usable), 0) / count + 1) / 2
        if np.any((share == 0) | (share == 1)):
            warn("All replicates lie on one side of the estimate, so BCa ends at the nearest.")
        shift = ndtri(np.clip(share, 0.5 / count, 1 - 0.5 / count))
        return shift + (shift + z) / np.maximum(1 - self._acceleration * (shift + z), 1e-10)

    def _quantiles(self, levels: AnyArray) -> AnyArray:
        """The (count + 1)·level-th values in order, where each element has its own levels."""
        ordered, count = np.sort(self._usable, 0), len(self.values) - self.n_failed
        place = np.nan_to_num((count + 1) * levels - 1).clip(0, np.maximum(count - 1, 0))
        below, above = (
            np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil)
        )
        return below + place % 1 * (above - below)


@dataclass(frozen=True)
class Measure:
    """The user's `function`, of what `view` makes of one fit, or of a batch if `vectorized`."""

    function: Callable[[Any], Any]
    view: Callable[[Block], Any]
    vectorized: bool

    def __call__(self, blocks: Iterable[Block], shape: tuple[int, ...]) -> AnyArray:
        """The values at all the fits, or NaN where one failed."""
        found = []
        for block in blocks:
            usable = np.flatnonzero(~has_failed(np.asarray(block["status"])))
            found.append(np.full((len(block["status"]), *shape), np.nan))
            if len(usable):
                values = self.batch({name: np.asarray(a)[usable] for name, a in block.items()})
                found[-1][usable] = _numbers(values, (len(usable), *shape))
        return np.concatenate(found)

    def one(self, fit: Block) -> AnyArray:
        """The value at one fit."""
        return self.batch({name: np.array(a)[None] for name, a in fit.items()})[0]

    def batch(self, block: Block) -> AnyArray:
        """The values at some usable fits."""
        count = len(block["status"])
        with jax.enable_x64(jax.config.jax_enable_x64 or block["edf"].dtype == np.float64):
            if self.vectorized:
                values = _numbers(self.function(self.view(block)))
                return _numbers(values, (count, *values.shape[1:]))
            fits = (self.view({name: a[i] for name, a in block.items()}) for i in range(count))
            return _numbers([self.function(fit) for fit in fits])


def _numbers(values: Any, shape: tuple[int, ...] | None = None) -> AnyArray:
    try:
        if np.asarray(values).dtype.kind in "Mm":
            raise TypeError("Times must be converted to numbers, such as days since a date.")
        result = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A statistic must be a number, or an array with one shape for every fit. {error}"
        ) from error
    if shape is not None and result.shape != shape:
        raise InputError(f"The statistics of a batch must have shape {shape}, not {result.shape}.")
    return result


@pytree
class _Deletions:
    """The number of the fit that leaves each row out."""

    of_row: AnyArray


@each
def _delete(shared: tuple[Source, _Deletions], number: jax.Array) -> Changes:
    source, deletions = shared
    kept = deletions.of_row != number.astype(jnp.int32)
    return source.weighted(source.task.response.weights, kept)


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Refits that each lack one unit, one block of `length` units, or a random group of them."""

    refitter: Refitter
    units: Units
    length: int
    engine: Engine

    @property
    def grouped(self) -> bool:
        """Whether rows are left out together because they depend on each other."""
        return self.length > 1 or self.units.count < np.count_nonzero(self.refitter.weights)

    def influence(self, measure: Measure, shape: tuple[int, ...]) -> AnyArray:
        """How far each deletion lowers a statistic, beside the others in its stratum."""
        return self._centred(measure([self._fits], shape))

    def variance(self, quantity: Quantity) -> AnyArray:
        """The variance at each row. Unlike a bootstrap's, it allows for the units' leverage."""
        failed = has_failed(self._fits["status"])[:, None]
        influence = self._centred(np.where(failed, np.nan, quantity.values(self._fits["coef"])))
        return np.nansum(influence**2, 0) * (1 - len(np.unique(self._groups[1])) / len(failed))

    @cached_property
    def _groups(self) -> tuple[AnyArray, AnyArray]:
        """Each row's group, and each group's stratum. Strata with one group at most are pooled."""
        units, count = jax.device_get(self.units), int(self.units.count)
        groups = min(count // self.length, MOST_DELETIONS)
        first = np.zeros(count, int) if units.first is None else units.first[:count]
        order = np.arange(count)
        if self.length == 1:
            order = np.lexsort([np.random.default_rng(0).random(count), first])
        in_order = np.arange(count) * groups // count
        group = pad(in_order[np.argsort(order)].astype(np.int32), units.slots)
        stratum = first[np.searchsorted(in_order, range(groups))]
        return units.to_rows(group, -1), np.where(np.bincount(stratum)[stratum] > 1, stratum, -1)

    @cached_property
    def _fits(self) -> Block:
        of_row, strata = self._groups
        job = self.refitter.job(_delete, _Deletions(of_row), len(strata), ["weights"], warm=True)
        return self.engine.collect(replace(job, noun="jackknife fits"))

    def _centred(self, values: AnyArray) -> AnyArray:
        values, strata = np.where(np.isfinite(values), values, np.nan), self._groups[1]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for own in strata == np.unique(strata)[:, None]:
                values[own] = np.nanmean(values[own], 0) - values[own]
        return values
