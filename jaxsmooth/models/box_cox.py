"""Estimate the power of a response `boxcox(y)`, by profiling the model's own criterion."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from jaxsmooth.fit.options import Options
from jaxsmooth.formula.functions import boxcox
from jaxsmooth.models import least_squares
from jaxsmooth.models.layout import Layout
from jaxsmooth.models.sample import Sample
from jaxsmooth.status import InputError, warn

LIMIT = 3.0
# Beside the 1 that is taken from it, y^power must keep at least half of its digits.
SMALLEST = 1e-8


def asked(sample: Sample) -> bool:
    """Whether the response leaves its power to be estimated."""
    node = sample.recipe.formula.response
    own = "boxcox" in sample.recipe.functions
    return node is not None and node.calls("boxcox") and len(node.args) == 1 and not own


def transform(sample: Sample, layout: Layout, options: Options) -> Sample:
    """The sample at the best power. Until then, its y is the logarithm."""
    if not options.family.linear:
        raise InputError("Only the gaussian family can estimate the power of boxcox().")
    if sample.recipe.nonlinear:
        raise InputError("With seg() or in nls, give boxcox() its power.")
    n, used = sample.n, slice(None) if sample.weights is None else sample.weights > 0
    middle = sample.y[used].mean()
    # An intercept absorbs a constant, so the search can do without the one that costs digits.
    origin = middle * sample.recipe.formula.intercept
    ratio = np.exp(sample.y - origin)

    def criterion(power: float) -> float:
        z = boxcox(ratio, power) * np.exp(power * origin)
        fit = least_squares.estimate(replace(sample, y=z), layout, options)
        if options.likelihood:
            fixed = 0 if options.method == "ML" else layout.free - len(fit.dropped)
            return fit.score - (n / options.gamma - fixed) * power * middle
        left = max(n - options.gamma * fit.edf, 1e-9)
        return n * (np.log(fit.rss / left**2) / 2 - power * middle)

    power = optimize.minimize_scalar(criterion, bounds=(-LIMIT, LIMIT), options={"xatol": 1e-6}).x
    if abs(power) > LIMIT - 1e-3:
        warn(
            f"The Box–Cox power stopped at its limit of {power:.0f}. y may vary too little for one."
        )
    if power * middle < np.log(SMALLEST):
        raise InputError(
            f"At the Box–Cox power {power:.3g}, the response's units lose its digits. Divide it by "
            f"a typical value, such as {np.exp(middle):.1g}."
        )
    return replace(sample, y=boxcox(np.exp(sample.y), power), power=float(power))
