"""The units that are drawn, left out or shuffled together: rows, clusters or moments in time."""

from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, namespace, pad, pytree
from jaxsmooth.resample import draws
from jaxsmooth.status import InputError


@pytree
class Units:
    """How many units there are, and each row's. Rows of zero weight are in none, and have −1.

    `of_row` is None if the units are simply the first rows. Units are numbered stratum by stratum,
    and with strata, `first` and `size` give each one's as a range. Arrays have one entry for each
    of the `slots`, which are the padded rows.
    """

    count: AnyArray
    slots: int = field(metadata=STATIC)
    of_row: AnyArray = None
    first: AnyArray = None
    size: AnyArray = None

    @classmethod
    def read(
        cls, weights: AnyArray, rows: int, together: Any = None, strata: Any = None
    ) -> "Units":
        """Units from the codes that keep rows `together`, and from those of the `strata`."""
        live, slots = weights > 0, len(weights)
        if together is None and strata is None:
            number = namespace(weights).cumsum(live, dtype=np.int32)
            if not is_traced(live) and live[: int(number[-1])].all():
                return cls(number[-1], slots)
            return cls(number[-1], slots, number * live - 1)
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
        if strata is None:
            return cls(np.int32(len(order)), slots, of_row)
        first, end = (
            np.searchsorted(ordered, ordered, side).astype(np.int32) for side in ("left", "right")
        )
        return cls(
            np.int32(len(order)), slots, of_row, pad(first, slots), pad(end - first, slots, 1)
        )

    @property
    def strata(self) -> AnyArray:
        """The number of strata."""
        if self.first is None:
            return 1
        slot = np.arange(self.slots)
        return ((self.first == slot) & (self.count > slot)).sum()

    def to_rows(self, values: AnyArray, idle: int = 0) -> AnyArray:
        """Each row's value, from each unit's."""
        xp = namespace(values, self)
        if self.of_row is None:
            return xp.where(self.count > np.arange(self.slots, dtype=np.int32), values, idle)
        return xp.where(self.of_row < 0, idle, xp.take(values, self.of_row, mode="clip"))

    def from_rows(self, values: jax.Array) -> jax.Array:
        """Each unit's value, where units are single rows."""
        if self.of_row is None:
            return values
        units = jnp.zeros_like(values).at[self.of_row]
        return units.set(values, mode="drop", wrap_negative_indices=False)

    def shuffle(self, key: jax.Array) -> jax.Array:
        """The units in random order, stratum by stratum."""
        return draws.shuffle(key, self.count, self.slots, self.first)


def times(name: str, values: Any, rows: int) -> AnyArray:
    """Each row's rank in time. Ties share a rank."""
    if is_traced(values):
        raise InputError(f"{name} must be known before tracing.")
    moments = np.asarray(inputs.vector(name, values, rows, times=True))
    return np.unique(moments, return_inverse=True)[1]
