"""The sum of squares as a function of the knots, with every linear coefficient profiled out.

The products of truncated powers follow from sums over the rows beyond each knot, so an evaluation
costs the same at any n. Left of the median, the powers are truncated the other way. They then span
the same curves, and stay well clear of the polynomial and of each other.
"""

import math
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.bases.segments import Segments
from jaxsmooth.knots.cells import Cells, Place

# In rounding errors: what is added to the diagonal, so that rounding cannot pass for a gain.
LIFT = 10
# Up to this many columns, a sum of products is faster written out.
FEW = 6


@pytree
class Profile:
    """`tails[i]` has the sums over the rows on the outer side of cell i.

    With u = x − `centre`, they are those of w·uᵖ up to twice the degree, and of w·uᵖ times each
    free column and the residual up to the degree. `total` is the sum of squares without knots.
    `slope` gives the polynomial's slope from the free columns, and `misses` is how far each fixed
    slope lies from that.
    """

    cells: Cells
    tails: jax.Array
    centre: jax.Array
    total: jax.Array
    slope: jax.Array
    misses: jax.Array
    form: Segments = field(metadata=STATIC)

    @classmethod
    def of(
        cls,
        form: Segments,
        cells: Cells,
        weights: jax.Array,
        columns: jax.Array,
        total: jax.Array,
        slope: jax.Array,
        misses: jax.Array,
    ) -> "Profile":
        """From sorted rows. The `columns` are the orthonormal free ones, and then the residual."""
        centre, size = cells.x[cells.count // 2], len(cells.x)
        rows = weights[:, None] * jnp.column_stack([jnp.ones_like(weights), columns])
        pooled = jax.ops.segment_sum(rows, cells.index, size, indices_are_sorted=True)
        u, degree = (cells.x - centre)[:, None], form.degree
        sums = jnp.hstack(
            [pooled[:, :1] * u**power for power in range(2 * degree + 1)]
            + [pooled[:, 1:] * u**power for power in range(degree + 1)]
        )
        right = jnp.roll(jax.lax.cumsum(sums, reverse=True), -1, 0)
        left = (jnp.arange(size) < cells.count // 2)[:, None]
        tails = jnp.where(left, jax.lax.cumsum(sums), right)
        return cls(cells, tails, centre, total, slope, misses, form)

    @property
    def rounding(self) -> jax.Array:
        """The error in a sum of squares."""
        return 30 * jnp.finfo(self.total.dtype).eps * self.total

    def __call__(self, place: Place, powers: tuple[int, ...] | None = None) -> jax.Array:
        """The sum of squares for each set of knots, where the form's or other `powers` change."""
        matrix = self._matrix(place, powers or self.form.powers, ())
        return _finite(_eliminate(matrix, len(matrix) - 1)[0][0, 0])

    def newton(self, place: Place) -> tuple[jax.Array, jax.Array]:
        """The sum of squares, and Newton's step for each knot that no end of its cell holds back.

        Moving a knot adds a multiple of the next lower power. For degree 1 that is exact within a
        cell, so the step lands on the minimum there.
        """
        if self.form.jump:
            return self(place), jnp.zeros_like(place.share)
        count, degree = self.form.count, self.form.degree
        matrix = self._matrix(place, (degree,), (degree - 1, degree - 2)[: 1 + (degree > 1)])
        rest, rows = _eliminate(matrix, count + len(self.form.fixed))
        last = jnp.zeros_like(rest[0]).at[-1].set(-1)
        size = _substitute(rows, last)[:count]
        downhill = -size * rest[:count, -1]
        held = ((place.share <= 0) & (downhill <= 0)) | ((place.share >= 1) & (downhill >= 0))
        free = ~held & jnp.isnan(self.cells.pinned)[:, None]
        own = np.r_[:count, len(rest) - 1]
        system = rest[own][:, own]
        if degree > 1:
            bend = (1 - degree) / degree * rest[count:-1, -1] / size
            bend = jnp.maximum(bend, -0.9 * jnp.diagonal(system).T[:count])
            system += (
                np.eye(count + 1, dtype=bool)[..., None] * jnp.pad(bend, ((0, 1), (0, 0)))[None]
            )
        moves = _substitute(_eliminate(system, count, free)[1], last[-1:])[:count]
        after = _substitute(rows, last.at[:count].set(moves))[:count]
        step = -moves / jnp.where((degree == 1) & (after * size > 0), after, degree * size)
        return _finite(rest[-1, -1]), jnp.where(jnp.isfinite(step), step, 0)

    def _matrix(self, place: Place, powers: tuple[int, ...], extra: tuple[int, ...]) -> jax.Array:
        """The products, less what the free columns explain, of shape (m, m, batch).

        In order: `powers` knot by knot, a multiplier for each fixed slope, `extra` powers, and y.
        """
        form, order = self.form, np.arange(self.form.count)
        knots = self.cells.values(place) - self.centre
        tails = jnp.moveaxis(self.tails.at[place.cell].get(mode="clip"), -1, 0)
        plain, mixed = tails[: 2 * form.degree + 1], tails[2 * form.degree + 1 :]
        mixed = mixed.reshape(form.degree + 1, -1, *knots.shape)
        right = place.cell >= self.cells.count // 2
        same, apart = right[:, None] == right[None], knots[:, None] - knots[None]
        outer = (order[:, None] > order)[..., None] == right[:, None]
        moments = [_shifted(plain, -knots, power) for power in range(2 * form.degree + 1)]

        def block(p: int, q: int) -> jax.Array:
            first = _shifted([m[:, None] for m in moments[p:]], apart, q)
            second = _shifted([m[None] for m in moments[q:]], -apart, p)
            return jnp.where(same, jnp.where(outer, first, second), 0)

        every = (*powers, *extra)
        gram = jnp.concatenate([jnp.concatenate([block(p, q) for q in every], 1) for p in every])
        lift = 1 + LIFT * float(jnp.finfo(knots.dtype).eps) * np.eye(len(gram), dtype=knots.dtype)
        gram *= lift[..., None]
        cross = jnp.concatenate([_shifted(mixed, -knots[None], p) for p in every], 1)
        if form.fixed:
            gram, cross = self._with_multipliers(gram, cross, right, len(powers) * form.count)
        free, pull = cross[:-1], cross[-1]
        if len(free) <= FEW:
            gram -= sum(column[:, None] * column[None] for column in free)
        else:
            gram -= jnp.sum(free[:, :, None] * free[:, None], 0)
        corner = jnp.broadcast_to(self.total, (1, 1, pull.shape[-1]))
        return jnp.concatenate(
            [jnp.concatenate([gram, pull[:, None]], 1), jnp.concatenate([pull[None], corner], 1)]
        )

    def _with_multipliers(
        self, gram: jax.Array, cross: jax.Array, right: jax.Array, at: int
    ) -> tuple[jax.Array, jax.Array]:
        """Border the equations: a segment's slope is the polynomial's plus the hinges' over it."""
        segments, count = np.array([j for j, _ in self.form.fixed]), self.form.count
        over = (segments[:, None] > np.arange(count))[..., None] == right[None]
        border = jnp.pad(over.astype(gram.dtype), ((0, 0), (0, len(gram) - count), (0, 0)))
        corner = jnp.zeros((len(segments), *border.shape[::2]), gram.dtype)
        gram = jnp.concatenate(
            [
                jnp.concatenate([gram, border.swapaxes(0, 1)], 1),
                jnp.concatenate([border, corner], 1),
            ]
        )
        own = jnp.vstack([jnp.outer(self.slope, jnp.ones_like(self.misses)), self.misses])
        cross = jnp.concatenate([cross, jnp.repeat(own[..., None], gram.shape[-1], -1)], 1)
        order = np.insert(np.arange(len(gram) - len(segments)), at, np.arange(-len(segments), 0))
        return gram[order][:, order], cross[:, order]


def _shifted(sums: Any, shift: jax.Array, power: int) -> jax.Array:
    """The sum of (u + shift)^power, from the `sums` of each power of u."""
    total = sums[0]
    for i in range(1, power + 1):
        total = total * shift + math.comb(power, i) * sums[i]
    return total


def _eliminate(
    matrix: jax.Array, count: int, used: Any = None
) -> tuple[jax.Array, list[jax.Array]]:
    """What is left of symmetric matrices without their first variables, and each one's row."""
    rows = []
    for j in range(count):
        row = matrix[0, 1:] / matrix[:1, 0]
        rows.append(row if used is None else jnp.where(used[j][None], row, 0))
        matrix = matrix[1:, 1:] - matrix[1:, :1] * rows[-1][None]
    return matrix, rows


def _substitute(rows: list[jax.Array], rest: jax.Array) -> jax.Array:
    """All the variables, given the `rest`. That of y is −1."""
    for row in reversed(rows):
        rest = jnp.concatenate([-sum(row * rest, 0 * rest[0])[None], rest])
    return rest


def _finite(squares: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(squares), squares, jnp.inf)
