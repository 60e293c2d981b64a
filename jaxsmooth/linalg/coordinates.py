"""Changes of coordinates that turn columns and penalties into a well-conditioned `Design`.

The fit does not depend on the coordinates, so no derivative needs to pass through their choice.
That keeps gradients clear of the repeated eigenvalues in every penalty's null space.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.scipy.linalg import block_diag

from jaxsmooth.arrays import AnyArray, namespace
from jaxsmooth.linalg.dense import Design

# In rounding errors of the largest: an eigenvalue of a penalty up to this size is zero.
NOISE_FLOOR = 4
# So is one below this share. Products leave such traces, and REML would count them in the rank.
NEGLIGIBLE = 1e-13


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
    change, aliased = orthogonalise(jnp.sqrt(weights)[:, None] * columns, len(leading), tolerance)
    return Design(
        columns @ change,
        penalties[:, order][:, :, order],
        aliased,
        to_coef @ change,
        len(leading),
        max(block.width for block in blocks),
    )


class Frame(NamedTuple):
    """Coordinates that put `free` unpenalised columns first, and the penalties in them."""

    rotation: AnyArray
    penalties: AnyArray
    free: AnyArray


def frame(penalties: AnyArray, sizes: AnyArray, eps: float) -> Frame:
    """Separate the null space of positive semi-definite penalties known to a relative `eps`.

    A spline's penalty spans more than float32 can resolve, so known ones are best given as NumPy.
    `sizes` are those of the columns, beside which a penalty's entries may be negligible.
    """
    xp, known = namespace(penalties), _constant(penalties)
    noise = xp.maximum(NOISE_FLOOR * eps, NEGLIGIBLE)
    weight = xp.diagonal(known, axis1=1, axis2=2) / _positive(sizes)[None] ** 2
    real = weight > NEGLIGIBLE * weight.max(1, keepdims=True)
    known = xp.where(real[:, :, None] & real[:, None, :], known, 0)
    penalties = _tidied(penalties, known)
    # Unequal shares keep the eigenvectors of separate penalties apart.
    shares = 1 + xp.arange(len(known), dtype=known.dtype) / xp.pi
    total = xp.tensordot(shares / _positive(xp.abs(known).max((1, 2))), known, 1)
    touched = xp.diag(total) > 0
    scale = 1 / xp.sqrt(_positive(xp.diag(total)))
    # Negative marks put the columns that no penalty touches first, unmixed and in their own order.
    marks = xp.where(touched, 0, xp.linspace(-2, -1, len(total), dtype=known.dtype))
    values, vectors = xp.linalg.eigh(total * xp.outer(scale, scale) + xp.diag(marks))
    free = values <= noise * xp.maximum(values[-1], 0)
    rotation = scale[:, None] * xp.where(touched[:, None] == (values > -0.5)[None, :], vectors, 0)

    rotated = rotation.T[None] @ penalties @ rotation[None]
    diagonal = xp.diagonal(_constant(rotated), axis1=1, axis2=2)
    used = ~free[None, :] & (diagonal > noise * diagonal.max(1, keepdims=True))
    kept = used[:, :, None] & used[:, None, :]
    if len(penalties) == 1:
        kept &= xp.eye(len(total), dtype=bool)[None]
    return Frame(rotation, _tidied(rotated, xp.where(kept, rotated, 0)), free.sum(dtype=xp.int32))


def from_matrices(X: jax.Array, frame: Frame, weights: jax.Array) -> Design:
    """A design for any columns."""
    rotation, penalties, free = frame
    R = jnp.linalg.qr(stop_gradient(jnp.sqrt(weights)[:, None] * X), mode="r") @ rotation
    scale = 1 / _positive(jnp.abs(R).max(0))
    change, aliased = orthogonalise(R * scale[None], free, float(jnp.finfo(X.dtype).eps) ** (2 / 3))
    change = scale[:, None] * change
    # Tangents of a penalty may leave its range, so they must follow the change too.
    tidy = _tidied(
        change.T[None] @ penalties @ change[None],
        penalties * scale[None, :, None] * scale[None, None, :],
    )
    width = X.shape[1] if len(penalties) == 1 else 0
    return Design(X @ (rotation @ change), tidy, aliased, rotation @ change, 0, width)


def orthogonalise(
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


def _tidied(computed: AnyArray, tidy: AnyArray) -> AnyArray:
    """The value of `tidy`, with its exact zeros, and the derivatives of `computed`."""
    return _constant(tidy) + (computed - _constant(computed))


def _constant(values: AnyArray) -> AnyArray:
    return stop_gradient(values) if isinstance(values, jax.Array) else values


def _positive(scale: AnyArray) -> AnyArray:
    return namespace(scale).where(scale > 0, scale, 1)
