"""The tables of one model: its summary, tests of its terms, and diagnostics."""

import numpy as np
from scipy import special

from jaxsmooth import inputs
from jaxsmooth.formula.functions import number
from jaxsmooth.formula.scope import Scope
from jaxsmooth.models import smoothing
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.report.summary import Summary
from jaxsmooth.report.table import Table
from jaxsmooth.status import InputError

FIGURES = "n sigma scale df_resid r2 adj_r2 deviance_explained loglik aic bic score"


def summary(m: Fitted) -> Summary:
    """See `Model.summary`."""
    recipe, tests = m.sample.recipe, smooth_tests(m)
    shown = np.ones(len(m.coef), bool)
    for term in recipe.terms:
        shown[term.columns] = not term.smooth
    columns = {"term": np.array(m.coef_names, str), "coef": m.coef, "se": m.se, "t": m.t, "p": m.p}
    statistics = {name: getattr(m, name) for name in FIGURES.split()}
    if not len(m.lam) and (df := m.edf - recipe.formula.intercept):
        f = (m.null_rss - m.rss) / df / m.scale
        statistics |= {"f": f, "f_df": df, "f_p": special.fdtrc(df, m.df_resid, f)}
    notes = [f"{m.method} = {m.score:.5g}"] * (m.call.kind == "gam")
    if m.aliased:
        notes.append(f"Aliased, and left out: {', '.join(m.aliased)}")
    if lost := m.sample.total - len(m.rows):
        notes.append(f"{inputs.count(lost, 'row')} dropped")
    residuals = (np.sqrt(m.weights) * m.residuals)[m.weights > 0]
    return Summary(
        f"{m.call.kind}: {m.call.formula}  (n = {m.n})",
        tuple(np.quantile(residuals, np.linspace(0, 1, 5))),
        Table(**{name: column[shown] for name, column in columns.items()}),
        tests,
        statistics,
        tuple(notes),
    )


def smooth_tests(m: Fitted) -> Table:
    """Each smooth's edf and Wood's test."""
    terms, edf, ref_df = (
        [term for term in m.sample.recipe.terms if term.smooth],
        m.term_edf,
        m.ref_df,
    )
    tests = [smoothing.test(m.estimate, t, ref_df[t.label], m.scale, m.df_resid) for t in terms]
    rank, f, p = np.reshape(tests, (-1, 3)).T
    labels = [term.label for term in terms]
    return Table(term=labels, edf=[edf[label] for label in labels], ref_df=rank, f=f, p=p)


def type_2(m: Fitted) -> Table:
    """See `Model.anova`."""
    fit, terms, smooths = m.estimate, m.sample.recipe.terms, smooth_tests(m)
    rows = []
    for i, term in enumerate(terms):
        if term.smooth:
            test = smooths.row(term.label)
            rows.append((np.nan, test["ref_df"], test["f"], test["p"]))
            continue
        others = ~np.isin(fit.layout.owner, [j for j, t in enumerate(terms) if t.contains(term)])
        before, rank_before = fit.misfit(others)
        after, rank_after = fit.misfit(others | (fit.layout.owner == i))
        df = rank_after - rank_before
        squares = max(before - after, 0) if df else np.nan
        f = squares / max(df, 1) / m.scale
        rows.append((squares, df, f, special.fdtrc(df, m.df_resid, f)))
    squares, df, f, p = np.array([*rows, (m.rss, m.df_resid, np.nan, np.nan)]).T
    return Table(
        term=[*(term.label for term in terms), "Residuals"], sum_sq=squares, df=df, f=f, p=p
    )


def influence(m: Fitted) -> Table:
    """See `Model.influence`."""
    h = m.leverage
    standard = np.sqrt(m.weights * (1 - h) / m.scale) * m.loo_residuals
    # The variance without a row, over that with it.
    ratio = (m.df_resid - standard**2) / (m.df_resid - 1) if m.df_resid > 1 else np.nan * h
    return Table(
        row=m.rows,
        leverage=h,
        standardized=standard,
        studentized=standard / np.sqrt(np.maximum(ratio, np.finfo(float).tiny)),
        cooks_distance=standard**2 * h / (m.edf * np.where(h < 1, 1 - h, np.nan)),
    )


def vif(m: Fitted) -> Table:
    """See `Model.vif`."""
    recipe = m.sample.recipe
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


def check(m: Fitted, seed: int) -> Table:
    """See `Model.check`."""
    recipe, used = m.sample.recipe, m.weights > 0
    scope = Scope(m.sample.columns, len(m.rows), recipe.functions, recipe.memory)
    terms, residuals = [t for t in recipe.terms if t.smooth], np.sqrt(m.weights) * m.residuals
    xs = [number(scope.variable(term.variables[0].args[0])) for term in terms]
    index, p = np.reshape(
        [smoothing.k_index(x[used], residuals[used], seed) for x in xs], (-1, 2)
    ).T
    return Table(
        term=[term.label for term in terms],
        columns=[term.columns.stop - term.columns.start for term in terms],
        edf=[m.term_edf[term.label] for term in terms],
        k_index=index,
        p=p,
    )
