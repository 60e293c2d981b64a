"""The solvers as formula models call them, on columns whose penalties are diagonal."""

import functools

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import precise
from jaxsmooth.families.outcome import Outcome
from jaxsmooth.fit import generalized, solver
from jaxsmooth.fit.criteria import GCV, Criterion, LeaveOneOut, Likelihood
from jaxsmooth.fit.laplace import Selection
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.pirls import Regression
from jaxsmooth.linalg.arrow import Grouped
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.mixed import Mixed


@functools.partial(jax.jit, static_argnames=("given", "width"))
@precise
def least_squares(
    rows: jax.Array,
    diagonals: jax.Array,
    sizes: jax.Array,
    held: jax.Array | None,
    options: Options,
    extra: jax.Array | None,
    given: bool,
    width: int,
) -> solver.Solution:
    """Fit the last column of `rows` by the others, once unpenalised columns are eliminated.

    `sizes` counts the observations and the eliminated columns. What compiles depends on neither,
    since a triangular factor serves for `rows`. LOOCV alone needs them one by one, with their room
    as `extra`. For ML, `extra` is the rows that the elimination took.
    """
    X, y, (n, eliminated) = rows[:, :-1], rows[:, -1], sizes
    weights, design = jnp.ones_like(y), _design(X, diagonals, jnp.zeros_like(X[0]), width)
    system = design.system(y, weights)
    shared = {"gamma": options.gamma, "held": held, "eliminated": eliminated}
    criterion: Criterion
    if extra is None:
        criterion = Likelihood(n, eliminated, **shared) if options.likelihood else GCV(n, **shared)
    elif options.method == "ML":
        random = design.from_sums(system.pilot, system.gram + extra.T @ extra, system.score, y @ y)
        criterion = Likelihood(n, 0.0, random, **shared)
    else:
        criterion = LeaveOneOut(n, design, y, weights, extra, **shared)
    return solver.solve(system, criterion, held if given else None)


@functools.partial(jax.jit, static_argnames=("given", "width"))
@precise
def iterate(
    columns: jax.Array,
    group: jax.Array | None,
    rows: jax.Array,
    diagonals: jax.Array,
    aliased: jax.Array,
    effects: jax.Array,
    held: jax.Array | None,
    options: Options,
    constraints: jax.Array | None,
    given: bool,
    width: int,
) -> generalized.Generalized:
    """Fit any family. `rows` holds y, the weights and the offset.

    With each row's `group`, the groups' indicators follow the columns.
    """
    dense = _design(columns, diagonals[:, : len(aliased)], aliased, width)
    design = dense if group is None else Grouped(dense, group, diagonals)
    model = Regression(design, Outcome.of(options.family, rows[0], rows[1]), rows[2])
    mixed = Mixed.of(dense, effects) if options.likelihood else None
    task = Selection(model, mixed, options.gamma, held, options.method)
    return generalized.solve(task, given, constraints)


def _design(columns: jax.Array, diagonals: jax.Array, aliased: jax.Array, width: int) -> Design:
    identity = jnp.eye(len(aliased), dtype=aliased.dtype)
    return Design(columns, diagonals[:, None] * identity[None], aliased, identity, 0, width)
