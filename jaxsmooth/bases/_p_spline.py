"""Cubic B-splines on evenly spaced knots, with a difference penalty (Eilers and Marx)."""

import jax.numpy as jnp
import numpy as np

from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.bases.spline import Basis, Spline, line, mgcv_scale, taylor_form
from jaxsmooth.status import warn

# The knots overhang each end of the data by this share of its range, as in mgcv.
OVERHANG = 0.001


def build(x: Covariate, k: int) -> Basis:
    """k B-splines, penalised by the squared second differences of their coefficients."""
    dtype = x.unit.dtype
    knots = jnp.asarray(_knots(k), dtype)
    identity = jnp.eye(k, dtype=dtype)
    differences = jnp.diff(identity, 2, axis=0)
    values = identity[1:-1] + differences / 6
    taylor = taylor_form(knots, values, differences / (knots[1] - knots[0]) ** 2)
    functions = Spline(x.axis, knots, taylor)
    # Every row of a B-spline design sums to 1, so the knots stand in for the data.
    root = differences * mgcv_scale(differences, functions.at, knots)
    return Basis(functions, root, line(jnp.linspace(0, 1, k, dtype=dtype)), k - 2)


def review(label: str, x: Covariate, k: int) -> None:
    """Warn when most of the evenly spaced knots are wasted on stretches without data."""
    used = np.count_nonzero(np.diff(np.searchsorted(x.distinct, _knots(k))))
    if 2 * used < k - 3:
        warn(
            f"{label} has data in only {used} of the {k - 3} intervals between its evenly spaced "
            "knots, so the fit may be too stiff there. The 'cr' basis puts knots where data are."
        )


def _knots(k: int) -> np.ndarray:
    return np.linspace(-OVERHANG, 1 + OVERHANG, k - 2)
