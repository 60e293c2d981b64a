"""How well a model holds: its rows' influence, its residuals and its terms' overlap."""

import numpy as np
from scipy import linalg, special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths.columns import numbers
from jaxsmooth.linalg import triangular
from jaxsmooth.models import smoothing
from jaxsmooth.models.estimate import ALIASED, EPS
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.report.summary import Check
from jaxsmooth.report.table import Table
from jaxsmooth.status import InputError


def influence(m: Fitted) -> Table:
    """See `Model.influence`."""
    h, deviance = m.leverage, m.deviance_residuals
    room = np.where(h < 1, 1 - h, np.nan)
    pearson = m.pearson_residuals**2 / room
    # Williams's (1987) one-step change in deviance, over the scale without the row.
    without = (m.deviance - deviance**2 / room) / (m.df_resid - 1 if m.df_resid > 1 else np.nan)
    without = np.maximum(without, EPS**4 * m.scale) if m.family.scaled else 1
    return Table(
        row=m.rows,
        leverage=h,
        standardized=deviance / np.sqrt(room * m.scale),
        studentized=np.sign(deviance) * np.sqrt((deviance**2 + h * pearson) / without),
        cooks_distance=pearson * h / (m.edf * m.scale * room),
    )


def vif(m: Fitted) -> Table:
    """See `Model.vif`."""
    recipe = m.sample.recipe
    m.require_terms("Inflation factors")
    if recipe.optional.any() and np.isnan(m.se).any():
        raise InputError("Variance inflation is undefined with a fixed slope or a jump.")
    if m.aliased:
        raise InputError(
            f"Variance inflation is infinite for aliased columns: {', '.join(m.aliased)}."
        )
    root, first = m.estimate.root, int(recipe.formula.intercept)

    def volume(columns: np.ndarray) -> float:
        """The log determinant of these coefficients' covariance."""
        return 2 * np.log(np.abs(np.linalg.qr(root[columns].T).R.diagonal())).sum()

    index = np.arange(len(root))
    own = [index[term.columns] for term in recipe.terms]
    whole, df = volume(index[first:]), np.array([len(columns) for columns in own])
    factors = np.exp([volume(c) + volume(np.setdiff1d(index[first:], c)) - whole for c in own])
    labels = [term.label for term in recipe.terms]
    return Table(term=labels, vif=factors, df=df, se_factor=factors ** (0.5 / df))


def check(m: Fitted, seed: int) -> Check:
    """See `Model.check`."""
    recipe, residuals, edf = m.sample.recipe, m.deviance_residuals, m.term_edf
    scope = Scope(m.sample.columns, len(m.rows), recipe.functions, recipe.memory)
    rows = []
    for term in recipe.terms:
        if smooth := term.smooth:
            X, test = m.sample.X[:, term.columns], (np.nan, np.nan)
            used = (m.weights > 0) & (X.any(1) if smooth.by else True)
            if smooth.covariates and used.sum() > 1:
                x = np.column_stack([numbers(scope, node) for node in smooth.covariates])
                test = smoothing.k_index(x[used], residuals[used], seed)
            rows.append((term.label, X.shape[1], edf[term.label], *test))
    names = ["term", "columns", "edf", "k_index", "p"]
    columns = {name: [row[i] for row in rows] for i, name in enumerate(names)}
    return Check(m.status, len(m.coef) - len(m.aliased), len(m.coef), **columns)


def concurvity(m: Fitted) -> Table:
    """See `Model.concurvity`. Each figure is a squared length inside the others' span, over all."""
    R, rows = triangular.factor(m.sample.X[m.weights > 0]), []
    terms = [term for term in m.sample.recipe.terms if term.smooth]
    for term in terms:
        own, coef = R[:, term.columns], m.estimate.coef[term.columns]
        others = _span(np.delete(R, term.columns, axis=1))
        inside, whole = others.T @ own, max(np.sum((own @ coef) ** 2), np.finfo(float).tiny)
        worst = linalg.svdvals(others.T @ _span(own)).max(initial=0) ** 2
        rows.append(
            (worst, np.sum((inside @ coef) ** 2) / whole, np.sum(inside**2) / np.sum(own**2))
        )
    worst, observed, estimate = np.reshape(rows, (-1, 3)).T.clip(0, 1)
    return Table(
        term=[term.label for term in terms], worst=worst, observed=observed, estimate=estimate
    )


def quantile_residuals(m: Fitted, seed: int) -> AnyArray:
    """Dunn and Smyth's (1996) residuals. A row of zero weight has none."""
    used, result = m.weights > 0, np.full(len(m.rows), np.nan)
    weights = m.weights if m.sample.trials is None else m.sample.trials
    y = m.sample.y[used]
    if m.family.proportion and m.sample.trials is None and np.isin(y, (0, 1)).all():
        weights = np.ones_like(weights)
    low, high = m.family.cdf(y, m.fitted[used], weights[used], m.scale, m.theta)
    chance = low + np.random.default_rng(seed).random(len(y)) * (high - low)
    result[used] = special.ndtri(chance.clip(EPS, 1 - EPS))
    return result


def _span(columns: AnyArray) -> AnyArray:
    lengths = np.linalg.norm(columns, axis=0)
    axes, sizes, _ = np.linalg.svd(columns[:, lengths > 0] / lengths[lengths > 0], False)
    return axes[:, sizes > ALIASED]
