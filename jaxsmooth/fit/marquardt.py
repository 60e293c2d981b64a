"""Levenberg and Marquardt's damped Newton method, within bounds."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxsmooth.linalg.stragglers import iterate

MAX_STEPS = 2000
FIRST_DAMPING = 1e-3


class Local(NamedTuple):
    """An objective's value, gradient and curvature at a point, and the value's rounding error."""

    value: jax.Array
    slope: jax.Array
    curvature: jax.Array
    rounding: jax.Array


class End(NamedTuple):
    """The last accepted point. `scale` has the largest curvature so far in each coordinate."""

    point: jax.Array
    local: Local
    scale: jax.Array
    damping: jax.Array
    growth: jax.Array
    converged: jax.Array
    passes: int | jax.Array


def minimise(
    near: Callable[[jax.Array], Local], start: jax.Array, lower: jax.Array, upper: jax.Array
) -> End:
    """Descend until a full Newton step would gain less than rounding.

    Damping follows Nielsen (1999), in the coordinates of Moré (1978). A value of NaN is a wall.
    """
    eps = float(jnp.finfo(start.dtype).eps)

    def step(point: jax.Array, local: Local, scale: jax.Array, damping: jax.Array) -> jax.Array:
        held = ((point <= lower) & (local.slope >= 0)) | ((point >= upper) & (local.slope <= 0))
        unit = jnp.where(held | ~(scale > 0), 0, scale**-0.5)
        bends, axes = jnp.linalg.eigh(local.curvature * jnp.outer(unit, unit))
        return -unit * (axes @ ((unit * local.slope) @ axes / (jnp.abs(bends) + damping)))

    def advance(state: End) -> End:
        old, first = state.local, state.passes == 0
        move = jnp.where(first, 0, step(state.point, old, state.scale, state.damping))
        trial = jnp.clip(state.point + move, lower, upper)
        new, move = near(trial), trial - state.point
        sound = jnp.isfinite(new.value) & jnp.isfinite(new.curvature).all()
        better = sound & (new.value <= old.value + old.rounding)
        expected = -move @ (old.slope + old.curvature @ move / 2)
        ratio = jnp.where(expected > old.rounding, (old.value - new.value) / expected, 1)
        shrink = jnp.where(first, 1, jnp.clip(1 - (2 * ratio - 1) ** 3, 1 / 10, 2))
        damping = jnp.maximum(state.damping * jnp.where(better, shrink, state.growth), eps**2)
        point, local = jax.tree.map(
            lambda a, b: jnp.where(better, a, b), (trial, new), (state.point, old)
        )
        own = jnp.abs(local.curvature.diagonal())
        gain = -local.slope @ step(point, local, own, jnp.asarray(eps, own.dtype))
        # Where no step lowers the value any more, a gain that is merely negligible will do.
        stuck = (damping > 1 / eps) | (first & ~better)
        finest = own @ (2 * eps * point) ** 2
        converged = gain <= finest + local.rounding * jnp.where(stuck, eps**-0.5, 0.01)
        passes = jnp.where(stuck, MAX_STEPS, state.passes + 1)
        growth = jnp.where(better, 2, 2 * state.growth)
        return End(point, local, jnp.maximum(state.scale, own), damping, growth, converged, passes)

    one, zero = jnp.ones((), start.dtype), jnp.zeros_like(start)
    nothing = Local(jnp.inf * one, zero, jnp.diag(zero), 0 * one)
    state = End(start, nothing, zero, FIRST_DAMPING * one, 2 * one, jnp.array(False), jnp.int32(0))
    end = iterate(lambda s: ~s.converged & (s.passes < MAX_STEPS), advance, state)
    return end._replace(converged=end.converged & jnp.isfinite(end.local.value))
