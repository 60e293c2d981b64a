"""X'WX, as one large product when many weight vectors share X."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap

from jaxsmooth.arrays import precise

# Row products are formed a block at a time, to stay in cache whatever n is.
BLOCK_ELEMENTS = 1 << 18
# Forming the row products costs about as much as this many plain Gram matrices.
FEWEST_TO_SHARE = 8


@precise
def _plain(X: jax.Array, weights: jax.Array) -> jax.Array:
    return X.T @ (weights[:, None] * X)


@precise
def _shared(X: jax.Array, weights: jax.Array) -> jax.Array:
    """All Gram matrices as W @ Z, where Z holds the upper triangle of each row's outer product."""
    n, p = X.shape
    left, right = np.triu_indices(p)
    position = np.empty((p, p), np.int32)
    position[left, right] = position[right, left] = np.arange(left.size)

    def product(start: int | jax.Array, rows: int) -> jax.Array:
        block = jax.lax.dynamic_slice_in_dim(X, start, rows).T
        return (
            jax.lax.dynamic_slice_in_dim(weights, start, rows, 1) @ (block[left] * block[right]).T
        )

    rows = min(n, max(BLOCK_ELEMENTS // left.size, 32))
    blocks, first = divmod(n - 1, rows)
    packed = product(0, first + 1)
    if blocks:
        packed = jax.lax.fori_loop(
            0, blocks, lambda i, total: total + product(first + 1 + i * rows, rows), packed
        )
    return packed[:, position]


_batchable = custom_vmap(_plain)


@_batchable.def_vmap
def _gram_vmap(
    size: int, batched: list[bool], X: jax.Array, weights: jax.Array
) -> tuple[jax.Array, bool]:
    if not batched[0] and size >= FEWEST_TO_SHARE:
        return _shared(X, weights), True
    return jax.vmap(_plain, [0 if axis else None for axis in batched])(X, weights), True


@jax.custom_jvp
def gram(X: jax.Array, weights: jax.Array) -> jax.Array:
    """X' diag(weights) X for X of shape (n, p)."""
    return _batchable(X, weights)


# `custom_vmap` has no reverse mode, so derivatives go through the plain product.
gram.defjvps(
    lambda dX, _, X, weights: jax.jvp(lambda X: _plain(X, weights), (X,), (dX,))[1],
    lambda dw, _, X, weights: _plain(X, dw),
)
