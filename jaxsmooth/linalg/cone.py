"""The point of a cone Cβ ≥ 0 that is nearest to a solution, by an active set on the multipliers."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

from jaxsmooth.arrays import precise


@jax.jit
@precise
def project(solution: jax.Array, inverse: jax.Array, constraints: jax.Array) -> jax.Array:
    """Minimise (β − solution)' A (β − solution), given A⁻¹ and constraints of full row rank."""
    reach = constraints @ inverse
    Q = reach @ constraints.T
    unit = jax.lax.stop_gradient(jnp.diag(Q)) ** -0.5
    Q, slack = Q * jnp.outer(unit, unit), unit * (constraints @ solution)
    active = _active(*jax.lax.stop_gradient((Q, slack)))
    return solution + (unit * _multipliers(Q, slack, active)) @ reach


def _multipliers(Q: jax.Array, slack: jax.Array, active: jax.Array) -> jax.Array:
    """Those that make the `active` constraints hold with equality."""
    ridge = jnp.where(active, 10 * jnp.finfo(Q.dtype).eps, 1).astype(Q.dtype)
    block = jnp.where(active[:, None] & active[None, :], Q, 0) + jnp.diag(ridge)
    return cho_solve(cho_factor(block), jnp.where(active, -slack, 0))


def _active(Q: jax.Array, slack: jax.Array) -> jax.Array:
    """Lawson and Hanson's method for the minimum of ½ μ'Qμ + μ'slack over μ ≥ 0."""
    State = tuple[jax.Array, jax.Array, jax.Array, int | jax.Array]
    index = jnp.arange(len(slack))

    def advance(state: State) -> State:
        mu, active, _, passes = state
        target = _multipliers(Q, slack, active)
        # Go towards the target until a multiplier reaches zero, and release that constraint.
        room = jnp.where(active & (target < 0), mu / (mu - target), 1)
        blocked, mu = room.min() < 1, mu + room.min() * (target - mu)
        # With none in the way, take on the constraint that is broken most.
        rounding = 10 * jnp.finfo(Q.dtype).eps * (jnp.abs(Q) @ jnp.abs(mu) + jnp.abs(slack))
        left = jnp.where(active, 0, Q @ mu + slack + rounding)
        going = blocked | (left.min() < 0)
        flip = going & (index == jnp.where(blocked, room.argmin(), left.argmin()))
        return mu, active ^ flip, going, passes + 1

    state: State = jnp.zeros_like(slack), index < 0, jnp.array(True), 0
    return jax.lax.while_loop(lambda s: s[2] & (s[3] < 20 * len(slack)), advance, state)[1]
