"""The bootstrap of a smooth, with λ selected again in every replicate."""

import functools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth import inputs, status
from jaxsmooth.arrays import AnyArray, is_traced, precise, pytree
from jaxsmooth.fit import problem, solver
from jaxsmooth.fit.criteria import GCV
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.problem import Problem, Request
from jaxsmooth.fit.smooth import Smooth, trim
from jaxsmooth.resample import bias, draws, engine
from jaxsmooth.resample.replicates import Replicates

# A row with leverage this near 1 has a residual of zero, which cannot be inflated.
MOST_LEVERAGE = 1 - 1e-4


@pytree
class Source:
    """The original fit, from which replicates are drawn. `residuals` have their leverage undone."""

    problem: Problem
    solution: jax.Array
    fitted: jax.Array
    residuals: jax.Array
    leverage: jax.Array
    seed: jax.Array


# y, the weights, and the γ of the GCV score.
Sample = tuple[jax.Array, jax.Array, jax.Array | float]


def pairs(source: Source, key: jax.Array) -> Sample:
    """Draw rows with replacement.

    Copies of a row vouch for each other, so plain GCV would undersmooth. Leaving all c copies out
    together charges Σ c²h in place of edf = Σ ch, where h is the leverage of one copy. γ is the
    ratio of the two, taken at the original λ with each h updated for its own row's count.
    It is at least the ratio at interpolation, or the score would fall to zero there.
    """
    response, h = source.problem.response, source.leverage
    c = draws.counts(key, response.n, len(h)).astype(h.dtype)
    joint = c * h / (1 + (c - 1) * h)
    gamma = jnp.maximum((c @ joint) / joint.sum(), response.n / jnp.minimum(c, 1).sum())
    return response.y, c * response.weights, gamma


def residual(source: Source, key: jax.Array) -> Sample:
    """Add residuals, drawn with replacement, to the fitted values."""
    response = source.problem.response
    root = jnp.sqrt(jnp.where(response.weights > 0, response.weights, 1))
    pool = jnp.where(response.weights > 0, root * source.residuals, 0)
    drawn = pool[draws.rows(key, response.n, len(pool))] - pool.sum() / response.n
    return source.fitted + drawn / root, response.weights, 1.0


def wild(source: Source, key: jax.Array) -> Sample:
    """Give each row's own residual a random sign, which preserves unequal noise."""
    signs = draws.signs(key, len(source.fitted)).astype(source.fitted.dtype)
    return source.fitted + signs * source.residuals, source.problem.response.weights, 1.0


KINDS = {"pairs": pairs, "residual": residual, "wild": wild}


def bootstrap(
    x: Any,
    y: Any,
    replicates: int = 2000,
    *,
    kind: str = "pairs",
    seed: Any = 0,
    basis: Any = "cr",
    k: Any = 20,
    weights: Any = None,
    lam: Any = None,
    method: str = "GCV",
    family: str = "gaussian",
    period: Any = None,
    chunk_size: int | None = None,
) -> Replicates:
    """Refit `smooth(x, y, ...)` to resampled data, on the original basis.

    Parameters
    ----------
    replicates : int
        How many resamples to fit. Each selects its own λ, unless `lam` is given.
    kind : {"pairs", "residual", "wild"}
        Resample rows; resample residuals; or flip the signs of residuals.
    seed : int or JAX key
        Replicate i depends only on the seed, i and the data.
    chunk_size : int, optional
        How many replicates are fitted at once. It affects speed and memory, and not the draws.

    Other arguments are those of `smooth`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> reps = js.bootstrap(islands["logarea"], islands["Species"], 500, basis="tp", k=10)
    >>> reps.predict([0.0, 5.0]).shape
    (500, 2)
    >>> reps.interval([0.0, 5.0]).fit.round()
    array([ 23., 167.])
    """
    Options.read(family, method).require_plain("bootstrap")
    inputs.choice("kind", kind, KINDS)
    count = inputs.integer("replicates", replicates, 1, engine.MAX_REPLICATES)
    seed = draws.read_seed(seed)
    precision, request = problem.read(
        x, y, weights, lam, basis, k, period, seed if is_traced(seed) else None
    )
    size = engine.chunk_size(request, chunk_size, count)

    def run(request: Request) -> Replicates:
        source, original, original_bias = _prepare(request, seed)
        status.report(original.status, "x")
        kernel = functools.partial(_refit, kind=kind)
        lam, edf, outcome, coef = engine.in_chunks(kernel, source, count, size)
        shared = source.problem.smoother, original_bias, kind != "residual"
        return Replicates(original, lam, edf, outcome, coef, *shared)

    reps = precision.run(
        run, request if weights is None else engine.weighted_rows_first(request)[0]
    )
    engine.report_failures(reps.status, "replicates")
    return replace(reps, original=replace(reps.original, coef=trim(reps.original.coef, request)))


@jax.jit
@precise
def _prepare(
    request: Request, seed: jax.Array
) -> tuple[Source, Smooth, bias.CoefficientBias | bias.KnotBias]:
    built = Problem.of(request)
    solved = built.solve()
    fitted = built.design.fitted(solved.solution)
    leverage = jnp.minimum(built.design.leverage(built.response.weights, solved.lam), MOST_LEVERAGE)
    residuals = (built.response.y - fitted) / jnp.sqrt(1 - leverage)
    source = Source(built, solved.solution, fitted, residuals, leverage, seed)
    return source, Smooth.of(built, built.report(solved)), bias.of(built, solved)


@functools.partial(jax.jit, static_argnames="kind")
@precise
def _refit(
    source: Source, numbers: jax.Array, kind: str
) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray]:
    built, response = source.problem, source.problem.response

    def one(number: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
        y, weights, gamma = KINDS[kind](source, draws.key_for(source.seed, number))
        system = built.design.system(y, weights, jax.lax.stop_gradient(source.solution))
        criterion = GCV(response.n, gamma=gamma, held=response.held)
        fit = built.report(solver.solve(system, criterion, response.lam))
        return fit.lam, fit.edf, fit.status, fit.coef

    return jax.vmap(one)(numbers)
