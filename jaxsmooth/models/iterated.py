"""Estimate a model of any other family. Its inference rests on PIRLS's last working problem."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth.arrays import HOST, AnyArray, bucket
from jaxsmooth.families.outcome import Outcome
from jaxsmooth.fit import generalized, reduced, search
from jaxsmooth.fit.options import Options
from jaxsmooth.linalg import triangular
from jaxsmooth.models.estimate import Elimination, Estimate
from jaxsmooth.models.layout import Layout
from jaxsmooth.models.sample import Sample
from jaxsmooth.models.working import Working
from jaxsmooth.status import InputError, Status, report


class Rowwise(NamedTuple):
    """What the family says of a fit. `weights` are Fisher's, and `observed` are Newton's.

    `cross` and `bend` hold the observed information between each η and the family's parameters,
    and among those.
    """

    deviance: AnyArray
    pearson: AnyArray
    weights: AnyArray
    observed: AnyArray
    score: AnyArray
    cross: AnyArray
    bend: AnyArray
    scale: AnyArray
    loglik: AnyArray
    null_deviance: AnyArray
    theta: dict[str, float]
    theta_se: dict[str, float]


def estimate(
    sample: Sample, layout: Layout, options: Options, glm: bool
) -> tuple[Estimate, Rowwise]:
    """Fit. A `glm` estimates the scale as R's does, and others as mgcv's `gam` does."""
    parts, n = Elimination.of(sample, layout), len(sample.y)
    solved, coef = solve(sample, parts, options)
    rows = _rows(sample)
    centred = sample.recipe.formula.intercept or not glm
    found = HOST.run(_describe, rows, solved, options, glm=glm, centred=centred)
    found = Rowwise(*(values[:n] for values in found[:6]), *found[6:])
    # A separated row's weight may have run down to nothing.
    weights = np.where(rows[1, :n] > 0, found.weights.clip(1e-30 * found.weights.max()), 0)
    response = sample.X @ coef + found.score / np.where(weights > 0, weights, 1)
    working = replace(sample, y=response, weights=weights, offset=0.0)
    fit = Elimination.of(working, layout, parts.fit.dropped)
    return _with_parameters(
        fit.at(solved.lam, coef, solved.status, solved.score), found, sample, solved.others, options
    )


def solve(
    sample: Sample, parts: Elimination, options: Options
) -> tuple[generalized.Generalized, AnyArray]:
    """The solver's answer, and the coefficients. Aliased columns stay in place, as zeros."""
    layout, (columns, to_coef) = parts.fit.layout, Working.of(sample, parts)
    held, dense = None if layout.chosen.all() else layout.held, to_coef.shape[1]
    solved = HOST.run(
        reduced.iterate, columns, _rows(sample), held, options, given=not layout.chosen.any()
    )
    if solved.status == Status.SINGULAR and options.family.name == "custom":
        raise InputError(
            "The custom log-likelihood gives no fit. At every row it must be finite, and curved in "
            "mu, with first guesses of the right size."
        )
    if solved.status == Status.SINGULAR and not len(layout.diagonals):
        raise InputError(
            f"No coefficients keep every mean in range under the {options.family.link} link. "
            "Add an intercept, or use the log link."
        )
    if solved.status == Status.SINGULAR:
        report(solved.status, "data")
    coef = to_coef @ solved.solution[:dense]
    coef[layout.group] = solved.solution[dense:]
    return solved, coef


def _rows(sample: Sample) -> AnyArray:
    """y, the weights and the offset, padded to a size that has probably been compiled."""
    n = len(sample.y)
    rows = np.zeros((3, bucket(n)))
    rows[:, :n] = sample.y, np.ones(n) if sample.weights is None else sample.weights, sample.offset
    return rows


@functools.partial(jax.jit, static_argnames=("glm", "centred"))
def _describe(
    rows: jax.Array, solved: generalized.Generalized, options: Options, glm: bool, centred: bool
) -> Rowwise:
    family, eta, theta, others = options.family, solved.eta, solved.theta, solved.others
    outcome = Outcome.of(family, rows[0], rows[1])
    (deviance, score, observed), least = outcome.expand(eta, theta), outcome.least_deviance(theta)
    scale = (
        outcome.scale(eta, theta, solved.terms.edf, False)
        if glm and not family.free
        else solved.scale
    )

    def misfit(others: jax.Array) -> jax.Array:
        """−log likelihood, at the estimate of the scale that R would use."""
        phi, theta = scale, family.values(others)
        if family.scaled and not family.free and (glm or family.name == "gaussian"):
            phi = jnp.maximum(deviance.sum() / outcome.n, scale * jnp.finfo(scale.dtype).eps)
        elif family.scaled and options.likelihood:
            phi = jnp.exp(jnp.append(solved.others, others)[-1])
        return outcome.deviance(eta, theta).sum() / (2 * phi) - outcome.saturated(phi, theta)

    others = others if family.free else others[:0]
    loss, _, bend = search.derivatives(misfit, others)
    cross = -jax.jacfwd(lambda t: outcome.expand(eta, family.values(t))[1])(others)
    null = (
        outcome.null_deviance(rows[2], theta) if centred else outcome.deviance(rows[2], theta).sum()
    )
    parts: Any = (
        *(jnp.maximum(deviance - least, 0), outcome.pearson(eta, theta)),
        *(outcome.information(eta, theta), observed, score, cross, bend),
        *(scale, -loss, null - least.sum(), theta, {}),
    )
    return Rowwise(*parts)


def _with_parameters(
    fit: Estimate, found: Rowwise, sample: Sample, line: AnyArray, options: Options
) -> tuple[Estimate, Rowwise]:
    """Add the parameters' standard errors and, if the family asks, use the observed information."""
    family, bend = options.family, found.bend
    if family.observed and fit.status < Status.SEPARATED:
        X, identity = sample.X @ fit.root, np.eye(fit.root.shape[1])
        A, cross = identity + X.T * (found.observed - found.weights) @ X, X.T @ found.cross
        precision = A - cross @ np.linalg.pinv(bend) @ cross.T
        # A parameter at a limit of its range counts as known.
        precision = precision if np.linalg.eigvalsh(precision)[0] > 0 else A
        fit = replace(fit, root=fit.root @ triangular.inverse(np.linalg.cholesky(precision).T))
        bend = bend - cross.T @ np.linalg.solve(A, cross)
    errors, variances = {}, np.linalg.pinv(bend).diagonal()
    for parameter, t, variance in zip(family.free, line, variances, strict=False):
        errors[parameter.name] = (
            float(parameter.slope(t) * variance**0.5) if variance > 0 else np.nan
        )
    theta = {name: float(value) for name, value in found.theta.items()}
    return fit, found._replace(theta=theta, theta_se=errors)
