"""Jacobians that stay finite where autodiff does not."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def jacobian(function: Callable[[jax.Array], jax.Array], point: jax.Array) -> tuple[Any, Any]:
    """The values, and a row of derivatives for each parameter.

    In a term such as (c / 0)ᵇ, autodiff multiplies zero by infinity. Differences stand in there.
    """
    values, push = jax.linearize(function, point)
    J = jax.vmap(push)(jnp.eye(len(point), dtype=point.dtype))

    def mend(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # The factor from the state stops XLA from lifting this work out of the loop.
        size = float(jnp.finfo(point.dtype).eps) ** (1 / 3) * state[0].astype(point.dtype)
        steps = size * jnp.where(point == 0, 1, point)
        change = jax.vmap(lambda h: function(point + h) - function(point - h))(jnp.diag(steps))
        spare = jnp.nan_to_num(change / (2 * steps[:, None]), posinf=0, neginf=0)
        return jnp.array(False), jnp.where(jnp.isfinite(state[1]), state[1], spare)

    # Unlike `cond`, a loop is skipped by a batch in which no member needs it.
    return values, jax.lax.while_loop(lambda s: s[0], mend, (~jnp.isfinite(J.sum()), J))[1]
