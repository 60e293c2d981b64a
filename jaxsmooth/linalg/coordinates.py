"""Changes of coordinates that turn columns and penalties into a well-conditioned `Design`.

The fit does not depend on the coordinates, so no derivative needs to pass through their choice.
That keeps gradients clear of the repeated eigenvalues in every penalty's null space.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.scipy.linalg import block_diag

from jaxsmooth.arrays import AnyArray, namespace
from jaxsmooth.linalg.dense import Design


def diagonalise(root: jax.Array, null_space: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A rotation, null space first, and the diagonal form that it gives the penalty root' root."""
    size, nullity = null_space.shape
    _, singular, directions = jnp.linalg.svd(stop_gradient(root), full_matrices=False)
    rotation = jnp.concatenate([null_space, directions[: size - nullity][::-1].T], axis=1)
    diagonal = jnp.pad(singular[: size - nullity][::-1] ** 2, (nullity, 0))
    rotated = root @ rotation
    return rotation, _tidied(rotated.T @ rotated, jnp.diag(diagonal))


def complement(constraints: AnyArray) -> AnyArray:
    """Orthonormal vectors orthogonal to each column: the trailing columns of Householder's Q.

    R absorbs constraints this way, so coefficients match. JAX's derivative of Q would rotate them.
    """
    xp = namespace(constraints)
    Q = xp.eye(len(constraints), dtype=constraints.dtype)
    for column in constraints.T:
        v = column @ Q
        v = v + xp.where(v[0] < 0, -1, 1) * xp.sqrt(v @ v) * (xp.arange(len(v)) == 0)
        Q = (Q - xp.outer(Q @ v, 2 * v / (v @ v)))[:, 1:]
    return Q


def from_blocks(blocks: Sequence[Design], weights: jax.Array) -> Design:
    """Set designs side by side, each keeping its own penalties."""
    sizes = [block.columns.shape[1] for block in blocks]
    starts = [sum(sizes[:j]) for j in range(len(blocks))]
    leading = [
        start + i for start, block in zip(starts, blocks, strict=True) for i in range(block.free)
    ]
    order = jnp.array(leading + sorted(set(range(sum(sizes))) - set(leading)))
    penalties = jnp.concatenate(
        [
            jnp.pad(block.penalties, [(0, 0)] + 2 * [(start, sum(sizes) - start - size)])
            for block, start, size in zip(blocks, starts, sizes, strict=True)
        ]
    )
    columns = jnp.concatenate([block.columns for block in blocks], axis=1)[:, order]
    to_coef = block_diag(*[block.to_coef for block in blocks])[:, order]
    tolerance = float(jnp.finfo(columns.dtype).eps) ** 0.5
    change, aliased = _orthogonalise(jnp.sqrt(weights)[:, None] * columns, len(leading), tolerance)
    return Design(
        columns @ change,
        penalties[:, order][:, :, order],
        aliased,
        to_coef @ change,
        len(leading),
        max(block.width for block in blocks),
    )


def from_matrices(X: jax.Array, penalties: jax.Array, weights: jax.Array) -> Design:
    """A design for any columns and any positive semi-definite penalties."""
    eps = float(jnp.finfo(X.dtype).eps)
    R = jnp.linalg.qr(stop_gradient(jnp.sqrt(weights)[:, None] * X), mode="r")
    known = stop_gradient(penalties)
    # Unequal shares keep the eigenvectors of separate penalties apart.
    shares = 1 + jnp.arange(len(known), dtype=X.dtype) / jnp.pi
    total = jnp.tensordot(shares / _positive(jnp.abs(known).max((1, 2))), known, 1)
    touched = jnp.diag(total) > 0
    scale = 1 / _positive(jnp.where(touched, jnp.sqrt(jnp.diag(total)), jnp.abs(R).max(0)))
    # Negative marks put the columns that no penalty touches first, unmixed and in their own order.
    marks = jnp.where(touched, 0, jnp.linspace(-2, -1, len(total), dtype=X.dtype))
    values, vectors = jnp.linalg.eigh(total * jnp.outer(scale, scale) + jnp.diag(marks))
    free = values <= eps**0.8 * jnp.maximum(values[-1], 0)
    rotation = scale[:, None] * jnp.where(touched[:, None] == (values > -0.5)[None, :], vectors, 0)

    rotated = rotation.T[None] @ penalties @ rotation[None]
    diagonal = jnp.diagonal(stop_gradient(rotated), axis1=1, axis2=2)
    used = ~free[None, :] & (diagonal > eps**0.8 * diagonal.max(1, keepdims=True))
    kept = used[:, :, None] & used[:, None, :]
    if len(penalties) == 1:
        kept &= jnp.eye(len(total), dtype=bool)[None]
    change, aliased = _orthogonalise(R @ rotation, free.sum(), eps ** (2 / 3))
    # Tangents of a penalty may leave its range, so they must follow the change too.
    tidy = _tidied(change.T[None] @ rotated @ change[None], jnp.where(kept, rotated, 0))
    return Design(
        X @ (rotation @ change),
        tidy,
        aliased,
        rotation @ change,
        0,
        len(total) if len(penalties) == 1 else 0,
    )


def _orthogonalise(
    columns: jax.Array, free: int | jax.Array, tolerance: float
) -> tuple[jax.Array, jax.Array]:
    """Make the first `free` columns orthonormal, and all others orthogonal to them.

    A column with less than `tolerance` of its length left is aliased, and becomes zero.
    """
    columns = stop_gradient(columns)
    lengths = jnp.linalg.norm(columns, axis=0)
    index = jnp.arange(len(lengths))

    def sweep(j: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        column = state[0][:, j]
        length = jnp.linalg.norm(column)
        factor = jnp.where(length > tolerance * lengths[j], 1 / length, 0)
        take = jnp.where(index > j, (factor * column) @ state[0], 0)

        def update(a: jax.Array) -> jax.Array:
            unit = factor * a[:, j]
            return (a - jnp.outer(unit, take)).at[:, j].set(unit)

        return update(state[0]), update(state[1])

    _, change = jax.lax.fori_loop(
        0, free, sweep, (columns, jnp.eye(len(index), dtype=columns.dtype))
    )
    return change, (jnp.diag(change) == 0).astype(change.dtype)


def _tidied(computed: jax.Array, tidy: jax.Array) -> jax.Array:
    """The value of `tidy`, with its exact zeros, and the derivatives of `computed`."""
    return stop_gradient(tidy) + (computed - stop_gradient(computed))


def _positive(scale: jax.Array) -> jax.Array:
    return jnp.where(scale > 0, scale, 1)
