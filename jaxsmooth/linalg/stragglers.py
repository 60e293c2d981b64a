"""A loop to convergence in which a large batch does not wait for its slowest few members."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from jaxsmooth.linalg.hardware import sizes


def iterate[T](unfinished: Callable[[T], jax.Array], advance: Callable[[T], T], state: T) -> T:
    """`lax.while_loop`, with the same results. `unfinished` may depend on the state alone.

    Under `vmap`, each pass advances a window of the members that are unfinished.
    """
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
        every, window = jax.tree.map(lambda _: True, state), sizes().window
        if size < 2 * window:
            return jax.vmap(plain, axes)(inputs, state), every

        def some(state: T) -> T:
            (slow,) = jnp.nonzero(jax.vmap(unfinished)(state), size=window, fill_value=size)
            few = jax.tree.map(
                lambda a, flag: jnp.take(a, slow, 0, mode="clip") if flag else a,
                (inputs, state),
                (batched[0], every),
            )
            moved = jax.vmap(step, (axes[0], 0))(*few)
            return jax.tree.map(lambda a, new: a.at[slow].set(new, mode="drop"), state, moved)

        state = jax.vmap(lambda state: state, axes[1:], axis_size=size)(state)
        return jax.lax.while_loop(lambda s: jax.vmap(unfinished)(s).any(), some, state), every

    return loop(list(traced.consts), state)


def only_if(needed: jax.Array, test: Callable[[], jax.Array]) -> jax.Array:
    """`needed & test()`, where a batch runs the test for just the members that need it."""
    return iterate(lambda s: s[0], lambda s: (s[1], test()), (needed, jnp.array(False)))[1]
