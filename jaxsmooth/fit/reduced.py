"""The solvers as formula models call them, on columns whose penalties are diagonal."""

import functools
from dataclasses import field, replace

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import STATIC, AnyArray, precise, pytree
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


@pytree
class Columns:
    """Working columns. With each row's `group`, the groups' indicators follow the `values`.

    Row i of `effects` gives a fixed effect from a solution. `width` is that of a `Design`.
    """

    values: AnyArray
    group: AnyArray
    diagonals: AnyArray
    aliased: AnyArray
    effects: AnyArray
    constraints: AnyArray
    width: int = field(metadata=STATIC)

    def design(self, to_coef: AnyArray = None, place: AnyArray = 0) -> Design | Grouped:
        """The design. Any groups' coefficients lie among those of `to_coef`, from `place` on."""
        dense = self._dense if to_coef is None else replace(self._dense, to_coef=to_coef)
        return dense if self.group is None else Grouped(dense, self.group, self.diagonals, place)

    def mixed(self, options: Options) -> Mixed | None:
        """The view that a likelihood needs."""
        return Mixed.of(self._dense, self.effects) if options.likelihood else None

    @property
    def _dense(self) -> Design:
        return _design(
            self.values, self.diagonals[:, : len(self.aliased)], self.aliased, self.width
        )


@functools.partial(jax.jit, static_argnames="given")
@precise
def iterate(
    columns: Columns, rows: jax.Array, held: jax.Array | None, options: Options, given: bool
) -> generalized.Generalized:
    """Fit any family. `rows` holds y, the weights and the offset."""
    model = Regression(columns.design(), Outcome.of(options.family, rows[0], rows[1]), rows[2])
    task = Selection(model, columns.mixed(options), options.gamma, held, options.method)
    return generalized.solve(task, given, columns.constraints)


def _design(columns: jax.Array, diagonals: jax.Array, aliased: jax.Array, width: int) -> Design:
    identity = jnp.eye(len(aliased), dtype=aliased.dtype)
    return Design(columns, diagonals[:, None] * identity[None], aliased, identity, 0, width)
