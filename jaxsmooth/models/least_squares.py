"""Estimate a Gaussian model. Only what the unpenalised columns leave goes to the solver."""

from dataclasses import replace

import numpy as np

from jaxsmooth.arrays import HOST, AnyArray, bucket, pad
from jaxsmooth.fit import reduced
from jaxsmooth.fit.options import Options
from jaxsmooth.linalg import cone
from jaxsmooth.models import iterated
from jaxsmooth.models.estimate import NO_ROOM, Elimination, Estimate
from jaxsmooth.models.layout import Layout
from jaxsmooth.models.sample import Sample
from jaxsmooth.status import InputError, Status, report


def estimate(sample: Sample, layout: Layout, options: Options) -> Estimate:
    """Fit, and select each λ that is not held."""
    parts, n, gamma = Elimination.of(sample, layout), sample.n, options.gamma
    fit, fixed = parts.fit, 0 if options.method == "ML" else parts.rank
    # A likelihood's terms beside the solver's, for which rss is in this unit.
    unit, freedom = np.linalg.norm(parts.rest[:, -1]) / n**0.5, n / gamma - fixed
    constant = (
        freedom * np.log(unit) + parts.log_volume * bool(fixed) - sample.log_weights / 2 / gamma
    )
    if not len(layout.diagonals):
        spread = 1 + np.log(2 * np.pi * n / (gamma * max(freedom, 1)))
        score = constant + (freedom * spread + fixed * np.log(gamma)) / 2
        fit = replace(
            fit, score=score, status=Status.INTERPOLATING if n <= parts.rank else fit.status
        )
        return _constrained(fit)
    if n <= gamma * parts.rank:
        raise InputError(f"{n} rows are too few for {parts.rank} unpenalised columns and a smooth.")
    if layout.levels and options.method != "LOOCV":
        # The solver gets the free fit's residuals, so that an offset in y costs no digits.
        residuals = sample.y - sample.offset - sample.X @ fit.coef
        grouped, coef = iterated.solve(
            replace(sample, y=residuals, offset=0 * residuals), parts, options
        )
        return parts.at(grouped.lam, fit.coef + coef, grouped.status, grouped.score)
    rows, extra = parts.rest, parts.taken if options.method == "ML" else None
    if options.method == "LOOCV":
        rows, extra = _each_row(sample, parts)
    total = n if sample.weights is None else sample.weights.sum()
    solved = HOST.run(
        reduced.least_squares,
        rows * np.append(parts.visible(total), 1 / unit),
        *(layout.diagonals, np.array([n, parts.rank], float)),
        *(None if layout.chosen.all() else layout.held, options, extra),
        given=not layout.chosen.any(),
        width=layout.width,
    )
    if solved.status == Status.SINGULAR:
        report(solved.status, "data")
    solution = unit * solved.solution
    fit = parts.at(
        solved.lam, fit.coef + parts.to_coef @ solution, solved.status, solved.score + constant
    )
    rss = np.sum((parts.rest[:, -1] - parts.rest[:, :-1] @ solution) ** 2)
    return _constrained(replace(fit, rss=rss))


def _constrained(fit: Estimate) -> Estimate:
    if fit.layout.constraints is None:
        return fit
    arguments = fit.coef, fit.root @ fit.root.T, fit.layout.constraints
    coef = HOST.run(cone.project, *arguments)
    rss = np.sum((fit.factor[:, -1] - fit.factor[:, :-1] @ coef) ** 2)
    return replace(fit, coef=coef, rss=max(rss, fit.floor))


def _each_row(sample: Sample, parts: Elimination) -> tuple[AnyArray, AnyArray]:
    """The weighted rows with the free columns eliminated, and 1 less their leverage on those."""
    X, fit = sample.X, parts.fit
    scaled = np.column_stack(
        [X @ fit.root, X @ parts.to_coef, sample.y - sample.offset - X @ fit.coef]
    )
    if sample.weights is not None:
        scaled *= np.sqrt(sample.weights)[:, None]
    free, rows = np.split(scaled, [parts.rank], axis=1)
    room, size = 1 - np.sum(free**2, axis=1), bucket(len(rows))
    # A row with no room has no residual at any λ, so it has no say.
    return pad(rows, size), pad(np.where(room > NO_ROOM, room, 1), size, 1)
