"""The global minimum of a `Profile`: random moves, gradient descent, and an exact polish."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxsmooth.knots.cells import Place
from jaxsmooth.knots.profile import Profile

MAX_POLISHES = 100
# A finalist is not waited for if it would need more steps than this to draw level with the best.
PATIENCE = 10
# A polish tries these shifts of each knot, in cells. At large n it starts with multiples of them.
SHIFTS = (1, 2, 4, 7)
FINEST = 2000
# It also tries these shares of Newton's step, which may leave the cell.
LEAPS = np.array([[[1.0, 0.3]]])


class Effort(NamedTuple):
    """Each of the `members` tries so many `moves` in each of the `turns` of each of the `rounds`.

    Every round ends with a descent. The best few `finalists` are polished.
    """

    members: int
    moves: int
    turns: int
    rounds: int
    finalists: int


EFFORT = {1: Effort(8, 64, 1, 1, 4), 2: Effort(32, 64, 2, 2, 6), 3: Effort(32, 64, 3, 7, 8)}


@dataclass(frozen=True)
class Descent:
    """An optax `optimizer` for the knots as quantiles of x, by default Adam, and its `steps`."""

    optimizer: Any = None
    steps: int = 15


class Population(NamedTuple):
    """Sets of knots, and the sum of squares of each."""

    place: Place
    value: jax.Array

    def take(self, index: Any) -> "Population":
        """Some of them."""
        return jax.tree.map(lambda a: a[..., index], self)

    def better(self, other: "Population", slack: Any = 0) -> "Population":
        """For each member, the better of the two."""
        wins = other.value < self.value + slack
        return jax.tree.map(
            lambda a, b: jnp.where(jnp.broadcast_to(wins, a.shape), b, a), self, other
        )

    def best_of(self, groups: int) -> "Population":
        """The best in each of so many consecutive groups."""
        values = self.value.reshape(groups, -1)
        return self.take(values.argmin(1) + values.shape[1] * np.arange(groups))


def minimise(
    profile: Profile, descent: Descent, start: jax.Array | None = None, explore: Any = True
) -> tuple[Place, jax.Array, jax.Array]:
    """The best knots, their sum of squares, and whether the polish converged.

    Any `start` has a set of knots in each column. If told to `explore`, the search leaves them.
    """
    cells, count = profile.cells, profile.form.count
    effort = EFFORT[min(count, max(EFFORT))]
    place = cells.even() if start is None else cells.allowed(cells.locate(jnp.sort(start, 0)))
    found = Population(place, profile(place))
    if explore is False:
        found = _descend(profile, descent, found)
    else:
        advance = functools.partial(_round, profile, descent, effort)
        found = found.take(np.arange(effort.members) % len(found.value))
        found = jax.lax.fori_loop(0, effort.rounds * explore, advance, found)
        found = found.take(_distinct(profile, found)[: effort.finalists])
    found, converged = _polish(profile, found)
    place, value = found.take(best := found.value.argmin())
    if profile.form.jump:
        place = place._replace(share=jnp.nan_to_num(cells.pinned, nan=0.5))
    return place, value, converged[best]


def _round(
    profile: Profile, descent: Descent, effort: Effort, number: jax.Array, found: Population
) -> Population:
    """The worse half of the members start afresh. Then all make random moves, and descend."""
    worse = np.arange(effort.members) >= effort.members // 2

    def turn(step: jax.Array, found: Population) -> Population:
        key = jax.random.key(number * effort.turns + step, impl="threefry2x32")
        fresh = jnp.repeat((step == 0) & (worse | (number == 0)), effort.moves)
        place = _mutate(profile, found.place, key, effort.moves, fresh)
        return found.better(Population(place, profile(place)).best_of(effort.members))

    place, value = found.take(_distinct(profile, found))
    found = Population(place, jnp.where(worse, jnp.inf, value))
    return _descend(profile, descent, jax.lax.fori_loop(0, effort.turns, turn, found))


def _mutate(profile: Profile, place: Place, key: jax.Array, moves: int, fresh: jax.Array) -> Place:
    """Replace some knots of each member, or all in a `fresh` move, by a random cluster.

    A short ramp or a spike gains nothing until all its knots are in place, so they move together.
    """
    (count, members), dtype = place.cell.shape, place.share.dtype
    size = members * moves
    noise = jax.random.uniform(key, (count + 3, size), jnp.float32).astype(dtype)
    # A fresh member draws its first knot from its own stretch of x, and a later one from all of it.
    slot = np.arange(size, dtype=dtype) + noise[0]
    centre = jnp.where(fresh, 2 * slot / size % 1, slot % moves / moves)
    taken = jnp.where(fresh, count, 1 + jnp.floor(min(count, 3) * noise[1] ** 2))
    spread = jnp.where(fresh, 2, 0.6 * noise[2] ** 2)
    new = centre[None] + spread[None] * (noise[3:] - 0.5)
    turn = (np.arange(count)[:, None] + np.arange(size)) % count
    new = jnp.where(turn == 0, centre[None], 1 - jnp.abs(1 - jnp.abs(new)))
    old = jnp.repeat(profile.cells.quantiles(place), moves, 1)
    rows = list(jnp.where(turn < taken[None], new, old))
    for sweep in range(count):
        for j in range(sweep % 2, count - 1, 2):
            rows[j], rows[j + 1] = jnp.minimum(*rows[j : j + 2]), jnp.maximum(*rows[j : j + 2])
    return profile.cells.at(jnp.stack(rows))


def _distinct(profile: Profile, found: Population) -> jax.Array:
    """The members from best to worst, with those that lie beside a better one last."""
    order = jnp.argsort(found.value)
    cell = found.place.cell[:, order]
    near = (jnp.abs(cell[:, :, None] - cell[:, None]) <= profile.cells.count // 100).all(0)
    return order[jnp.argsort(jnp.tril(near, -1).any(1))]


def _descend(profile: Profile, descent: Descent, found: Population) -> Population:
    """Follow the gradient from every member, keeping the best point on each path."""
    if profile.form.jump or not descent.steps:
        return found
    rate = optax.exponential_decay(0.01, descent.steps, 0.03)
    optimizer = optax.with_extra_args_support(
        descent.optimizer or optax.adam(rate, 0.6, 0.9, 1e-20)
    )
    unit = jnp.where(profile.total > 0, profile.total, 1)

    def loss(quantiles: jax.Array) -> tuple[jax.Array, Population]:
        place = profile.cells.at(quantiles)
        here = Population(place, profile(place))
        return here.value.sum() / unit, here

    def step(_: int, state: tuple[Any, ...]) -> tuple[Any, ...]:
        quantiles, memory, best = state
        (value, here), slope = jax.value_and_grad(loss, has_aux=True)(quantiles)
        slope = jnp.where(jnp.isfinite(slope), slope, 0)
        extras = {"value": value, "grad": slope, "value_fn": lambda q: loss(q)[0]}
        update, memory = optimizer.update(slope, memory, quantiles, **extras)
        moved = profile.cells.at(optax.apply_updates(quantiles, update))
        return profile.cells.quantiles(moved), memory, best.better(here)

    start = profile.cells.quantiles(found.place)
    return jax.lax.fori_loop(0, descent.steps, step, (start, optimizer.init(start), found))[2]


def _polish(profile: Profile, found: Population) -> tuple[Population, jax.Array]:
    """Minimise within each nearby set of cells, and move to the best, until none is better.

    The sum of squares has a kink at every x, where a minimum can lie and no gradient vanishes.
    """
    cells, members = profile.cells, len(found.value)
    shifts = _shifts(profile.form.count)
    tries = shifts.shape[1] + LEAPS.size

    def within(_: int, state: tuple[Place, Population, jax.Array]) -> tuple[Any, ...]:
        place, best = state[:2]
        value, step = profile.newton(place)
        share = (place.share + step / cells.ends(place.cell)[1]).clip(0, 1)
        return (
            Place(place.cell, share),
            best.better(Population(place, value), profile.rounding),
            step,
        )

    def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
        found, step, scale, _, passes = state
        cell, share = (a[:, :, None] for a in found.place)
        leaps = cells.locate(
            cells.values(found.place)[..., None] + step[..., None] * LEAPS.astype(step.dtype)
        )
        moved = cell + scale * shifts[:, None], jnp.where(shifts[:, None] == 0, share, 0.5)
        place = Place(
            *(jnp.dstack(pair).reshape(len(cell), -1) for pair in zip(moved, leaps, strict=True))
        )
        place = cells.allowed(place)
        none = Population(place, jnp.full_like(place.share[0], jnp.inf))
        _, tried, steps = jax.lax.fori_loop(
            0, 1 if profile.form.jump else 3, within, (place, none, place.share)
        )
        # The first try is to stay, which wins a tie.
        stay, best = tried.take(tries * np.arange(members)), tried.best_of(members)
        best = stay.better(best, -profile.rounding)
        gained = best.value < found.value - profile.rounding
        index = tried.value.reshape(members, -1).argmin(1) + tries * np.arange(members)
        hopeful = best.value - PATIENCE * (found.value - best.value) <= best.value.min()
        finer = jnp.where((gained & hopeful).any(), scale, scale // 4)
        return found.better(best, profile.rounding), steps[:, index], finer, gained, passes + 1

    scale: Any = 4 ** jnp.sum(
        cells.count > FINEST * 4 ** np.arange(8, dtype=np.int32), dtype=jnp.int32
    )
    state: tuple[Any, ...] = found, 0 * found.place.share, scale, jnp.ones(members, bool), 0
    end = jax.lax.while_loop(lambda s: (s[2] > 0) & (s[4] < MAX_POLISHES), advance, state)
    return end[0], ~end[3]


def _shifts(count: int) -> Any:
    """No move; each knot alone; each run of knots together; and each pair, closer or further."""
    moves, knot = [], np.arange(count)
    for first, last in itertools.combinations_with_replacement(range(count), 2):
        run = 1 * ((first <= knot) & (knot <= last))
        moves += [
            size * run for size in SHIFTS[: len(SHIFTS) if first == last else last - first < 3]
        ]
        moves += [run * (1 - 2 * (knot == first))] * (last == first + 1)
    return np.array([0 * knot, *moves, *-np.array(moves)], np.int32).T
