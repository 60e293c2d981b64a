"""Permutation tests, which shuffle the rows of some columns against the rest of the data."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth.arrays import STATIC, AnyArray, pytree
from jaxsmooth.resample import draws
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import Apply
from jaxsmooth.resample.refit import Source, each, record
from jaxsmooth.resample.units import Units

# Statistics that differ by less than this share of their spread are tied.
TIED = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    """The observed `statistic`, and its values under the `null`, which are NaN if a fit failed."""

    statistic: float
    null: AnyArray

    @property
    def n_failed(self) -> int:
        """How many permutations are left out."""
        return int(np.isnan(self.null).sum())

    @property
    def p(self) -> float:
        """The share of arrangements, the observed one included, with a statistic as large."""
        null = self.null[~np.isnan(self.null)]
        if np.isnan(self.statistic) or not len(null):
            return np.nan
        slack = TIED * np.ptp(null[np.isfinite(null)]) if np.isfinite(null).any() else 0
        slack += 1e-12 * abs(np.nan_to_num(self.statistic))
        return (1 + np.count_nonzero(null >= self.statistic - slack)) / (1 + len(null))

    @property
    def p_se(self) -> float:
        """The Monte Carlo error of `p`."""
        return float(np.sqrt(self.p * (1 - self.p) / max(len(self.null) - self.n_failed, 1)))

    def __repr__(self) -> str:
        return (
            f"PermutationTest(p={self.p:.3g} ± {self.p_se:.1g}, {len(self.null)} permutations, "
            f"{self.n_failed} failed)"
        )


@pytree
class Shuffle:
    """The `part` of each working column that the tested terms make, and the rows that swap it.

    The support of a fit is its `marginal` likelihood or not. If `rowwise`, η is kept too.
    """

    seed: AnyArray
    units: Units
    part: AnyArray
    marginal: bool = field(metadata=STATIC)
    rowwise: bool = field(metadata=STATIC)


def chunk(apply: Apply, shared: Any, numbers: AnyArray) -> Block:
    """Fit each arrangement. Number 0 is the observed one."""
    return apply(_fit, shared, numbers)


@each
def _fit(shared: tuple[Source, Shuffle], number: jax.Array) -> Block:
    """The record of one fit, with its `support`."""
    (source, shuffle), task = shared, shared[0].task
    units, rows = shuffle.units, jnp.arange(len(shuffle.part), dtype=jnp.int32)
    order = units.from_rows(rows)[units.shuffle(draws.key_for(shuffle.seed, number))]
    taken = jnp.where((task.response.weights > 0) & (number > 0), units.to_rows(order), rows)
    columns = source.task.design.columns + (shuffle.part[taken] - shuffle.part)
    task = replace(task, design=replace(task.design, columns=columns))
    solved = task.solve()
    support = -solved.score if shuffle.marginal else -task.misfit(solved) / 2 - solved.terms.edf
    found = record(task.report(solved)) | {"support": support}
    if shuffle.rowwise:
        found["eta"] = task.response.centre + task.response.spread * task.eta(solved.solution)
    return found
