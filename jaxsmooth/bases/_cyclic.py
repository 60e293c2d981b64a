"""Periodic cubic splines, parameterised by their values at the knots."""

import jax.numpy as jnp

from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.bases.spline import Basis, Spline, mgcv_scale, roughness_root, taylor_form


def build(x: Covariate, k: int) -> Basis:
    """k knots at quantiles, the last being the first again, with the penalty ∫ f″²."""
    knots = x.quantiles(jnp.linspace(0, 1, k, dtype=x.unit.dtype))
    here = jnp.eye(k - 1, dtype=knots.dtype)
    before, after = jnp.roll(here, 1, axis=0), jnp.roll(here, -1, axis=0)
    right = jnp.diff(knots)[:, None]
    left = jnp.roll(right, 1, axis=0)
    # A continuous slope ties each knot's curvature to that of its neighbours around the circle.
    bands = left * before / 6 + (left + right) * here / 3 + right * after / 6
    curvature = jnp.linalg.solve(bands, (after - here) / right - (here - before) / left)
    values, curvature = (
        jnp.concatenate([here, here[:1]]),
        jnp.concatenate([curvature, curvature[:1]]),
    )
    functions = Spline(x.axis, knots, taylor_form(knots, values, curvature), "periodic")
    root = roughness_root(knots, curvature)
    return Basis(
        functions,
        root * mgcv_scale(root, functions.at, x.unit),
        jnp.ones((k - 1, 1), knots.dtype),
        k,
    )
