"""Candidate models, compared by cross-validation on the same folds, or by their knots' BIC."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.bases.segments import MAX_KNOTS
from jaxsmooth.models import breaks, comparison
from jaxsmooth.models.resampling import Resampled
from jaxsmooth.models.subject import column
from jaxsmooth.report.table import Table
from jaxsmooth.status import FitWarning, InputError, has_failed


def compare_cv(*models: Any, **options: Any) -> Table:
    """Rank models by their error on the same folds. `options` are those of `cross_validate`.

    Pass the models one by one, as a list, or as a dict by label. `delta` is a model's `score` less
    the best, and `delta_se` is its standard error from paired folds. `within_se` marks scores
    within one `se` of the best. A fold in which any model fails is left out for all. The default
    loss is the deviance if the models share a family, and otherwise the squared error.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> models = {d: js.lm(f"Species ~ poly(logarea, {d})", islands) for d in (1, 2, 3)}
    >>> js.compare_cv(models, folds=5, repeats=20)["model"].tolist()[-1]
    1
    """
    given = (
        models[0] if len(models) == 1 and isinstance(models[0], Mapping | list | tuple) else models
    )
    every = [*(given.values() if isinstance(given, Mapping) else given)]
    if not every or not all(isinstance(m, Resampled) for m in every):
        raise InputError("Pass models from lm, glm or gam: one by one, as a list or as a dict.")
    labels = [*given] if isinstance(given, Mapping) else [m.call.formula for m in every]
    first = every[0]
    if different := comparison.differs(every, [m.sample.y for m in every], labels):
        raise InputError(f"{different} were fitted to different rows or responses.")
    if not all(comparison.same_weights(first, m) and len(m.rows) == len(first.rows) for m in every):
        raise InputError("The models have different weights, so their errors cannot be compared.")
    alike = all(replace(m.family, link=first.family.link) == first.family for m in every)
    if options.setdefault("loss", "deviance" if alike else "squared") == "deviance" and not alike:
        raise InputError("Deviances of different families cannot be compared. Use loss='squared'.")
    for name in options.keys() & {"groups", "strata", "time"}:
        options[name] = column(first, name, options[name])
    folder = options.pop("checkpoint", None)
    runs = [
        m.cross_validate(**options, checkpoint=folder and Path(folder, f"model-{i}"))
        for i, m in enumerate(every)
    ]
    status = np.max([run.status for run in runs], axis=0)
    if has_failed(status).all():
        worst = labels[int(np.argmax([run.n_failed for run in runs]))]
        raise InputError(f"No fold could be fitted by every model. {worst!r} failed most often.")
    runs = [replace(run, status=status) for run in runs]
    score = np.array([run.score for run in runs])
    best = runs[score.argmin()]
    columns = {
        "model": np.array(
            labels if np.ndim(np.array(labels, object)) == 1 else [*map(str, labels)]
        ),
        "edf": np.array([m.edf for m in every]),
        "score": score,
        "se": np.array([run.se for run in runs]),
        "delta": score - best.score,
        "delta_se": np.array([replace(run, errors=run.errors - best.errors).se for run in runs]),
        "within_se": score <= best.score + best.se,
    }
    return Table(**{name: values[score.argsort(stable=True)] for name, values in columns.items()})


class Choice(NamedTuple):
    """The best `model`, and the `table` of all candidates from best to worst."""

    model: Any
    table: Table


def choose_knots(m: Any, most: int | None, by: str, variable: str | None, options: Any) -> Choice:
    """See `Model.choose_knots`."""
    found, by = breaks.terms(m), inputs.choice("by", by, ["bic", "cv"])
    only = next(iter(found)) if variable is None and len(found) == 1 else variable
    term, broken = found[inputs.choice("variable", only, found)]
    node = term.variables[0]
    most = inputs.integer("most", broken.form.count if most is None else most, 0, MAX_KNOTS)
    named = {key: arg.text for key, arg in zip(node.keywords, node.args, strict=True) if key}
    if "slopes" in named or (options and by == "bic"):
        raise InputError(
            "Fixed slopes set the number of knots."
            if "slopes" in named
            else f"{next(iter(options))} needs by='cv'."
        )
    rest = "".join(
        f", {key} = {text}" for key, text in named.items() if key not in ("x", "n", "start")
    )
    source, start, end = node.place
    models: dict[Any, Any] = {}
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        for count in range(most + 1):
            # Two flat ends need a segment between them, or a jump.
            if count != 1 or len(broken.form.fixed) < 2 or broken.form.jump:
                text = f"{source[:start]}seg({node.args[0].text}, {count}{rest}){source[end:]}"
                models[count] = m.of(replace(m.call, formula=text))
    if by == "cv":
        columns = dict(compare_cv(models, **options))
        counts = columns.pop("model")
    else:
        counts = np.array(sorted(models, key=lambda count: models[count].bic))
        columns = {
            name: np.array([getattr(models[c], name) for c in counts])
            for name in ["n_params", "loglik", "bic"]
        }
    statuses = [models[count].status.name for count in counts]
    return Choice(models[counts[0]], Table(knots=counts, **columns, status=statuses))
