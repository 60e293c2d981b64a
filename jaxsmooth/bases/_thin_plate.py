"""Thin plate regression splines of one variable (Wood, 2003).

The full spline is a + bu + Σ δᵢ |u − uᵢ|³ / 12 over the distinct values uᵢ, with δ orthogonal to
straight lines. The basis keeps the δ that the k dominant eigenvectors of E = |uᵢ − uⱼ|³ / 12 span.
Multiplying by E is integrating four times, so E is never formed.
"""

import jax
import jax.numpy as jnp

from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.bases.spline import Basis, Spline, mgcv_scale, roughness_root

MAX_KNOTS = 2000
# Eigenvalues fall as j⁻⁴, so with a block of 2k + 4 each pass gains a factor of 16 or more.
PASSES = 4
# Beside a gap this many times the extent of the bulk, the bulk's eigenvalues drown in rounding.
WIDEST_GAP = {4: 0.3, 8: 10.0}


def build(x: Covariate, k: int) -> Basis:
    """The best rank-k approximation of the smoothing spline, with the penalty ∫ f″²."""
    dtype = x.unit.dtype
    block = 2 * k + 4
    size = max(min(len(x.distinct), MAX_KNOTS), block)
    count = jnp.clip(x.count, k, size)
    index = jnp.arange(size, dtype=dtype)
    last = count.astype(dtype) - 1
    real = (index <= last).astype(dtype)[:, None]
    knots = x.quantiles(jnp.minimum(index / last, 1)) + jnp.maximum(index - last, 0) / size

    gaps = jnp.diff(knots) * real[1:, 0]
    gaps = jnp.minimum(
        gaps, WIDEST_GAP[dtype.itemsize] * last * jax.lax.top_k(gaps, k // 2 + 1)[0][-1]
    )
    start = jnp.cos(jnp.pi * jnp.outer(index + 0.5, index[:block]) / (last + 1))
    vectors = _dominant(gaps, real, start, k)
    constraints = vectors.T @ jnp.stack([jnp.ones_like(index), _positions(gaps)], axis=1)
    jumps = vectors @ jnp.linalg.qr(constraints[::-1], mode="complete").Q[::-1, :1:-1]

    # The curvature must vanish from the last knot on; rounding alone would leave a trace.
    curvature = _integrate(gaps, jumps)[:, 2] * 2 * (index < last).astype(dtype)[:, None]
    wiggly = _from_curvature(jnp.diff(knots), curvature)
    zero, one = jnp.zeros_like(index), jnp.ones_like(index)
    lines = jnp.stack(
        [jnp.stack([one, zero, zero, zero], 1), jnp.stack([knots, one, zero, zero], 1)], 2
    )
    taylor = jnp.concatenate([lines, wiggly], axis=2)
    root = jnp.pad(jnp.linalg.qr(roughness_root(knots, curvature), mode="r"), ((0, 0), (2, 0)))
    root = root * _mgcv_scale(x, Spline(x.axis, knots, taylor), root)

    # Columns orthonormal over the knots; a triangular change keeps the constant and the line first.
    R = jnp.linalg.qr(taylor[:, 0] * real / jnp.sqrt(last + 1), mode="r")
    change = jax.scipy.linalg.solve_triangular(R, jnp.diag(jnp.sign(jnp.diag(R))))
    return Basis(
        Spline(x.axis, knots, taylor @ change), root @ change, jnp.eye(k, 2, dtype=dtype), count
    )


def _mgcv_scale(x: Covariate, functions: Spline, root: jax.Array) -> jax.Array:
    """mgcv scales the penalty in its own columns: 1, centred x and Eδ, each of unit mean square."""
    share = ((jnp.arange(len(x.unit)) < x.rows) / x.rows).astype(x.unit.dtype)
    end = functions.taylor[-1].at[:, :2].set(0)
    design = (
        functions.at(x.unit) - (end[0][None] + jnp.outer(x.unit - functions.breaks[-1], end[1])) / 2
    )
    design = design.at[:, 1].add(-share @ x.unit)
    size = jnp.sqrt(share @ design**2)[None]
    return mgcv_scale(root / size, design / size)


def _dominant(gaps: jax.Array, real: jax.Array, start: jax.Array, k: int) -> jax.Array:
    """The k eigenvectors of E that are largest in magnitude, by falling eigenvalue."""

    def multiply(vectors: jax.Array) -> jax.Array:
        # |d|³/12 = d₊³/6 − d³/12, and the sum of the d³ terms is the last piece continued backwards.
        taylor = _integrate(gaps, vectors * real)
        u = _positions(gaps)
        return real * (taylor[:, 0] - jnp.vander(u - u[-1], 4, increasing=True) @ taylor[-1] / 2)

    def iterate(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        vectors = jnp.linalg.qr(state[1]).Q
        return vectors, multiply(vectors)

    vectors, image = jax.lax.fori_loop(0, PASSES + 1, iterate, (start, start * real))
    values, rotation = jnp.linalg.eigh(vectors.T @ image)
    kept = jnp.sort(jnp.argsort(-jnp.abs(values))[:k], descending=True)
    return real * (vectors @ rotation[:, kept])


def _positions(gaps: jax.Array) -> jax.Array:
    return jnp.pad(jnp.cumsum(gaps), (1, 0))


def _integrate(gaps: jax.Array, jumps: jax.Array) -> jax.Array:
    """The Taylor form of Σ δᵢ (u − uᵢ)₊³ / 6, for each column δ of `jumps`."""
    third = _running(jumps)
    return _from_curvature(gaps, _accumulate(gaps[:, None] * third[:-1]), third)


def _from_curvature(
    gaps: jax.Array, curvature: jax.Array, third: jax.Array | None = None
) -> jax.Array:
    """The Taylor form of the splines with this second derivative that start flat at zero."""
    h, left, right = gaps[:, None], curvature[:-1], curvature[1:]
    if third is None:
        third = jnp.pad((right - left) / h, ((0, 1), (0, 0)))
    slope = _accumulate(h * (left + right) / 2)
    value = _accumulate(h * (slope[:-1] + h * (2 * left + right) / 6))
    return jnp.stack([value, slope, curvature / 2, third / 6], axis=1)


def _accumulate(increments: jax.Array) -> jax.Array:
    return jnp.pad(_running(increments), ((1, 0), (0, 0)))


def _running(rows: jax.Array) -> jax.Array:
    return jnp.cumsum(rows, axis=0)
