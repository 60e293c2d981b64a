"""Random rows, signs and orders. Padding, chunks and precision do not affect a draw.

Each function fills `size` slots, of which the first `n` are real rows.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.status import InputError


def read_seed(seed: Any) -> AnyArray:
    """The two words of a Threefry key, from an int or a JAX key."""
    if not isinstance(seed, jax.Array):
        inputs.integer("seed", seed, 0, 2**64 - 1)
        return np.array(divmod(int(seed), 2**32), np.uint32)
    if jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        words = jax.random.key_data(seed)
        seed = (
            jax.random.bits(seed, (2,), jnp.uint32)
            if seed.shape == () and words.size != 2
            else words
        )
    elif seed.shape == () and jnp.issubdtype(seed.dtype, jnp.integer):
        seed = jax.random.key_data(jax.random.key(seed, impl="threefry2x32"))
    if seed.shape != (2,) or seed.dtype != jnp.uint32:
        raise InputError("seed must be an int or a single JAX key.")
    return seed


def key_for(seed: jax.Array, replicate: int | jax.Array) -> jax.Array:
    """One replicate's key."""
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), replicate)


def rows(key: jax.Array, n: jax.Array, size: int) -> jax.Array:
    """Row numbers, uniform on 0 to n − 1. Each slot may have its own n."""
    limit = jnp.broadcast_to(n.astype(jnp.uint32), size)
    return jax.lax.mulhi(_words(key, size), limit).astype(jnp.int32)


def tally(picks: jax.Array, n: jax.Array) -> jax.Array:
    """How often each row comes up in the first n `picks`."""
    real = (jnp.arange(len(picks), dtype=jnp.int32) < n).astype(jnp.int32)
    slots = jnp.zeros_like(real).at[picks]
    return slots.add(real, mode="promise_in_bounds", wrap_negative_indices=False)


def signs(key: jax.Array, size: int) -> jax.Array:
    """−1 or 1, with equal chance."""
    return 1 - 2 * (_words(key, size) >> 31).astype(jnp.int32)


def exponentials(key: jax.Array, size: int, dtype: Any) -> jax.Array:
    """Standard exponential variates, none of them zero."""
    return -jnp.log(((_words(key, size) >> 9).astype(dtype) + 0.5) / (1 << 23))


def shuffle(key: jax.Array, n: jax.Array, size: int, strata: jax.Array | None) -> jax.Array:
    """A permutation of the first n slots that keeps each within its stratum. `strata` ascend."""
    slot = jnp.arange(size, dtype=jnp.int32)
    # On a CPU, two sorts by one key each are faster than one sort by both.
    order = jax.lax.sort_key_val(jnp.where(slot < n, _words(key, size), ~np.uint32(0)), slot)[1]
    if strata is None:
        return order
    return jax.lax.sort_key_val(jnp.where(slot < n, strata, size)[order], order)[1]


def _words(key: jax.Array, size: int) -> jax.Array:
    return jax.random.bits(key, (size,), jnp.uint32)
