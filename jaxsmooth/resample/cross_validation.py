"""Repeated k-fold cross-validation, with λ selected again inside every fold."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs, status
from jaxsmooth.arrays import AnyArray, Precision, is_traced, namespace, precise, pytree
from jaxsmooth.fit import problem, solver
from jaxsmooth.fit.criteria import GCV
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.problem import Problem, Request
from jaxsmooth.resample import draws, engine
from jaxsmooth.status import InputError, has_failed


@pytree
class CrossValidation:
    """Out-of-fold errors and the fits behind them, with leading axes (repeats, folds).

    Attributes
    ----------
    errors : array
        Each fold's mean squared error, weighted by the rows' weights.
    sizes : array
        Each fold's total weight, on a scale where the average row has weight 1.
    lam, edf, status : arrays
        Those of the fit that left each fold out.
    """

    errors: AnyArray
    sizes: AnyArray
    lam: AnyArray
    edf: AnyArray
    status: AnyArray
    _seed: AnyArray
    _n: AnyArray
    _order: AnyArray

    @property
    def score(self) -> AnyArray:
        """The weighted mean squared error of all out-of-fold predictions."""
        return self._mean(self.errors)

    @property
    def se(self) -> AnyArray:
        """The standard error of `score`, from the spread of the folds. Repeats do not shrink it."""
        return (
            self._mean((self.errors - self.score[..., None, None]) ** 2)
            / (self.errors.shape[-1] - 1)
        ) ** 0.5

    @property
    def n_failed(self) -> AnyArray:
        """How many folds are left out of `score` because their fit failed."""
        return has_failed(self.status).sum((-2, -1))

    def assignment(self, repeat: int = 0) -> AnyArray:
        """Each row's fold in one repeat, or −1 for a row of zero weight."""
        repeats, folds = self.errors.shape
        number = np.uint32(inputs.integer("repeat", repeat, 0, repeats - 1))
        return Precision.of(self.errors).run(
            _assign, self._seed, number, self._n, self._order, folds=folds
        )

    def __repr__(self) -> str:
        if is_traced(self.errors) or getattr(self.errors, "ndim", None) != 2:
            return f"CrossValidation(errors={self.errors!r})"
        repeats, folds = self.errors.shape
        return (
            f"CrossValidation({repeats} x {folds} folds, {self.n_failed} failed, "
            f"score={self.score:.5g}, se={self.se:.3g})"
        )

    def _mean(self, values: AnyArray) -> AnyArray:
        xp, failed = namespace(values), has_failed(self.status)
        return xp.where(failed, 0, self.sizes * values).sum((-2, -1)) / xp.where(
            failed, 0, self.sizes
        ).sum((-2, -1))


def cross_validate(
    x: Any,
    y: Any,
    *,
    folds: int = 10,
    repeats: int = 100,
    seed: Any = 0,
    basis: Any = "cr",
    k: Any = 20,
    weights: Any = None,
    lam: Any = None,
    method: str = "GCV",
    family: str = "gaussian",
    period: Any = None,
    chunk_size: int | None = None,
) -> CrossValidation:
    """Estimate the prediction error of `smooth(x, y, ...)`.

    Knots are placed once, from all of x. No fit sees the y of the rows that it predicts.

    Parameters
    ----------
    folds, repeats : int
        The rows are split at random into `folds` parts, `repeats` times over.
    seed : int or JAX key
        The same seed and rows give the same folds, whatever the model.
    chunk_size : int, optional
        How many repeats are fitted at once.

    Other arguments are those of `smooth`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> x, y = js.datasets.gu_wahba(200, terms=2)[:2]
    >>> js.cross_validate(x, y, folds=5, repeats=4).errors.shape
    (4, 5)
    """
    Options.read(family, method).require_plain("cross_validate")
    folds = inputs.integer("folds", folds, 2)
    repeats = inputs.integer("repeats", repeats, 1, engine.MAX_REPLICATES // folds)
    seed = draws.read_seed(seed)
    precision, request = problem.read(
        x, y, weights, lam, basis, k, period, seed if is_traced(seed) else None
    )
    if folds > (n := np.count_nonzero(request.rows.layout)):
        raise InputError(
            f"folds must be at most the number of rows with positive weight ({n}), not {folds}."
        )
    rows = len(inputs.vector("y", y))
    size = engine.chunk_size(request, chunk_size, repeats, folds)
    # Leave-one-out on many rows would otherwise put n² numbers in a chunk of one repeat.
    batch = min(folds, engine.chunk_size(request, None, folds))
    request, order = engine.weighted_rows_first(request)

    def run(request: Request) -> tuple[Any, ...]:
        built, pilot, outcome = _prepare(request)
        status.report(outcome, "x")
        kernel = functools.partial(_refit, folds=folds, batch=batch)
        return (
            *engine.in_chunks(kernel, (built, pilot, seed), repeats, size),
            seed,
            built.response.n,
            order[:rows],
        )

    result = CrossValidation(*precision.run(run, request))
    engine.report_failures(result.status, "folds")
    return result


@jax.jit
@precise
def _prepare(request: Request) -> tuple[Problem, jax.Array, jax.Array]:
    built = Problem.of(request)
    solved = built.solve()
    return built, jax.lax.stop_gradient(solved.solution), built.report(solved).status


@functools.partial(jax.jit, static_argnames=("folds", "batch"))
@precise
def _refit(
    shared: tuple[Problem, jax.Array, jax.Array], numbers: jax.Array, folds: int, batch: int
) -> Any:
    built, pilot, seed = shared
    response = built.response
    assigned = jax.vmap(
        lambda i: draws.folds(draws.key_for(seed, i), response.n, len(response.y), folds)
    )(numbers)

    def one(number: jax.Array) -> tuple[jax.Array, ...]:
        out = assigned[number // folds] == number % folds
        held, kept = jnp.where(out, response.weights, 0), jnp.where(out, 0, response.weights)
        criterion = GCV(response.n - out.sum().astype(kept.dtype), held=response.held)
        solved = solver.solve(built.design.system(response.y, kept, pilot), criterion, response.lam)
        fit = built.report(solved)
        residuals = jnp.where(out, response.y - built.design.fitted(solved.solution), 0)
        error = response.spread**2 * (held @ residuals**2) / held.sum()
        return (
            jnp.where(jnp.isnan(fit.edf), jnp.nan, error),
            held.sum(),
            fit.lam,
            fit.edf,
            fit.status,
        )

    # All folds of all repeats form one batch, so that they share one Gram product.
    total = len(numbers) * folds
    results = jax.lax.map(one, jnp.arange(total, dtype=jnp.int32), batch_size=len(numbers) * batch)
    return jax.tree.map(lambda a: a.reshape(len(numbers), folds, *a.shape[1:]), results)


@functools.partial(jax.jit, static_argnames="folds")
def _assign(
    seed: jax.Array, number: jax.Array, n: jax.Array, order: jax.Array, folds: int
) -> jax.Array:
    assigned = draws.folds(draws.key_for(seed, number), n, len(order), folds)
    return jnp.zeros_like(assigned).at[order].set(assigned)
