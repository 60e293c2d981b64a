"""The design of a sum of smooths, from their bases."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag

from jaxsmooth.arrays import pad
from jaxsmooth.bases import Basis
from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.linalg import coordinates
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.loops import map_rows
from jaxsmooth.linalg.mixed import Mixed


def design(
    bases: Sequence[Basis], xs: Sequence[Covariate], weights: jax.Array, select: bool
) -> Design:
    """Only the first smooth keeps its constant. `select` penalises each straight line too."""
    blocks = [
        _block(b, x, int(j > 0), select) for j, (b, x) in enumerate(zip(bases, xs, strict=True))
    ]
    return blocks[0] if len(blocks) == 1 else coordinates.from_blocks(blocks, weights)


def mixed(design: Design, bases: Sequence[Basis], xs: Sequence[Covariate]) -> Mixed:
    """The fixed effects are mgcv's: the mean of the fit, then each centred smooth's line."""
    means, lines = zip(*map(_effects, bases, xs), strict=True)
    effects = jnp.vstack([jnp.concatenate(means), block_diag(*lines)]) @ design.to_coef
    return Mixed.of(design, pad(effects, effects.shape[1]))


def _block(basis: Basis, x: Covariate, skip: int, select: bool) -> Design:
    rotation, penalty = coordinates.diagonalise(basis.root, basis.null_space)
    (size, free), penalties = basis.null_space.shape, penalty[None]
    width = size - free
    if select and free > 1:
        # Leave the whole of the line to its own column, so that its penalty is diagonal.
        along, own = _effects(basis, x)[1][0] @ rotation, jnp.eye(size, dtype=penalty.dtype)[1]
        rotation -= jnp.outer(rotation[:, 1], along - own) / along[1]
        penalties, free = jnp.stack([penalty, jnp.diag(own)]), 1
    rotation, penalties = rotation[:, skip:], penalties[:, skip:, skip:]
    columns = map_rows(basis.curve(rotation).at, x.unit)
    return Design(columns, penalties, jnp.zeros_like(rotation[0]), rotation, free - skip, width)


def _effects(basis: Basis, x: Covariate) -> tuple[jax.Array, jax.Array]:
    """From a smooth's coefficients: its mean, and its centred part's length along any line."""
    mean = x.shares @ map_rows(basis.functions.at, x.unit)
    centred = jnp.eye(len(mean), dtype=mean.dtype) - jnp.outer(basis.null_space[:, 0], mean)
    if basis.to_mgcv is not None:
        centred = jnp.linalg.solve(basis.to_mgcv, centred)
    lines = centred @ basis.null_space[:, 1:]
    return mean, (lines / jnp.linalg.norm(lines, axis=0, keepdims=True)).T @ centred
