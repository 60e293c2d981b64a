"""Thin plate regression splines of one variable (Wood, 2003).

The full spline is a + bu + Σ δᵢ |u − uᵢ|³ / 12 over the distinct values uᵢ, with δ orthogonal to
straight lines. The basis keeps the δ that the k dominant eigenvectors of E = |uᵢ − uⱼ|³ / 12 span.
Multiplying by E is integrating four times, so E is never formed.
"""

import jax
import jax.numpy as jnp

from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.bases.spline import Basis, Spline, mgcv_scale, roughness_root
from jaxsmooth.linalg.coordinates import complement
from jaxsmooth.linalg.loops import map_rows, tight_scan

MAX_KNOTS = 2000
# Eigenvalues fall as j⁻⁴, so with a block of 2k + 4 each pass gains a factor of 16 or more.
PASSES = 4
# By the dtype's size: beside a gap this many times the extent of the bulk, the bulk's eigenvalues
# would drown in rounding. The eigenvectors are found with such a gap narrowed.
WIDEST_GAP = {4: 0.3, 8: 10.0}


def build(x: Covariate, k: int) -> Basis:
    """The best rank-k approximation of the smoothing spline, with the penalty ∫ f″²."""
    dtype = x.unit.dtype
    size = max(min(len(x.distinct), MAX_KNOTS), 2 * k + 4)
    count = jnp.clip(x.count, k, size)
    index, last = jnp.arange(size, dtype=dtype), count.astype(dtype) - 1
    real = (index <= last).astype(dtype)
    knots = x.quantiles(jnp.minimum(index / last, 1)) + jnp.maximum(index - last, 0) / size
    gaps = jnp.diff(knots)

    # The curvature must vanish from the last knot on; rounding alone would leave a trace.
    curvature = _curvature(gaps * real[1:], real, k) * (index < last).astype(dtype)[:, None]
    lines = (
        jnp.zeros((size, 4, 2), dtype).at[:, 0, 0].set(1).at[:, 0, 1].set(knots).at[:, 1, 1].set(1)
    )
    taylor = jnp.concatenate([lines, _from_curvature(gaps, curvature)], axis=2)
    root = jnp.pad(jnp.linalg.qr(roughness_root(knots, curvature), mode="r"), ((0, 0), (2, 0)))
    columns = _mgcv_columns(x, Spline(x.axis, knots, taylor))
    root = root * mgcv_scale(root @ columns, Spline(x.axis, knots, taylor @ columns).at, x.unit)

    # Make the columns orthonormal over the knots, by a change that keeps the line first.
    R = jnp.linalg.qr(taylor[:, 0] * real[:, None] / jnp.sqrt(last + 1), mode="r")
    R = jnp.sign(jnp.diag(R))[:, None] * R
    change = jax.scipy.linalg.solve_triangular(R, jnp.eye(k, dtype=dtype))
    functions = Spline(x.axis, knots, taylor @ change)
    return Basis(functions, root @ change, jnp.eye(k, 2, dtype=dtype), count, R @ columns)


def _curvature(gaps: jax.Array, real: jax.Array, k: int) -> jax.Array:
    """The second derivative at each knot of the k − 2 penalised functions."""
    typical = jax.lax.top_k(gaps, k // 2 + 1)[0][-1]
    gaps = jnp.minimum(gaps, WIDEST_GAP[gaps.dtype.itemsize] * real.sum() * typical)
    u = jnp.pad(jnp.cumsum(gaps), (1, 0))
    vectors = _dominant(u, real, k)
    constraints = vectors.T @ jnp.stack([real, u], axis=1)
    # Any basis of the constraints' null space would do. This one leads to mgcv's scale for λ.
    return _integrate(gaps, vectors @ complement(constraints[::-1])[::-1, ::-1])[2]


def _dominant(u: jax.Array, real: jax.Array, k: int) -> jax.Array:
    """The k eigenvectors of E that are largest in magnitude, by falling eigenvalue."""
    powers = jnp.stack([(u - u[-1]) ** d / c for d, c in enumerate([2, 2, 4, 12])], axis=1)

    def iterate(i: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        vectors = real[:, None] * jnp.linalg.qr(state[1]).Q
        # |d|³/12 = d₊³/6 − d³/12, and the d³ terms sum to the last piece continued backwards.
        value, _, _, end = _integrate(jnp.diff(u), vectors)
        return vectors, real[:, None] * (value - powers @ end)

    index = jnp.arange(len(u), dtype=u.dtype)
    waves = real[:, None] * jnp.cos(
        jnp.pi / real.sum() * jnp.outer(index + 0.5, index[: 2 * k + 4])
    )
    vectors, image = jax.lax.fori_loop(0, PASSES + 1, iterate, (waves, waves))
    values, rotation = jnp.linalg.eigh(vectors.T @ image)
    return vectors @ rotation[:, jnp.sort(jnp.argsort(-jnp.abs(values))[:k], descending=True)]


def _integrate(gaps: jax.Array, jumps: jax.Array) -> tuple[jax.Array, ...]:
    """Σ δᵢ (u − uᵢ)₊³ / 6 for each column δ of `jumps`.

    Returns its value, slope and curvature at each knot, and its four derivatives at the last.
    """

    def step(
        f: tuple[jax.Array, ...], row: tuple[jax.Array, jax.Array]
    ) -> tuple[tuple[jax.Array, ...], tuple[jax.Array, ...]]:
        h, jump = row
        value = f[0] + h * (f[1] + h * (f[2] / 2 + h * f[3] / 6))
        f = value, f[1] + h * (f[2] + h * f[3] / 2), f[2] + h * f[3], f[3] + jump
        return f, f[:3]

    end, path = tight_scan(step, (jnp.zeros_like(jumps[0]),) * 4, (jnp.pad(gaps, (1, 0)), jumps))
    return *path, jnp.stack(end)


def _from_curvature(gaps: jax.Array, curvature: jax.Array) -> jax.Array:
    """The Taylor form of the splines with this second derivative that start flat at zero."""
    h, left, right = gaps[:, None], curvature[:-1], curvature[1:]
    slope = jnp.pad(jnp.cumsum(h * (left + right) / 2, 0), ((1, 0), (0, 0)))
    value = jnp.pad(jnp.cumsum(h * (slope[:-1] + h * (2 * left + right) / 6), 0), ((1, 0), (0, 0)))
    third = jnp.pad((right - left) / h, ((0, 1), (0, 0)))
    return jnp.stack([value, slope, curvature / 2, third / 6], axis=1)


def _mgcv_columns(x: Covariate, functions: Spline) -> jax.Array:
    """The combinations that are mgcv's columns: Eδ, 1 and centred x, each of unit mean square."""
    value, slope = functions.taylor[-1, :2].at[:, :2].set(0) / 2
    offset = (value - functions.breaks[-1] * slope).at[1].set(x.shares @ x.unit)
    columns = jnp.eye(len(slope), dtype=slope.dtype).at[:2].add(-jnp.stack([offset, slope]))
    design = functions.combine(columns).at
    size = jnp.sqrt(x.shares @ map_rows(lambda u: design(u) ** 2, x.unit))
    return jnp.roll(columns / size[None], -2, axis=1)
