"""X'WX, X'Wr and r'Wr, and each x'Mx, as one large product when many weights or M share X."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.lax import dynamic_slice_in_dim

from jaxsmooth.arrays import precise
from jaxsmooth.linalg.hardware import sizes
from jaxsmooth.linalg.loops import map_rows, sum_rows

# Forming the row products costs about as much as this many plain Gram matrices.
FEWEST_TO_SHARE = 8

Sums = tuple[jax.Array, jax.Array, jax.Array]


@precise
def _plain(X: jax.Array, r: jax.Array, weights: jax.Array) -> Sums:
    def part(start: int | jax.Array, rows: int) -> jax.Array:
        block, w = (dynamic_slice_in_dim(a, start, rows) for a in (X, weights))
        # The barrier keeps the transpose out of the product, which then runs faster on a CPU.
        return jax.lax.optimization_barrier(block.T * w[None]) @ block

    weighted = weights * r
    return sum_rows(part, len(X), sizes().block_rows), weighted @ X, weighted @ r


@precise
def _shared(X: jax.Array, r: jax.Array, weights: jax.Array) -> Sums:
    """All sums as W @ Z, where Z holds the upper triangle of each row's outer product."""
    p = X.shape[1]
    left, right = np.triu_indices(p + 1)
    position = np.empty((p + 1, p + 1), np.int32)
    position[left, right] = position[right, left] = np.arange(left.size)

    def part(start: int | jax.Array, rows: int) -> jax.Array:
        block = jnp.column_stack([dynamic_slice_in_dim(a, start, rows) for a in (X, r)])
        return _products(block) @ dynamic_slice_in_dim(weights, start, rows, 1).T

    packed = sum_rows(part, len(X), _block_rows(left.size)).T
    return packed[:, position[:p, :p]], packed[:, position[p, :p]], packed[:, -1]


def _products(block: jax.Array) -> jax.Array:
    """Z', for some rows."""
    left, right = np.triu_indices(block.shape[1])
    return block.T[left] * block.T[right]


def _block_rows(products: int) -> int:
    return max(sizes().block_elements // products, 32)


_batchable = custom_vmap(_plain)


@_batchable.def_vmap
def _sums_vmap(size: int, batched: list[bool], *args: jax.Array) -> tuple[Sums, tuple[bool, ...]]:
    X, r, weights = batched
    if weights and not X and size >= FEWEST_TO_SHARE:
        if not r:
            return _shared(*args), (True, True, True)
        weighted = args[2] * args[1]
        G = _shared(args[0], args[1][0], args[2])[0]
        score = precise(jnp.matmul)(weighted, args[0])
        return (G, score, jnp.sum(weighted * args[1], 1)), (True, True, True)
    axes = [0 if axis else None for axis in batched]
    out = jax.vmap(_plain, axes, (0 if X or weights else None, 0, 0))(*args)
    return out, (X or weights, True, True)


@jax.custom_jvp
def sums(X: jax.Array, r: jax.Array, weights: jax.Array) -> Sums:
    """X'WX, X'Wr and r'Wr, for X of shape (n, p)."""
    return _batchable(X, r, weights)


# `custom_vmap` has no reverse mode, so derivatives go through the plain products.
sums.defjvps(
    lambda dX, _, X, r, w: jax.jvp(lambda X: _plain(X, r, w), (X,), (dX,))[1],
    lambda dr, _, X, r, w: jax.jvp(lambda r: _plain(X, r, w), (r,), (dr,))[1],
    lambda dw, _, X, r, w: _plain(X, r, dw),
)


@precise
def _plain_quadratic(X: jax.Array, matrix: jax.Array) -> jax.Array:
    return map_rows(lambda X: jnp.sum(X @ matrix * X, axis=1), X)


_batchable_quadratic = custom_vmap(_plain_quadratic)


@_batchable_quadratic.def_vmap
@precise
def _quadratic_vmap(size: int, batched: list[bool], *args: jax.Array) -> tuple[jax.Array, bool]:
    if batched[0] or size < FEWEST_TO_SHARE:
        return jax.vmap(_plain_quadratic, [0 if axis else None for axis in batched])(*args), True
    X, matrices = args
    left, right = np.triu_indices(X.shape[1])
    packed = (matrices + jnp.tril(matrices, -1).mT)[:, left, right].T
    return map_rows(lambda X: _products(X).T @ packed, X, _block_rows(left.size)).T, True


@jax.custom_jvp
def quadratic(X: jax.Array, matrix: jax.Array) -> jax.Array:
    """x' matrix x for each row of X."""
    return _batchable_quadratic(X, matrix)


quadratic.defjvps(
    lambda dX, _, X, M: jax.jvp(lambda X: _plain_quadratic(X, M), (X,), (dX,))[1],
    lambda dM, _, X, M: _plain_quadratic(X, dM),
)
