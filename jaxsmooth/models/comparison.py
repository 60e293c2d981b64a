"""Tables across models: information criteria, and tests of nested models."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.linalg import triangular
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.models.transformed import TRANSFORMS, Original
from jaxsmooth.report.table import Table
from jaxsmooth.status import InputError

# A smaller model's columns may lie outside the larger one's span by this share of their length.
NESTED = 1e-6


def compare(*models: Fitted, **named: Fitted) -> Table:
    """Rank models by AIC, with differences and Akaike weights. Keywords label their models.

    The models must share their rows and their response. Where some transform it and others do not,
    or not alike, all likelihoods are taken on its original scale.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> line = js.lm("Species ~ logarea", islands)
    >>> js.compare(line=line, spline=line.update(". ~ ns(logarea, 3)"))["model"].tolist()
    ['spline', 'line']
    """
    every = _gather([*models, *named.values()], 1)
    labels = [m.call.formula for m in models] + list(named)
    loglik = np.array([m.loglik for m in every])
    if _differs(every, [m.sample.y for m in every], labels):
        originals = [Original.of(m) for m in every]
        if different := _differs(every, [original.y for original in originals], labels):
            raise InputError(
                f"{different} were fitted to different rows or responses. Of transformations, "
                f"only {', '.join(TRANSFORMS)} of y or of y + c can be compared."
            )
        loglik = np.array([o.loglik(None) if o.transform else o.model.loglik for o in originals])
        if not np.isfinite(loglik).all():
            raise InputError("A square root of 0 has an infinite density. Use sqrt(y + c).")
    size = np.array([m.n_params for m in every])
    aic, bic = 2 * size - 2 * loglik, np.log(every[0].n) * size - 2 * loglik
    columns = {"model": np.array(labels), "n_params": size, "loglik": loglik, "aic": aic}
    columns |= {"delta_aic": aic - aic.min(), "weight": special.softmax(-aic / 2), "bic": bic}
    return Table(**{name: column[aic.argsort(stable=True)] for name, column in columns.items()})


def anova(*models: Fitted) -> Table:
    """F tests between successive nested models, on the scale of the largest, as in R.

    With smooths the tests are approximate, and use the reference degrees of freedom.
    """
    every = _gather(models, 2)
    labels = [m.call.formula for m in every]
    if different := _differs(every, [m.sample.y for m in every], labels):
        raise InputError(f"{different} were fitted to different rows or responses.")
    for a, b in itertools.pairwise(every):
        if not np.allclose(a.weights[a.weights > 0], b.weights[b.weights > 0], rtol=1e-12, atol=0):
            raise InputError("The models have different weights, so they are not nested.")
        _require_nested(*sorted([a, b], key=lambda m: m.edf))
    # Under REML, the uncertainty in λ is charged as well.
    spent = [
        sum(m.ref_df.values()) + m.sample.recipe.formula.intercept + m.n_params - 1 - m.edf
        for m in every
    ]
    left, rss = every[0].n - np.array(spent), np.array([m.rss for m in every])
    df, squares = -np.diff(left, prepend=np.nan), -np.diff(rss, prepend=np.nan)
    largest = every[left.argmin()]
    f = squares / np.where(df != 0, df, np.nan) / largest.scale
    f = np.where(f >= 0, f, np.nan)
    p = special.fdtrc(np.abs(df), left.min(), f)
    return Table(model=labels, df_resid=left, rss=rss, df=df, sum_sq=squares, f=f, p=p)


def _gather(models: Sequence[Fitted], least: int) -> Sequence[Fitted]:
    if len(models) < least or not all(isinstance(m, Fitted) for m in models):
        raise InputError(f"Pass {least} or more models from lm or gam, as separate arguments.")
    return models


def _differs(models: Sequence[Fitted], responses: Sequence[AnyArray], labels: list[str]) -> str:
    """Name the first two models whose observations differ, if any do."""
    first = models[0]
    for m, y, label in zip(models, responses, labels, strict=True):
        mine, theirs = m.weights > 0, first.weights > 0
        same_table = m.sample.total == first.sample.total
        if (
            m.n != first.n
            or not np.allclose(y[mine], responses[0][theirs], rtol=1e-12, atol=0)
            or (same_table and (m.rows[mine] != first.rows[theirs]).any())
        ):
            return f"{labels[0]!r} (n = {first.n}) and {label!r} (n = {m.n})"
    return ""


def _require_nested(small: Fitted, large: Fitted) -> None:
    """A smooth holds other curves only approximately, so only a linear model is checked."""
    if len(large.lam):
        return
    mine, theirs = small.weights > 0, large.weights > 0
    offset = small.sample.offset[mine] - large.sample.offset[theirs]
    root = np.sqrt(large.weights[theirs])[:, None]
    inner = root * np.column_stack([small.sample.X[mine] @ small.estimate.root, offset])
    outer = root * (large.sample.X[theirs] @ large.estimate.root)
    R = triangular.factor(np.hstack([outer, inner]))[:, outer.shape[1] :]
    if (np.linalg.norm(R[outer.shape[1] :], axis=0) > NESTED * np.linalg.norm(R, axis=0)).any():
        raise InputError(
            f"{small.call.formula!r} is not nested in {large.call.formula!r}. Use js.compare."
        )
