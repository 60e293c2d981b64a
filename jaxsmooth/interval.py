"""A band around a fit."""

import numpy as np
from scipy.special import ndtri

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, namespace, pytree
from jaxsmooth.families import Family


@pytree
class Interval:
    """A band around a fit. If it comes from replicates, `n_failed` were left out of it."""

    fit: AnyArray
    se: AnyArray
    lower: AnyArray
    upper: AnyArray
    n_failed: AnyArray = 0

    @classmethod
    def around(
        cls, fit: AnyArray, se: AnyArray, multiple: AnyArray, n_failed: AnyArray = 0
    ) -> "Interval":
        """The fit ± a multiple of `se`."""
        return cls(fit, se, fit - multiple * se, fit + multiple * se, n_failed)

    def through_link(self, family: Family) -> "Interval":
        """A band for the mean: the same limits, and the standard error by the delta method."""
        if family.linear:
            return self
        xp = namespace(self.fit)
        with np.errstate(all="ignore"):
            se = self.se * xp.exp(family.functions.log_slope(self.fit))
        ends = family.mean(self.lower), family.mean(self.upper)
        lower, upper = xp.minimum(*ends), xp.maximum(*ends)
        if family.link == "inverse" and family.admits(np.float64(-1)):
            pole = self.lower * self.upper < 0
            lower, upper = xp.where(pole, -np.inf, lower), xp.where(pole, np.inf, upper)
        return Interval(family.mean(self.fit), se, lower, upper, self.n_failed)


def normal_multiple(level: object) -> float:
    """The normal quantile that gives a two-sided interval this level."""
    return float(ndtri((1 + inputs.level(level)) / 2))


def student(z: AnyArray, df: AnyArray) -> AnyArray:
    """From a normal quantile to Student's, by Fisher's series, which can be traced.

    At the 95% level it is within 0.1% from 4 degrees of freedom on.
    """
    u, s = 1 / namespace(df).maximum(df, 1), z * z
    third = (((3 * s + 19) * s + 17) * s - 15) / 384
    fourth = ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160
    return z * (
        1 + u * ((s + 1) / 4 + u * (((5 * s + 16) * s + 3) / 96 + u * (third + u * fourth)))
    )
