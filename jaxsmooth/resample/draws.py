"""Random rows, signs and folds. Padding, chunks and precision do not affect a draw.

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
    """Row numbers, uniform on 0 to n − 1."""
    return jax.lax.mulhi(_words(key, size), n.astype(jnp.uint32)).astype(jnp.int32)


def counts(key: jax.Array, n: jax.Array, size: int) -> jax.Array:
    """How often each row comes up in n draws with replacement."""
    real = (jnp.arange(size) < n).astype(jnp.int32)
    return (
        jnp.zeros_like(real)
        .at[rows(key, n, size)]
        .add(real, mode="promise_in_bounds", wrap_negative_indices=False)
    )


def signs(key: jax.Array, size: int) -> jax.Array:
    """−1 or 1, with equal chance."""
    return 1 - 2 * (_words(key, size) >> 31).astype(jnp.int32)


def folds(key: jax.Array, n: jax.Array, size: int, count: int) -> jax.Array:
    """A fold for each row, with sizes that differ by one at most. Other slots get −1."""
    slot = jnp.arange(size, dtype=jnp.int32)
    order = jnp.argsort(jnp.where(slot < n, _words(key, size) >> 1, jnp.uint32(1 << 31)))
    return jnp.where(slot < n, order % count, -1).astype(jnp.int32)


def _words(key: jax.Array, size: int) -> jax.Array:
    """Random 32-bit words. `jax.random.bits` makes two at a time as well, but returns only one."""
    return jax.random.key_data(jax.random.split(key, -(-size // 2))).ravel()[:size]
