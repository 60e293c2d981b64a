"""Fit knots or a curve's parameters, and then treat the model as linear around them.

The design gets the derivative in each such parameter as a column, whose coefficient is held at
zero. Standard errors, degrees of freedom and bands then count the parameter as estimated.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxsmooth import status
from jaxsmooth.arrays import HOST, AnyArray, pad, precise
from jaxsmooth.fit import curves
from jaxsmooth.fit.options import Options
from jaxsmooth.formula.expression import Expression, Tangent
from jaxsmooth.knots.task import KnotTask
from jaxsmooth.models import starts
from jaxsmooth.models.estimate import Elimination, Estimate
from jaxsmooth.models.iterated import Rowwise
from jaxsmooth.models.layout import Layout
from jaxsmooth.models.sample import Call, Sample
from jaxsmooth.models.tasks import Builder
from jaxsmooth.status import InputError, Status, has_failed

# Another start's fit replaces the first one's only if it is better by this share.
BETTER = 1e-8
# A fit that leaves more than this share of the variation may be at a local minimum.
POOR = 0.5

type Solver = Callable[[Sample], tuple[Estimate, Rowwise | None]]


def estimate(
    call: Call, options: Options, sample: Sample, layout: Layout, solve: Solver
) -> tuple[Sample, Estimate, Rowwise | None]:
    """The sample around the best fit, and its estimate. `solve` fits a linear predictor."""
    if isinstance(sample.recipe, Tangent):
        sample, outcome = _curve(call, sample, sample.recipe)
        none, y = np.zeros(0), sample.y - sample.offset
        working = replace(sample, y=y, X=sample.X * ~sample.recipe.known)
        return sample, _around(working, layout, none, sample.recipe.held, np.nan, outcome), None
    sample, outcome = _knots(sample, layout, options)
    held = sample.recipe.held
    free, held = np.isnan(held), np.nan_to_num(held)
    fit, rowwise = solve(replace(sample, X=sample.X * free, offset=sample.offset + sample.X @ held))
    coef, recipe = fit.coef + held, sample.recipe
    for term, broken in recipe.broken.items():
        changes = broken.form.changes(coef[term.columns])
        sample = _with(sample, term, changes=changes)
    X, y, weights = (
        sample.X * ~recipe.known,
        sample.y - sample.offset - sample.X @ held,
        sample.weights,
    )
    if rowwise:
        weights = rowwise.weights
        y = X @ coef + rowwise.score / np.where(weights > 0, weights, 1)
    own = Status.OK if fit.status == Status.ALIASED else fit.status
    working = replace(sample, X=X, y=y, weights=weights)
    whole = _around(working, layout, fit.lam, coef, fit.score, max(own, outcome))
    if rowwise and options.family.scaled and not options.family.free:
        rowwise = rowwise._replace(
            scale=rowwise.scale * (sample.n - fit.edf) / (sample.n - whole.edf)
        )
    return sample, whole, rowwise


def _around(
    working: Sample, layout: Layout, lam: AnyArray, coef: AnyArray, score: float, outcome: Status
) -> Estimate:
    """The estimate with these coefficients, from a least-squares problem whose y has no offset."""
    fit = Elimination.of(replace(working, offset=0.0), layout).at(lam, coef, Status.OK, score)
    aliased = len(fit.lost(working.recipe.optional)) > 0
    return replace(fit, status=max(outcome, Status.ALIASED if aliased else Status.OK))


def _with(sample: Sample, term: Any, **changes: Any) -> Sample:
    """The sample with changes to one seg() term."""
    recipe, X = sample.recipe, sample.X.copy(order="K")
    broken = replace(recipe.broken[term], **changes)
    X[:, term.columns] = broken(recipe.segmented_by(term, sample.columns, len(X)))
    memory = recipe.memory | {term.variables[0].text: broken}
    return replace(sample, X=X, recipe=replace(recipe, memory=memory))


def _knots(sample: Sample, layout: Layout, options: Options) -> tuple[Sample, Status]:
    recipe, used = sample.recipe, slice(None) if sample.weights is None else sample.weights > 0
    if layout.constraints is not None:
        raise InputError("seg() cannot be combined with shape constraints.")
    for term, broken in recipe.broken.items():
        x = np.sort(recipe.segmented_by(term, sample.columns, len(sample.y))[used])
        broken.form.require_room(term.variables[0].args[0].text, x, broken.min_size)
        sample = _with(sample, term, boundary_knots=x[[0, -1]])
    if not any(broken.form.count for broken in recipe.broken.values()):
        return sample, Status.OK
    task = Builder(sample, layout, options, glm=False).knots(np.zeros(len(recipe.names)))[0]
    coef, outcome, statuses = HOST.run(_search, task)
    if outcome >= Status.SINGULAR:
        status.report(outcome, "data")
    for (term, broken), own in zip(recipe.broken.items(), statuses, strict=True):
        sample = _with(sample, term, knots=coef[term.columns][broken.form.width :])
        if not has_failed(own):
            status.report(own, term.variables[0].args[0].text)
    return sample, Status(outcome if outcome == Status.NOT_CONVERGED else statuses.max())


@jax.jit
@precise
def _search(task: KnotTask) -> tuple[jax.Array, jax.Array, jax.Array]:
    solved, statuses = task.search()
    return task.coef(solved.solution), solved.status, statuses


def _curve(call: Call, sample: Sample, recipe: Tangent) -> tuple[Sample, Status]:
    """Descend from the starts. If a lone one fails or fits poorly, descend from many around it."""
    rows, expression, search = len(sample.y), recipe.expression, call.search
    values, (lower, upper) = (
        recipe.values(sample.columns, rows),
        starts.bounds(search, recipe.names),
    )
    if sample.n < np.sum(lower < upper):
        raise InputError(f"{sample.n} rows are too few for {np.sum(lower < upper)} parameters.")
    weights = np.ones(rows) if sample.weights is None else sample.weights
    y, weights = (pad(a, len(values[0])) for a in (sample.y, weights))
    problem = curves.Problem(values, y, weights, lower, upper)
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    for points in starts.attempts(search, recipe.names, problem):
        points, outcomes, rss = HOST.run(_descend, problem, points, expression=expression)
        rss = np.where(np.isnan(rss), np.inf, rss)
        # Of the fits that are as good as any, take the soundest, and then the first.
        tied = rss <= rss.min() * (1 + BETTER) + 1e-24 * (weights @ y**2)
        rank = np.where(outcomes == Status.ALIASED, Status.INTERPOLATING, outcomes)
        best = np.where(tied, rank, np.inf).argmin()
        if outcomes[best] == Status.OK and rss[best] <= POOR * total:
            break
    curves.report(outcomes[best])
    recipe = replace(recipe, point=points[best], fixed=lower == upper)
    X, offset = recipe.design(sample.columns, rows)
    if not (np.isfinite(X).all() and np.isfinite(offset).all()):
        X, offset = (np.nan_to_num(a, posinf=0, neginf=0) for a in (X, offset))
    return replace(sample, recipe=recipe, X=X, offset=offset), Status(outcomes[best])


@functools.partial(jax.jit, static_argnames="expression")
@precise
def _descend(problem: curves.Problem, points: jax.Array, expression: Expression) -> Any:
    def one(start: AnyArray) -> Any:
        point, outcome = curves.solve(expression, problem, start)
        return point, outcome, problem.weights @ problem.residuals(expression, point) ** 2

    return jax.vmap(one)(points)
