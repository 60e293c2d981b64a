"""The tables of one model: its summary, and the tests of its terms."""

from dataclasses import replace

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.models import breaks, smoothing
from jaxsmooth.models.scored import Scored
from jaxsmooth.report.summary import Summary
from jaxsmooth.report.table import Table, show
from jaxsmooth.status import Status

FIGURES = "n sigma scale df_resid r2 adj_r2 deviance_explained loglik aic bic score"


def summary(m: Scored) -> Summary:
    """See `Model.summary`."""
    recipe, title = m.sample.recipe, f"{m.call.kind}: {m.call.formula}  (n = {m.n})"
    shown = np.ones(len(m.coef), bool)
    for term in recipe.terms:
        shown[term.columns] = not term.smooth
    columns = {"term": np.array(m.coef_names, str), "coef": m.coef, "se": m.se}
    columns |= {"t" if m.family.scaled else "z": m.t, "p": m.p}
    statistics = {name: getattr(m, name) for name in FIGURES.split()}
    if not m.family.linear:
        title += f"\nFamily: {m.family.name}, link: {m.family.link}"
        title += f", success: {m.sample.success!r}" * (m.sample.success is not None)
        statistics |= {"deviance": m.deviance, "null_deviance": m.null_deviance}
    elif not len(m.lam) and not recipe.nonlinear and (df := m.edf - recipe.formula.intercept):
        f = (m.null_deviance - m.rss) / df / m.scale
        statistics |= {"f": f, "f_df": df, "f_p": smoothing.f_tail(f, df, m.df_resid)}
    notes = [f"{name} = {show(value)}" for name, value in m.theta.items()]
    notes += [f"{m.method} = {m.score:.5g}"] * (m.call.kind == "gam")
    if recipe.broken:
        tests = breaks.test(m)
        found = zip(tests["variable"], tests["p"], strict=True)
        notes += [f"No break in {x}, p: {show(p, is_p=True)}" for x, p in found if p >= 0]
    if m.aliased:
        notes.append(f"Aliased, and left out: {', '.join(m.aliased)}")
    if m.status > Status.ALIASED:
        notes.append(f"Status: {m.status.name}")
    if lost := m.sample.total - len(m.rows):
        notes.append(f"{inputs.count(lost, 'row')} dropped")
    return Summary(
        title,
        tuple(np.quantile(m.deviance_residuals[m.weights > 0], np.linspace(0, 1, 5))),
        Table(**{name: column[shown] for name, column in columns.items()}),
        smooth_tests(m),
        statistics,
        tuple(notes),
    )


def statistic(m: Scored, f: AnyArray, df: AnyArray) -> dict[str, AnyArray]:
    """A test's column: F, or χ² if the scale is known."""
    return {"f": f} if m.family.scaled else {"chi_sq": f * df}


def smooth_tests(m: Scored) -> Table:
    """Each smooth's edf and Wood's test."""
    labels, edf = [term.label for term in m.sample.recipe.terms if term.smooth], m.term_edf
    rank, f, p = np.reshape([*_smooth_tests(m).values()], (-1, 3)).T
    return Table(
        term=labels, edf=[edf[label] for label in labels], ref_df=rank, **statistic(m, f, rank), p=p
    )


def type_2(m: Scored) -> Table:
    """See `Model.anova`. A GLM is refitted. Otherwise the tests are Wald's, which is the same."""
    m.require_terms("Tests")
    owner, terms, smooths = m.estimate.layout.owner, m.sample.recipe.terms, _smooth_tests(m)
    refit = not m.family.linear and not smooths
    rows = []
    for i, term in enumerate(terms):
        if term.smooth:
            rows.append((np.nan, *smooths[term.label]))
            continue
        others = ~np.isin(owner, [j for j, t in enumerate(terms) if t.contains(term)])
        (before, rank_before), (after, rank_after) = (
            _refit(m, kept) if refit else m.estimate.misfit(kept)
            for kept in (others, others | (owner == i))
        )
        df = rank_after - rank_before
        squares = max(before - after, 0) if df else np.nan
        f = squares / max(df, 1) / m.scale
        rows.append((squares, df, f, smoothing.f_tail(f, df, m.df_scale)))
    squares, df, f, p = np.array([*rows, (m.deviance, m.df_resid, np.nan, np.nan)]).T
    return Table(
        term=[*(term.label for term in terms), "Residuals"],
        **{"sum_sq" if m.family.linear else "deviance": squares},
        df=df,
        **statistic(m, f, df),
        p=p,
    )


def _smooth_tests(m: Scored) -> dict[str, tuple[float, float, float]]:
    terms, ref_df = m.sample.recipe.terms, m.ref_df
    return {
        term.label: smoothing.test(m.estimate, terms, i, ref_df[term.label], m.scale, m.df_scale)
        for i, term in enumerate(terms)
        if term.smooth
    }


def _refit(m: Scored, kept: AnyArray) -> tuple[float, int]:
    """The deviance and the rank with only these columns, and any parameters estimated again."""
    smaller = m.to(m.call, m.options, replace(m.sample, X=m.sample.X * kept), m.estimate.layout)
    return -2 * m.scale * smaller.loglik if m.family.free else smaller.deviance, round(smaller.edf)
