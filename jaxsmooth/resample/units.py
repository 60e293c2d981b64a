"""The units that are drawn, left out or shuffled together: rows, clusters or moments in time."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace, pad, pytree
from jaxsmooth.status import InputError


@pytree
class Units:
    """Each row's unit, and how many there are. Rows of zero weight are in none, and have −1.

    Units are numbered stratum by stratum. `first` and `size` give each unit's stratum as a range.
    Every array is as long as the padded rows.
    """

    of_row: AnyArray
    count: AnyArray
    first: AnyArray
    size: AnyArray

    @classmethod
    def read(
        cls, weights: AnyArray, rows: int, together: Any = None, strata: Any = None
    ) -> "Units":
        """Units from the codes that keep rows `together`, and from those of the `strata`."""
        live, slots = weights > 0, len(weights)
        if together is None and strata is None:
            xp = namespace(weights)
            number = xp.cumsum(live, dtype=np.int32)
            sizes = xp.full(slots, number[-1])
            return cls(xp.where(live, number - 1, -1), number[-1], 0 * number, sizes)
        if is_traced(weights):
            raise InputError(
                "With clusters, strata or times, weights must be known before tracing."
            )
        used = np.flatnonzero(np.asarray(live)[:rows])
        unit = np.unique(used if together is None else together[used], return_inverse=True)[1]
        stratum = np.zeros(unit.max() + 1, int)
        if strata is not None:
            stratum[unit] = strata[used]
            if (stratum[unit] != strata[used]).any():
                raise InputError("Each cluster or group must lie within one of the strata.")
        order = np.argsort(stratum, stable=True)
        of_row, ordered = np.full(slots, -1, np.int32), stratum[order]
        of_row[used] = np.argsort(order)[unit]
        first, end = (
            np.searchsorted(ordered, ordered, side).astype(np.int32) for side in ("left", "right")
        )
        return cls(of_row, np.int32(len(order)), pad(first, slots), pad(end - first, slots, 1))

    @property
    def strata(self) -> AnyArray:
        """The number of strata."""
        slot = namespace(self.first).arange(len(self.first))
        return ((self.first == slot) & (slot < self.count)).sum()

    def to_rows(self, values: jax.Array, idle: int = 0) -> jax.Array:
        """Each row's value, from each unit's."""
        return jnp.where(self.of_row < 0, idle, values.at[self.of_row].get(mode="clip"))


def times(name: str, values: Any, rows: int) -> AnyArray:
    """Each row's rank in time. Ties share a rank."""
    if is_traced(values):
        raise InputError(f"{name} must be known before tracing.")
    moments = np.asarray(inputs.vector(name, values, rows, times=True))
    return np.unique(moments, return_inverse=True)[1]
