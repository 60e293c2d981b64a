"""Where knots may lie. Cell i is the closed gap between the distinct x numbered i and i + 1.

Arrays of knots have the knot axis first and a batch last, where XLA vectorises them best.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.bases.segments import Segments


class Place(NamedTuple):
    """Each knot's cell, and the share of the way across it."""

    cell: jax.Array
    share: jax.Array


@pytree
class Cells:
    """The `count` distinct x of the rows that have weight, and the limits on each knot.

    `index` numbers each row's x. After a knot in cell i, the next may lie from cell `after[i + 1]`
    on. Knot j lies within the cells `lowest[j]` and `highest[j]`, and any that is pinned has the
    share `pinned[j]`, which is otherwise NaN.
    """

    x: jax.Array
    count: jax.Array
    index: jax.Array
    after: jax.Array
    lowest: jax.Array
    highest: jax.Array
    pinned: jax.Array

    @classmethod
    def of(
        cls, form: Segments, x: jax.Array, live: jax.Array, min_size: jax.Array, pins: jax.Array
    ) -> "Cells":
        """From sorted x. `pins` holds the value of each knot that is pinned, and otherwise NaN."""
        size, seen = len(x), jax.lax.cummax(jnp.where(live, x, -jnp.inf))
        new = seen > jnp.concatenate([jnp.full(1, -jnp.inf, x.dtype), seen[:-1]])
        index, rank = (jnp.cumsum(flags, dtype=jnp.int32) - 1 for flags in (new, live))
        count, least, slots = index[-1] + 1, form.least_rows(min_size, rank[-1] + 1), size + 1

        def table(fill: jax.Array | int, at: jax.Array, values: jax.Array) -> jax.Array:
            empty = jnp.full(slots, fill, values.dtype)
            return empty.at[jnp.where(live, at, slots)].set(values, mode="drop")

        # Each live row's distinct x; and how many rows come before each distinct x.
        of_rank, before = (
            table(size, rank, index),
            table(rank[-1] + 1, jnp.where(new, index, slots), rank),
        )
        after = of_rank.at[before + least - 1].get(mode="clip")
        after = jnp.maximum(after, jnp.arange(slots, dtype=jnp.int32) + form.degree)
        cells = cls(table(seen[-1], index, x), count, index, after, *3 * [pins])
        place = cells.locate(jnp.nan_to_num(pins))
        highest, last = [], count - 1
        for j in reversed(range(form.count)):
            last = (
                jnp.minimum(last - form.degree, of_rank[jnp.maximum(before[last + 1] - least, 0)])
                - 1
            )
            last = jnp.where(jnp.isnan(pins[j]), last, jnp.minimum(place.cell[j], last))
            highest.append(last)
        top, free = jnp.array(highest[::-1], jnp.int32), jnp.isnan(pins)
        lowest = jnp.where(free, 0, top)
        share = cells.locate(jnp.nan_to_num(pins), top).share
        return replace(cells, lowest=lowest, highest=top, pinned=jnp.where(free, jnp.nan, share))

    def locate(self, knots: jax.Array, cell: jax.Array | None = None) -> Place:
        """The place of these values, or the nearest within a given `cell`."""
        if cell is None:
            found = jnp.searchsorted(self.x, knots, "right", method="scan_unrolled")
            cell = jnp.clip(found - 1, 0, self.count - 2).astype(jnp.int32)
        left, gap = self.ends(cell)
        return Place(cell, ((knots - left) / gap).clip(0, 1))

    def ends(self, cell: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each cell's left end and its length."""
        left = _take(self.x, cell)
        return left, _take(self.x, cell + 1) - left

    def values(self, place: Place) -> jax.Array:
        """The knots. One at the end of its cell equals that x exactly."""
        left, gap = self.ends(place.cell)
        return jnp.where(place.share < 1, left + place.share * gap, _take(self.x, place.cell + 1))

    def at(self, quantiles: jax.Array) -> Place:
        """The nearest allowed place to these quantiles of the distinct x."""
        position = quantiles * (self.count - 1).astype(quantiles.dtype)
        cell = jnp.floor(position)
        return self.allowed(Place(cell.astype(jnp.int32), position - cell))

    def even(self) -> Place:
        """One set of knots that share the distinct x evenly."""
        return self.at(jnp.linspace(0, 1, len(self.lowest) + 2, dtype=self.x.dtype)[1:-1, None])

    def quantiles(self, place: Place) -> jax.Array:
        """The inverse of `at`, a little inside each cell."""
        dtype = place.share.dtype
        return (place.cell.astype(dtype) + place.share.clip(0.01, 0.99)) / (self.count - 1).astype(
            dtype
        )

    def allowed(self, place: Place) -> Place:
        """Push each knot clear of the one before it, and within its limits."""
        cells, shares, last = [], [], jnp.full_like(place.cell[0], -1)
        for j, (cell, share) in enumerate(zip(*place, strict=True)):
            least = jnp.maximum(_take(self.after, last + 1), self.lowest[j])
            last = jnp.minimum(jnp.maximum(cell, least), self.highest[j])
            share = jnp.where(last > cell, 0, jnp.where(last < cell, 1, share))
            cells.append(last)
            shares.append(jnp.where(jnp.isnan(self.pinned[j]), share, self.pinned[j]))
        return Place(jnp.stack(cells), jnp.stack(shares))

    def slack(self, cell: jax.Array) -> jax.Array:
        """For one set of knots: by how many cells each segment exceeds its least size."""
        edges = jnp.concatenate([jnp.full(1, -1, cell.dtype), cell, self.count[None] - 1])
        return edges[1:] - _take(self.after, edges[:-1] + 1)


def _take(values: jax.Array, index: jax.Array) -> jax.Array:
    return values.at[index].get(mode="clip", wrap_negative_indices=False)
