"""Inference that is particular to seg() terms."""

from dataclasses import replace

import numpy as np

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.broken import Broken
from jaxsmooth.formula.recipe import Term
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.models.smoothing import f_tail
from jaxsmooth.report.table import Table
from jaxsmooth.status import InputError

# The test tries a knot at so many places, and takes its null distribution from so many draws.
PLACES, DRAWS = 40, 10_000


def terms(m: Fitted) -> dict[str, tuple[Term, Broken]]:
    """The seg() terms by their variable. There must be one."""
    found = {t.variables[0].args[0].key: (t, b) for t, b in m.sample.recipe.broken.items()}
    if not found:
        raise InputError("The model has no seg() term.")
    return found


def test(m: Fitted) -> Table:
    """See `Model.break_test`."""
    rows = {name: _test(m, *parts) for name, parts in terms(m).items()}
    statistic, p = np.array([*rows.values()]).T
    return Table(variable=[*rows], statistic=statistic, p=p)


def _test(m: Fitted, term: Term, broken: Broken) -> tuple[float, float]:
    """The largest score statistic for one knot over a grid, in the model without knots.

    Its null distribution depends on the design alone, and for least squares it is exact.
    """
    form, sample, recipe = broken.form, m.sample, m.sample.recipe
    slopes, x = (
        {slope for _, slope in form.fixed},
        recipe.segmented_by(term, sample.columns, len(m.rows)),
    )
    if not form.count or len(slopes) > 1:
        return np.nan, np.nan
    own = np.zeros(len(m.coef), bool)
    own[term.columns] = True
    X = sample.X * ~(own | recipe.known)
    offset = sample.offset + sample.X @ (m.estimate.coef * (recipe.known & ~own)) + sum(slopes) * x
    if not slopes:
        first = term.columns.start
        X[:, first : first + form.degree] = sample.X[:, first : first + form.degree]
    null = m.to(m.call, m.options, replace(sample, X=X, offset=offset), m.estimate.layout)
    weights = null.rowwise.weights if null.rowwise else null.weights
    score = null.rowwise.score if null.rowwise else weights * null.residuals
    H = _candidates(broken, x, np.sort(x[m.weights > 0]))
    Q = X @ null.estimate.root
    left = H - Q @ (Q.T * weights @ H)
    V = H.T * weights @ left
    usable = V.diagonal() > 1e-14 * (weights @ H**2)
    if not usable.any() or not null.scale > 0:
        return np.nan, np.nan
    unit = V.diagonal()[usable] ** -0.5
    statistic = np.max((unit * (score @ (H if len(m.lam) else left))[usable]) ** 2) / null.scale
    values, vectors = np.linalg.eigh(V[usable][:, usable] * np.outer(unit, unit))
    root = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9]
    rng, df = np.random.default_rng(0), null.df_scale
    normal = rng.standard_normal((DRAWS, root.shape[1]))
    largest, single = np.abs(normal @ root.T).max(1) ** 2, statistic
    if np.isfinite(df):
        largest *= df / (np.sum(normal**2, 1) + rng.chisquare(max(df - root.shape[1], 1e-9), DRAWS))
        single = statistic * (df - 1) / max(df - statistic, 1e-300)
    # Far in the tail, Bonferroni's bound says more than the draws can.
    bound = usable.sum() * f_tail(single, 1, df - 1)
    return statistic, min((1 + np.count_nonzero(largest >= statistic)) / (1 + DRAWS), bound)


def _candidates(broken: Broken, x: AnyArray, ordered: AnyArray) -> AnyArray:
    """The columns that one knot could add. They leave any end with a fixed slope as it is."""
    form, fixed = broken.form, dict(broken.form.fixed)
    least = int(form.least_rows(broken.min_size, len(ordered)))
    ranks = np.linspace(least, len(ordered) - least, PLACES).round().astype(int)
    beyond = x[:, None] - np.unique((ordered[ranks - 1] + ordered[ranks]) / 2)
    sides = [beyond > 0, beyond < 0]
    if not fixed:
        sides = [(beyond > 0) == (beyond.mean(0) < 0)]
    elif (0 in fixed) != (form.count in fixed):
        sides = [sides[0 not in fixed]]
    powers = [0] if len(fixed) > form.count and form.jump else form.powers
    return np.hstack([side * beyond**power for side in sides for power in powers])
