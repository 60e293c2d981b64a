"""A loop to convergence in which a large batch does not wait for its slowest few members."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

# From this size on, a batch gains more from a second, smaller loop than compiling that costs.
LARGE_BATCH = 1024
# The second loop takes over when no more than one member in this many is unfinished.
THINNING = 16


def iterate[T](unfinished: Callable[[T], jax.Array], advance: Callable[[T], T], state: T) -> T:
    """`lax.while_loop`, with the same results. `unfinished` may depend on the state alone."""
    traced, structure = jax.make_jaxpr(advance)(state), jax.tree.structure(state)

    # What `advance` closes over becomes an argument, so that members can be picked from it.
    def step(inputs: list[Any], state: T) -> T:
        leaves = jax.core.eval_jaxpr(traced.jaxpr, inputs, *jax.tree.leaves(state))
        return jax.tree.unflatten(structure, leaves)

    def plain(inputs: list[Any], state: T) -> T:
        return jax.lax.while_loop(unfinished, functools.partial(step, inputs), state)

    loop = custom_vmap(plain)

    @loop.def_vmap
    def batch(size: int, batched: list[Any], inputs: list[Any], state: T) -> tuple[T, Any]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
        every = jax.tree.map(lambda _: True, state)
        if size < LARGE_BATCH:
            return jax.vmap(plain, axes)(inputs, state), every

        def once(inputs: list[Any], state: T) -> T:
            choose = functools.partial(jnp.where, unfinished(state))
            return jax.tree.map(choose, step(inputs, state), state)

        state = jax.lax.while_loop(
            lambda state: jax.vmap(unfinished)(state).sum() > size // THINNING,
            functools.partial(jax.vmap(once, (axes[0], 0)), inputs),
            jax.vmap(lambda state: state, axes[1:], axis_size=size)(state),
        )
        (slow,) = jnp.nonzero(jax.vmap(unfinished)(state), size=size // THINNING)
        few = jax.tree.map(
            lambda a, flag: a[slow] if flag else a, (inputs, state), (batched[0], every)
        )
        ends = jax.vmap(plain, (axes[0], 0))(*few)
        return jax.tree.map(lambda a, end: a.at[slow].set(end), state, ends), every

    return loop(list(traced.consts), state)
