"""Minimise a criterion over a vector of log λ: a global scan, then Newton steps by autodiff."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxsmooth.linalg.stragglers import iterate
from jaxsmooth.linalg.system import Exact, Landscape, System

Objective = Callable[[jax.Array], jax.Array]

# In log λ, beyond each end of the span: how far the even scan runs, and where the bounds lie.
# At a bound, each column is within 1e-6 of its limit.
SCAN_MARGIN = 3.0
BOUND_MARGIN = 14.0
SCAN_POINTS = 24
LONGEST_STEP = 2.0
SHORT_STEP = 0.7
MAX_STEPS = 100
# The objective is in units of AIC, in which a slope this small is flat.
FLAT_SLOPE = 1e-7
# A slope below this, which the curvature matches to this share, marks an exponential tail.
TAIL = 0.1


class Minimum(NamedTuple):
    """Where the search ended, which coordinates are off their bounds, and whether it converged."""

    log_lam: jax.Array
    interior: jax.Array
    converged: jax.Array


class Box(NamedTuple):
    """Where a descent starts, and its bounds."""

    start: jax.Array
    lower: jax.Array
    upper: jax.Array


class _Secant(NamedTuple):
    """The slope and the approximate Hessian at a point, and what the Hessian has been missing."""

    slope: jax.Array
    hessian: jax.Array
    missing: jax.Array

    def moved(self, step: jax.Array, slope: jax.Array, hessian: jax.Array) -> "_Secant":
        """A symmetric rank-one update. A long step says little, and starts afresh."""
        error = slope - self.slope - ((hessian + self.hessian) / 2 + self.missing) @ step
        along = error @ step
        telling = jnp.abs(along) > 0.1 * jnp.linalg.norm(error) * jnp.linalg.norm(step)
        missing = self.missing + jnp.where(telling, jnp.outer(error, error) / along, 0)
        return _Secant(slope, hessian, jnp.where(jnp.abs(step).max() < SHORT_STEP, missing, 0))


class Descent(NamedTuple):
    """The last accepted point, its value, and the next step. `secant` is a `_Secant` or None."""

    point: jax.Array
    value: jax.Array
    step: jax.Array
    memory: Any
    secant: Any
    converged: jax.Array
    passes: int | jax.Array


def minimise[T](
    criterion: Callable[[T], jax.Array],
    landscape: Landscape[T],
    system: System,
    n: jax.Array,
    held: jax.Array | None,
    guess: jax.Array | None,
) -> Minimum:
    """Find the global minimum of `criterion`, whose rounding error grows with the `n` rows."""

    def near(centre: jax.Array, _: None) -> tuple[Objective, None]:
        terms = landscape.near(jnp.exp(centre))
        return lambda log_lam: criterion(terms(jnp.exp(log_lam))), None

    box = scan(criterion, landscape, system, held, guess)
    state = descend(near, box, 100 * jnp.finfo(n.dtype).eps * n, None)
    point = jnp.clip(state.point + state.step, box.lower, box.upper)
    return Minimum(point, (box.lower < point) & (point < box.upper), state.converged)


def scan[T](
    criterion: Callable[[T], jax.Array],
    landscape: Landscape[T],
    system: System,
    held: jax.Array | None,
    guess: jax.Array | None,
) -> Box:
    """Try each λ over its whole range. A λ that is `held`, and not NaN, is pinned by its bounds."""
    span = system.span()
    upper = jnp.minimum(span.flat + BOUND_MARGIN, span.middle + landscape.reach)
    lower, middle = jnp.clip(system.lowest(), span.rough - BOUND_MARGIN, upper), span.middle
    if held is not None:
        given = jnp.maximum(jnp.log(held), span.rough - 3 * BOUND_MARGIN)
        lower, middle, upper = (
            jnp.where(jnp.isnan(held), a, given) for a in (lower, middle, upper)
        )
    first = jnp.clip(span.rough - SCAN_MARGIN, lower, upper)
    spacing = (jnp.clip(span.flat + SCAN_MARGIN, first, upper) - first) / (SCAN_POINTS - 3)

    def sweep(objective: Objective, grid: jax.Array) -> jax.Array:
        if isinstance(landscape, Exact) and not landscape.cheap:
            return jax.lax.map(objective, grid)
        return jax.vmap(objective)(grid)

    def turn(count: jax.Array, point: jax.Array) -> jax.Array:
        j = count % len(point)
        grid = first[j] + spacing[j] * jnp.arange(-1, SCAN_POINTS - 1, dtype=point.dtype)
        grid = grid.at[0].set(lower[j]).at[-1].set(upper[j])
        terms = landscape.along(jnp.exp(point.at[j].set(middle[j])), j)
        values = sweep(lambda t: criterion(terms(jnp.exp(t))), grid)
        return point.at[j].set(_lowest(grid, values, spacing[j]))

    # Each λ is scanned with the others held; again once they have moved, unless they began well.
    start, turns = middle, 2 * len(lower) - 1
    if guess is not None and len(lower) > 1:
        start, turns = jnp.clip(jnp.log(guess), lower, upper), len(lower)
    return Box(jax.lax.fori_loop(0, turns, turn, start), lower, upper)


def _lowest(grid: jax.Array, values: jax.Array, spacing: jax.Array) -> jax.Array:
    """The best point of a scan. Parabolas rank the dips, so that luck of the grid does not."""
    values = jnp.where(jnp.isnan(values), jnp.inf, values)
    before, here, after = values[1:-3], values[2:-2], values[3:-1]
    bend = before - 2 * here + after
    dip = (here <= before) & (here <= after) & (bend > 0) & jnp.isfinite(bend)
    # XLA may round `bend` differently in each use, so on a flat stretch this can still be 0 / 0.
    shift = jnp.nan_to_num(jnp.where(dip, (before - after) / (2 * bend), 0)).clip(-0.5, 0.5)
    values = values - jnp.pad(jnp.where(dip, bend * shift**2 / 2, 0), 2)
    # Ties go to the smoother fit.
    return (grid + spacing * jnp.pad(shift, 2))[::-1][jnp.argmin(values[::-1])]


def descend[T](
    near: Callable[[jax.Array, T], tuple[Objective, T]],
    box: Box,
    rounding: jax.Array,
    memory: T,
    settled: Callable[[T], jax.Array] | None = None,
) -> Descent:
    """Projected Newton with backtracking, at one evaluation per pass.

    `near` gives the objective around a point, and may keep a `memory` of the last accepted one. If
    it runs an iteration of its own, the descent goes on until that has `settled`, and its Hessian
    is taken as approximate: the change in slope from step to step corrects it.
    """
    start, lower, upper = box
    # Convergence is quadratic, so a last step this short leaves an error of √eps.
    tolerance = float(jnp.finfo(start.dtype).eps) ** 0.25

    def advance(state: Descent) -> Descent:
        trial = jnp.clip(state.point + state.step, lower, upper)
        objective, memory = near(trial, state.memory)
        value, slope, hessian = derivatives(objective, trial)
        secant = state.secant and state.secant.moved(trial - state.point, slope, hessian)
        size = jnp.abs(slope)
        held = ((trial <= lower) & (slope > 0)) | ((trial >= upper) & (slope < 0))
        corrected = hessian + secant.missing if secant else hessian
        step = newton_step(slope, corrected, ~held & (size > FLAT_SLOPE), LONGEST_STEP)
        # Where the objective only decays like exp(−|t|), Newton would crawl a unit at a time.
        tail = jnp.abs(jnp.diag(hessian) - size) < TAIL * size
        if state.secant:
            travel = jnp.abs(trial - state.point)
            tail |= (travel > 0.5) & (jnp.abs(jnp.log(state.secant.slope / slope) - travel) < TAIL)
        tail &= (size < TAIL) & (jnp.abs(step) > 0.5)
        step = jnp.where(tail, jnp.where(slope < 0, upper, lower) - trial, step)
        better = (value <= state.value + rounding) & jnp.isfinite(step).all()
        step = jnp.where(better, step, state.step / 4)
        converged = jnp.abs(step).max() < tolerance
        flat = better & (size @ jnp.abs(step) < tolerance**2)
        new = trial, value, memory, secant
        old = state.point, state.value, state.memory, state.secant
        point, value, memory, secant = jax.tree.map(functools.partial(jnp.where, better), new, old)
        if settled:
            converged = (converged | flat) & settled(memory)
        return Descent(point, value, step, memory, secant, converged, state.passes + 1)

    still = jnp.zeros_like(start)
    secant = _Secant(still, jnp.diag(still), jnp.diag(still)) if settled else None
    state = Descent(
        start, jnp.array(jnp.inf, start.dtype), still, memory, secant, jnp.array(False), 0
    )
    state = iterate(lambda s: ~s.converged & (s.passes < MAX_STEPS), advance, state)
    return state._replace(converged=state.converged & jnp.isfinite(state.value))


def derivatives(objective: Objective, point: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Value, gradient and Hessian, by forward-mode autodiff."""

    def along(u: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        (value, slope), (_, bend) = jax.jvp(
            lambda t: jax.jvp(objective, (t,), (u,)), (point,), (v,)
        )
        return value, slope, bend

    axes = jnp.eye(len(point), dtype=point.dtype)
    if not len(point):
        return objective(point), point, axes
    if len(point) == 1:
        value, slope, bend = along(axes[0], axes[0])
        return value, slope[None], bend[None, None]
    return jax.vmap(jax.vmap(along, (None, 0), (None, None, 0)), (0, None), (None, 0, 0))(
        axes, axes
    )


def newton_step(slope: jax.Array, hessian: jax.Array, free: jax.Array, longest: float) -> jax.Array:
    """A downhill step in the `free` coordinates, at most `longest` along each principal axis."""
    slope = jnp.where(free, slope, 0)
    hessian = _restrict(hessian, free)
    bends, axes = (
        jnp.linalg.eigh(hessian) if len(slope) > 1 else (hessian[0], jnp.ones_like(hessian))
    )
    lengths = jnp.sum(axes * slope[:, None], axis=0) / jnp.maximum(jnp.abs(bends), FLAT_SLOPE)
    return -jnp.sum(axes * jnp.clip(lengths, -longest, longest)[None, :], axis=1)


def follow(
    slope: Callable[..., jax.Array],
    point: jax.Array,
    interior: jax.Array,
    data: tuple[Any, ...],
    tangents: tuple[Any, ...],
) -> jax.Array:
    """How a minimum moves with the data: so that `slope(point, *data)` stays zero."""
    hessian = jax.jacfwd(slope)(point, *data)
    free = interior & (jnp.diag(hessian) > FLAT_SLOPE)
    _, push = jax.jvp(functools.partial(slope, point), data, tangents)
    return -jnp.linalg.inv(_restrict(hessian, free)) @ jnp.where(free, push, 0)


def _restrict(hessian: jax.Array, free: jax.Array) -> jax.Array:
    """Replace the rows and columns of held coordinates by those of the identity."""
    return jnp.where(
        free[:, None] & free[None, :], hessian, jnp.eye(len(free), dtype=hessian.dtype)
    )
