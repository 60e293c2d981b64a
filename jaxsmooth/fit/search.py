"""Minimise a criterion over a vector of log λ: a global scan, then Newton steps by autodiff."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from jaxsmooth.linalg.system import Landscape, System

T = TypeVar("T")
Objective = Callable[[jax.Array], jax.Array]

# In log λ, beyond each end of the span: how far the even scan runs, and where the bounds lie.
# At a bound, each column is within 1e-6 of its limit.
SCAN_MARGIN = 3.0
BOUND_MARGIN = 14.0
SCAN_POINTS = 24
LONGEST_STEP = 2.0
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


class _State(NamedTuple):
    point: jax.Array
    value: jax.Array
    step: jax.Array
    converged: jax.Array
    passes: int | jax.Array


def minimise(
    criterion: Callable[[T], jax.Array], landscape: Landscape[T], system: System, n: jax.Array
) -> Minimum:
    """Find the global minimum of `criterion`, whose rounding error grows with the `n` rows."""
    span = system.span()
    upper = jnp.minimum(span.flat + BOUND_MARGIN, span.middle + landscape.reach)
    lower = jnp.clip(system.lowest(), span.rough - BOUND_MARGIN, upper)
    first = jnp.maximum(span.rough - SCAN_MARGIN, lower)
    spacing = (jnp.clip(span.flat + SCAN_MARGIN, first, upper) - first) / (SCAN_POINTS - 3)

    def scan(turn: jax.Array, point: jax.Array) -> jax.Array:
        j = turn % len(point)
        grid = first[j] + spacing[j] * jnp.arange(-1, SCAN_POINTS - 1, dtype=point.dtype)
        grid = grid.at[0].set(lower[j]).at[-1].set(upper[j])
        terms = landscape.along(jnp.exp(point.at[j].set(span.middle[j])), j)
        values = jax.vmap(lambda t: criterion(terms(jnp.exp(t))))(grid)
        return point.at[j].set(_lowest(grid, values, spacing[j]))

    def near(centre: jax.Array) -> Objective:
        terms = landscape.near(jnp.exp(centre))
        return lambda log_lam: criterion(terms(jnp.exp(log_lam)))

    # Each λ is scanned with the others held; again, once the others have moved.
    start = jax.lax.fori_loop(0, 2 * len(lower) - 1, scan, span.middle)
    point, converged = _descend(near, start, lower, upper, 100 * jnp.finfo(n.dtype).eps * n)
    return Minimum(point, (lower < point) & (point < upper), converged)


def _lowest(grid: jax.Array, values: jax.Array, spacing: jax.Array) -> jax.Array:
    """The best point of a scan. Parabolas rank the dips, so that luck of the grid does not."""
    values = jnp.where(jnp.isnan(values), jnp.inf, values)
    before, here, after = values[1:-3], values[2:-2], values[3:-1]
    bend = before - 2 * here + after
    dip = (here <= before) & (here <= after) & (bend > 0) & jnp.isfinite(bend)
    shift = jnp.where(dip, (before - after) / (2 * bend), 0)
    values = values - jnp.pad(jnp.where(dip, bend * shift**2 / 2, 0), 2)
    # Ties go to the smoother fit.
    return (grid + spacing * jnp.pad(shift, 2))[::-1][jnp.argmin(values[::-1])]


def _descend(
    near: Callable[[jax.Array], Objective],
    start: jax.Array,
    lower: jax.Array,
    upper: jax.Array,
    rounding: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Projected Newton with backtracking, at one evaluation per pass."""
    # Convergence is quadratic, so a last step this short leaves an error of √eps.
    tolerance = float(jnp.finfo(start.dtype).eps) ** 0.25

    def advance(state: _State) -> _State:
        trial = jnp.clip(state.point + state.step, lower, upper)
        value, slope, hessian = derivatives(near(trial), trial)
        held = ((trial <= lower) & (slope > 0)) | ((trial >= upper) & (slope < 0))
        step = newton_step(slope, hessian, ~held & (jnp.abs(slope) > FLAT_SLOPE), LONGEST_STEP)
        # Where the objective only decays like exp(−|t|), Newton would crawl a unit at a time.
        size = jnp.abs(slope)
        tail = (
            (jnp.abs(jnp.diag(hessian) - size) < TAIL * size)
            & (size < TAIL)
            & (jnp.abs(step) > 0.5)
        )
        step = jnp.where(tail, jnp.where(slope < 0, upper, lower) - trial, step)
        better = (value <= state.value + rounding) & jnp.isfinite(step).all()
        step = jnp.where(better, step, state.step / 4)
        return _State(
            jnp.where(better, trial, state.point),
            jnp.where(better, value, state.value),
            step,
            jnp.abs(step).max() < tolerance,
            state.passes + 1,
        )

    state = _State(
        start, jnp.array(jnp.inf, start.dtype), jnp.zeros_like(start), jnp.array(False), 0
    )
    state = jax.lax.while_loop(lambda s: ~s.converged & (s.passes < MAX_STEPS), advance, state)
    converged = state.converged & jnp.isfinite(state.value)
    return jnp.clip(state.point + state.step, lower, upper), converged


def derivatives(objective: Objective, point: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Value, gradient and Hessian, by forward-mode autodiff."""

    def along(u: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        (value, slope), (_, bend) = jax.jvp(
            lambda t: jax.jvp(objective, (t,), (u,)), (point,), (v,)
        )
        return value, slope, bend

    axes = jnp.eye(len(point), dtype=point.dtype)
    if len(point) == 1:
        value, slope, bend = along(axes[0], axes[0])
        return value, slope[None], bend[None, None]
    return jax.vmap(jax.vmap(along, (None, 0), (None, None, 0)), (0, None), (None, 0, 0))(
        axes, axes
    )


def newton_step(slope: jax.Array, hessian: jax.Array, free: jax.Array, longest: float) -> jax.Array:
    """A downhill step in the `free` coordinates, at most `longest` along each principal axis."""
    slope = jnp.where(free, slope, 0)
    hessian = restrict(hessian, free)
    bends, axes = (
        jnp.linalg.eigh(hessian) if len(slope) > 1 else (hessian[0], jnp.ones_like(hessian))
    )
    lengths = jnp.sum(axes * slope[:, None], axis=0) / jnp.maximum(jnp.abs(bends), FLAT_SLOPE)
    return -jnp.sum(axes * jnp.clip(lengths, -longest, longest)[None, :], axis=1)


def restrict(hessian: jax.Array, free: jax.Array) -> jax.Array:
    """Replace the rows and columns of held coordinates by those of the identity."""
    return jnp.where(
        free[:, None] & free[None, :], hessian, jnp.eye(len(free), dtype=hessian.dtype)
    )
