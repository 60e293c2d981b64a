"""The left-hand side of a formula, as a family takes it."""

import numpy as np
from scipy import special

from jaxsmooth import families
from jaxsmooth.arrays import AnyArray
from jaxsmooth.families import Family
from jaxsmooth.formula.factors import Factor, training_levels
from jaxsmooth.formula.functions import number
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.syntax import Node


def read(
    node: Node, scope: Scope, family: Family, weights: AnyArray | None
) -> tuple[AnyArray, AnyArray | None, str | None]:
    """y; the trials, for columns of successes and failures; the level counted, for labels."""
    y, trials, success = scope.variable(node), None, None
    binomial = family.proportion and family.admits(np.float64(0))
    if isinstance(y, Factor):
        if not binomial:
            raise node.place.error(
                "The response must be numbers, not text or a factor. For two labels, use "
                "family='binomial'."
            )
        levels = y.levels if y.declared and len(y.levels) == 2 else training_levels(node, y)
        if len(levels) > 2:
            raise node.place.error(
                f"A binomial response has two labels, not {len(levels)}. Say which is a success, "
                f"as in I({node.text} == {levels[-1]!r})."
            )
        y, success = y.recoded(levels).codes, levels[1]
    elif y.ndim > 1:
        if not binomial or y.shape[1] != 2:
            raise node.place.error(
                "The response must be numbers, not several columns. Only a binomial one may be "
                "cbind(successes, failures)."
            )
        if (y < 0).any():
            raise node.place.error("Successes and failures must not be negative.")
        trials = number(y).sum(1)
        y = y[:, 0] / np.where(trials > 0, trials, 1)
    y = number(y)
    if not family.linear:
        prior = np.ones(len(y)) if weights is None else weights
        families.check_response(
            family, node.text, y, prior if trials is None else trials * (prior > 0)
        )
    return y, trials, success


def repeats(y: AnyArray, weights: AnyArray, trials: AnyArray | None) -> float:
    """What the log-likelihood gains when prior weights repeat rows of `trials`, and add none."""
    if trials is None:
        return 0.0

    def log_choose(n: AnyArray) -> AnyArray:
        return -np.log1p(n) - special.betaln(n * y + 1, n - n * y + 1)

    return float(
        np.sum(weights / np.where(trials > 0, trials, 1) * log_choose(trials) - log_choose(weights))
    )
