"""Which rows each fit of a cross-validation sees, and which it predicts."""

from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, pytree
from jaxsmooth.resample import draws, units
from jaxsmooth.resample.engine import MAX_REPLICATES
from jaxsmooth.resample.refit import Refitter
from jaxsmooth.resample.units import Units
from jaxsmooth.status import InputError


@pytree
class Folds:
    """Units dealt at random into `count` folds, or cut into spans of time if going `forward`."""

    seed: AnyArray
    units: Units
    count: int = field(metadata=STATIC)
    forward: bool = field(metadata=STATIC)

    @classmethod
    def read(
        cls,
        refitter: Refitter,
        folds: Any,
        repeats: Any,
        seed: AnyArray,
        groups: Any,
        strata: Any,
        time: Any,
    ) -> tuple["Folds", int]:
        """The folds, and the number of repeats."""
        rows, count = refitter.rows, inputs.integer("folds", folds, 2)
        repeats = inputs.integer("repeats", repeats, 1, MAX_REPLICATES // count)
        together = None if groups is None else inputs.labels("groups", groups, rows)
        strata = None if strata is None else inputs.labels("strata", strata, rows)
        noun = "rows with positive weight" if groups is None else "groups"
        if forward := time is not None:
            if groups is not None or strata is not None or repeats > 1:
                raise InputError("Folds that go forward in time take no groups, strata or repeats.")
            together, noun = units.times("time", time, rows), "times after the first"
        dealt = Units.read(refitter.weights, rows, together, strata)
        if count > (most := rows if is_traced(dealt) else int(dealt.count) - forward):
            raise InputError(f"folds must be at most the number of {noun} ({most}), not {count}.")
        if strata is not None and dealt.strata == dealt.count:
            raise InputError("Each of the strata has one member. Cut a number into a few classes.")
        return cls(seed, dealt, count, forward), repeats

    def assign(self, repeat: jax.Array) -> jax.Array:
        """Each row's fold, or −1 if it is never predicted. Sizes differ by one unit at most."""
        total, slot = self.units.count, jnp.arange(self.units.slots, dtype=jnp.int32)
        if self.forward:
            # The first span takes the remainder, and is only ever fitted.
            later = (total - 1 - slot) // (total // (self.count + 1))
            return self.units.to_rows(jnp.maximum(self.count - 1 - later, -1), -1)
        order = self.units.shuffle(draws.key_for(self.seed, repeat))
        return self.units.to_rows(jnp.zeros_like(slot).at[order].set(slot % self.count), -1)

    def split(self, numbers: jax.Array) -> tuple[jax.Array, jax.Array]:
        """For consecutive fits, counted through the repeats: the rows in and the rows out."""
        repeat, fold = jnp.divmod(numbers.astype(jnp.int32), self.count)
        repeats = repeat[0] + np.arange((len(numbers) - 2) // self.count + 2, dtype=np.int32)
        assigned = jax.vmap(self.assign)(repeats)[repeat - repeat[0]]
        out = assigned == fold[:, None]
        return assigned < fold[:, None] if self.forward else ~out, out
