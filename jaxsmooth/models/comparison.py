"""Tables across models: information criteria, and tests of nested models."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.families import Quasi, Tweedie
from jaxsmooth.linalg import triangular
from jaxsmooth.models.scored import Scored
from jaxsmooth.models.smoothing import f_tail
from jaxsmooth.models.tables import statistic
from jaxsmooth.models.transformed import NAMES, Original
from jaxsmooth.report.table import Table
from jaxsmooth.status import InputError

# A smaller model's columns may lie outside the larger one's span by this share of their length.
NESTED = 1e-6


def compare(*models: Scored, **named: Scored) -> Table:
    """Rank models by AIC, with differences and Akaike weights. Keywords label their models.

    The models must share their rows and their response. Where they transform it differently, or
    some treat it as counts, all likelihoods are taken on its original scale.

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
    loglik = _on_one_scale(every, labels)
    size = np.array([m.n_params for m in every])
    aic, bic = 2 * size - 2 * loglik, np.log(every[0].n) * size - 2 * loglik
    columns = {"model": np.array(labels), "n_params": size, "loglik": loglik, "aic": aic}
    columns |= {"delta_aic": aic - aic.min(), "weight": special.softmax(-aic / 2), "bic": bic}
    return Table(**{name: column[aic.argsort(stable=True)] for name, column in columns.items()})


def anova(*models: Scored) -> Table:
    """F tests between successive nested models, or χ² tests if the scale is known, as in R.

    With smooths the tests are approximate, and use the reference degrees of freedom.
    """
    every = _gather(models, 2)
    labels, family = [m.call.formula for m in every], every[0].family
    if different := differs(every, [m.sample.y for m in every], labels):
        raise InputError(f"{different} were fitted to different rows or responses.")
    if len({sum(b.form.count for b in m.sample.recipe.broken.values()) for m in every}) > 1:
        raise InputError("These tests do not hold for knots. Use break_test or choose_knots.")
    if any(m.family != family for m in every):
        raise InputError("The models have different families or links. Use js.compare.")
    for a, b in itertools.pairwise(every):
        if not same_weights(a, b):
            raise InputError("The models have different weights, so they are not nested.")
        _require_nested(*sorted([a, b], key=lambda m: m.edf))
    # Under REML, the uncertainty in λ is charged as well.
    spent = [
        sum(m.ref_df.values()) + m.sample.recipe.formula.intercept + m.corrected_edf - m.edf
        for m in every
    ]
    left, deviance = every[0].n - np.array(spent), np.array([m.deviance for m in every])
    largest = every[int(left.argmin())]
    # Deviances at different values of a family's parameters cannot be subtracted.
    misfit = [-2 * largest.scale * m.loglik for m in every] if family.free else deviance
    df, gain = -np.diff(left, prepend=np.nan), -np.diff(misfit, prepend=np.nan)
    f = gain / np.where(df != 0, df, np.nan) / largest.scale
    f = np.where(f >= 0, f, np.nan)
    whole, part = ("rss", "sum_sq") if family.linear else ("deviance", "change")
    columns = {"df_resid": left, whole: deviance, "df": df, part: gain}
    p = f_tail(f, np.abs(df), left.min() if family.scaled else np.inf)
    return Table(model=labels, **columns, **statistic(largest, f, np.abs(df)), p=p)


def _on_one_scale(models: Sequence[Scored], labels: list[str]) -> AnyArray:
    """Log-likelihoods of the same observations, all of them probabilities or all densities."""
    for m, label in zip(models, labels, strict=True):
        if isinstance(m.family, Quasi):
            raise InputError(
                f"{label!r} has a quasi family, which has no likelihood. Use js.anova."
            )
    ys, counts = [m.sample.y for m in models], any(m.family.discrete for m in models)
    originals = [Original.of(m) for m in models]
    transformed = bool(differs(models, ys, labels)) or any(m.sample.power for m in models)
    if transformed and (different := differs(models, [o.y for o in originals], labels)):
        raise InputError(
            f"{different} were fitted to different rows or responses. Of transformations, "
            f"only {', '.join(NAMES)} of y or of y + c can be compared."
        )
    _require_comparable(models, labels)
    # A response of whole numbers counts as counts, unless a family treats it as continuous.
    rounded = counts or all(
        m.family.linear and not o.fractional for m, o in zip(models, originals, strict=True)
    )
    if counts and any(
        m.family.linear and (o.fractional or (o.transform and not transformed))
        for m, o in zip(models, originals, strict=True)
    ):
        raise InputError("A probability and a density can be compared only for whole numbers.")
    if not transformed and not counts:
        return np.array([m.loglik for m in models])
    loglik = np.array([o.loglik(rounded) for o in originals])
    if not np.isfinite(loglik).all():
        raise InputError("A square root of 0 has an infinite density. Use sqrt(y + c).")
    return loglik


def _require_comparable(models: Sequence[Scored], labels: list[str]) -> None:
    """Refuse likelihoods that measure the rows differently."""

    def atoms(m: Scored) -> int:
        """How many rows have a probability and not a density."""
        zeros = isinstance(m.family, Tweedie) * np.count_nonzero(m.weights * (m.sample.y == 0))
        return m.n if m.family.discrete else int(zeros)

    for (a, first), (b, second) in itertools.combinations(zip(models, labels, strict=True), 2):
        rounded = {a.family.linear, b.family.linear} == {True, False} and atoms(a) + atoms(b) == a.n
        if atoms(a) != atoms(b) and not rounded:
            raise InputError(
                f"The {a.family.name} family of {first!r} and the {b.family.name} family of "
                f"{second!r} mix probabilities with densities, which cannot be compared."
            )
        # Where the scale is known a weight repeats a row, and elsewhere it divides the variance.
        repeated = [
            m for m in (a, b) if not m.family.scaled and (m.weights[m.weights > 0] != 1).any()
        ]
        alike = len(repeated) == 2 and a.family.proportion == b.family.proportion
        if repeated and not (alike and same_weights(a, b)):
            raise InputError(f"{first!r} and {second!r} count their rows with different weights.")


def same_weights(a: Scored, b: Scored) -> bool:
    """Whether two models of the same rows weight them alike."""
    return np.allclose(a.weights[a.weights > 0], b.weights[b.weights > 0], rtol=1e-12, atol=0)


def _gather(models: Sequence[Scored], least: int) -> Sequence[Scored]:
    if len(models) < least or not all(isinstance(m, Scored) for m in models):
        raise InputError(f"Pass {least} or more models from lm, glm or gam, as separate arguments.")
    return models


def differs(models: Sequence[Scored], responses: Sequence[AnyArray], labels: list[str]) -> str:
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


def _require_nested(small: Scored, large: Scored) -> None:
    """A smooth holds other curves only approximately, so only a linear model is checked."""
    if len(large.lam) or large.sample.recipe.nonlinear:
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
