"""Name the columns that a fit cannot tell apart."""

import numpy as np

from jaxsmooth.fit.problem import CONCURVITY
from jaxsmooth.formula.recipe import Recipe
from jaxsmooth.models.estimate import Estimate
from jaxsmooth.status import warn

# Two columns this strongly correlated have their variances inflated 50,000-fold.
COLLINEARITY = 0.99999
NAMED = 10


def aliased(recipe: Recipe, fit: Estimate) -> list[str]:
    """The names of the working columns that were dropped."""
    return [_name(recipe, fit, column) for column in fit.lost(recipe.optional)]


def warn_of_collinearity(recipe: Recipe, fit: Estimate) -> None:
    """Warn of aliased columns, and of a pair from different predictors that nearly are."""
    if names := aliased(recipe, fit):
        more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
        warn(
            f"Aliased with earlier columns, and left out of the fit: "
            f"{', '.join(names[:NAMED])}{more}."
        )
    first, owner = int(recipe.formula.intercept), fit.layout.owner
    if len(recipe.terms) < 2:
        return
    centred = fit.working[first:, first : fit.layout.free]
    centred = centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    correlation = np.abs(centred.T @ centred)
    for i, j in np.argwhere(correlation > CONCURVITY) + first:
        a, b = recipe.terms[owner[i]], recipe.terms[owner[j]]
        if i >= j or a.reads & b.reads or i in fit.dropped or j in fit.dropped:
            continue
        if a.smooth or b.smooth or correlation[i - first, j - first] > COLLINEARITY:
            kind = "concurvity" if a.smooth or b.smooth else "collinearity"
            warn(
                f"{a.label} and {b.label} are almost the same predictor ({kind}): only their joint "
                "effect is well determined."
            )
            return


def _name(recipe: Recipe, fit: Estimate, column: int) -> str:
    owner = fit.layout.owner[column]
    if owner >= 0 and recipe.terms[owner].smooth:
        return f"the unpenalised part of {recipe.terms[owner].label}"
    return recipe.names[fit.layout.to_coef[:, column].argmax()]
