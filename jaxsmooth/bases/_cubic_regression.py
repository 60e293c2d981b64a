"""Natural cubic splines, parameterised by their values at the knots."""

import jax
import jax.numpy as jnp

from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.bases.spline import Basis, Spline, line, mgcv_scale, roughness_root, taylor_form


def build(x: Covariate, k: int) -> Basis:
    """Knots at k quantiles of the distinct x, with the penalty ∫ f″²."""
    knots = x.quantiles(jnp.linspace(0, 1, k, dtype=x.unit.dtype))
    taylor, root = cardinal(knots)
    functions = Spline(x.axis, knots, taylor)
    return Basis(functions, root * mgcv_scale(root, functions.at, x.unit), line(knots), k)


def cardinal(knots: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The Taylor form and the penalty root of the natural splines that are 1 at one knot only."""
    values = jnp.eye(len(knots), dtype=knots.dtype)
    h = jnp.diff(knots)
    # A continuous slope ties each inner knot's curvature to that of its neighbours.
    bands = jnp.diag((h[:-1] + h[1:]) / 3) + jnp.diag(h[1:-1] / 6, 1) + jnp.diag(h[1:-1] / 6, -1)
    bends = jnp.diff(jnp.diff(values, axis=0) / h[:, None], axis=0)
    curvature = jnp.pad(
        jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(bands), True), bends), ((1, 1), (0, 0))
    )
    return taylor_form(knots, values, curvature), roughness_root(knots, curvature)
