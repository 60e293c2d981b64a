"""Inference that is particular to seg() terms."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxsmooth.arrays import HOST, AnyArray, bucket, pad
from jaxsmooth.families.family import Family, Theta
from jaxsmooth.families.outcome import Outcome, lowest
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
    """The largest fall in deviance from one knot over a grid, in the model without knots.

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
    pull = unit * (score @ (H if len(m.lam) else left))[usable]
    gains = pull**2 if null.rowwise is None else _gains(null, left[:, usable] * unit, pull)
    statistic = gains.max() / null.scale
    values, vectors = np.linalg.eigh(V[usable][:, usable] * np.outer(unit, unit))
    root = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9]
    rng, df = np.random.default_rng(0), null.df_scale
    normal = rng.standard_normal((DRAWS, root.shape[1]))
    largest, single = np.abs(normal @ root.T).max(1) ** 2, statistic
    if np.isfinite(df) and null.rowwise:
        largest *= df / rng.chisquare(df, DRAWS)
    elif np.isfinite(df):
        largest *= df / (np.sum(normal**2, 1) + rng.chisquare(max(df - root.shape[1], 1e-9), DRAWS))
        single = statistic * (df - 1) / max(df - statistic, 1e-300)
    # Far in the tail, Bonferroni's bound says more than the draws can.
    bound = usable.sum() * f_tail(single, 1, df - 1)
    return statistic, min((1 + np.count_nonzero(largest >= statistic)) / (1 + DRAWS), bound)


def _gains(null: Fitted, directions: AnyArray, pull: AnyArray) -> AnyArray:
    """The fall in penalised deviance along each direction in η, which has unit information.

    The score statistic, `pull`², is near that, but wild where one event meets a tiny mean.
    """
    rowwise: Any = null.rowwise
    penalty = pull - rowwise.score @ directions, (1 - rowwise.weights @ directions**2).clip(0)
    rows = (pad(a, bucket(len(a))) for a in (null.sample.y, null.weights, null.linear_predictor))
    padded = pad(pad(directions, bucket(len(directions))).T, PLACES * -(-len(pull) // PLACES))
    theta = jax.tree.map(np.float64, rowwise.theta)
    terms = [pad(a, len(padded)) for a in penalty]
    return HOST.run(_line_search, *rows, padded, *terms, theta, family=null.family)


@jax.jit(static_argnames="family")
def _line_search(
    y: jax.Array,
    weights: jax.Array,
    eta: jax.Array,
    directions: jax.Array,
    slope: jax.Array,
    bend: jax.Array,
    theta: Theta,
    family: Family,
) -> jax.Array:
    deviance = jax.vmap(Outcome.of(family, y, weights).deviance, (0, None))

    def objective(t: jax.Array) -> jax.Array:
        moved = deviance(eta[None] + t[:, None] * directions, theta).sum(1)
        return moved + t * (t * bend - 2 * slope)

    return objective(0 * slope) - lowest(objective, 0 * slope)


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
