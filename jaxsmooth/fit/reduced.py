"""The solver, for a problem whose unpenalised columns have been eliminated.

What compiles depends on the sizes of the smooths, and not on n or on the other terms.
"""

import functools

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import precise
from jaxsmooth.fit import solver
from jaxsmooth.fit.criteria import GCV, REML, LeaveOneOut
from jaxsmooth.linalg.dense import Design

METHODS = ("GCV", "REML", "LOOCV")


@functools.partial(jax.jit, static_argnames=("method", "width"))
@precise
def solve(
    rows: jax.Array,
    diagonals: jax.Array,
    n: jax.Array,
    lam: jax.Array | None,
    room: jax.Array | None,
    method: str,
    width: int,
) -> tuple[solver.Solution, jax.Array]:
    """Fit the last column of `rows` by the others. Also returns the inverse Cholesky factor.

    Each diagonal penalty touches `width` columns at most, and `n` is the number of observations
    less the eliminated columns. Only LOOCV needs the rows one by one, with their `room`; for the
    other methods a triangular factor serves.
    """
    X, y = rows[:, :-1], rows[:, -1]
    weights, identity = jnp.ones_like(y), jnp.eye(X.shape[1], dtype=y.dtype)
    design = Design(X, jax.vmap(jnp.diag)(diagonals), jnp.zeros_like(X[0]), identity, 0, width)
    system = design.system(y, weights)
    criterion = (
        {"GCV": GCV, "REML": REML}[method](n)
        if room is None
        else LeaveOneOut(n, design, y, weights, room)
    )
    solved = solver.solve(system, criterion, lam)
    return solved, system.half_inverse(solved.lam)
