"""Response distributions. Pass one as `family=`, or pass its name for the default link.

>>> import jaxsmooth as js
>>> js.families.NegativeBinomial(link="sqrt", theta=2)
NegativeBinomial(link='sqrt', theta=2.0)
"""

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.families._beta import Beta
from jaxsmooth.families._binomial import Binomial
from jaxsmooth.families._continuous import Gamma, Gaussian, InverseGaussian
from jaxsmooth.families._counts import NegativeBinomial, NegativeBinomial1, Poisson
from jaxsmooth.families._custom import custom
from jaxsmooth.families._quasi import Quasi, QuasiBinomial, QuasiPoisson
from jaxsmooth.families._scaled_t import ScaledT
from jaxsmooth.families._tweedie import Tweedie
from jaxsmooth.families.family import Family
from jaxsmooth.status import InputError, warn

__all__ = [
    "Beta",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "NegativeBinomial",
    "NegativeBinomial1",
    "Poisson",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "ScaledT",
    "Tweedie",
    "custom",
]

NAMED = {
    family.name: family
    for family in (
        *(Gaussian(), Binomial(), Poisson(), Gamma(), InverseGaussian()),
        *(Quasi(), QuasiPoisson(), QuasiBinomial()),
        *(NegativeBinomial(), NegativeBinomial1(), Tweedie(), Beta(), ScaledT()),
    )
}
IN_R = {
    "Gamma": "gamma",
    "inverse.gaussian": "inverse_gaussian",
    "tw": "tweedie",
    "betar": "beta",
    "scat": "scaled_t",
}


def read(family: object) -> Family:
    """The family that an argument stands for."""
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    if isinstance(family, Family):
        return family
    return NAMED[inputs.choice("family", IN_R.get(str(family), family), NAMED)]


def check_response(family: Family, name: str, y: AnyArray, weights: AnyArray) -> None:
    """Refuse concrete values that the family cannot take, and warn of fractional counts."""
    y, weights = y[weights > 0], weights[weights > 0]
    if len(bad := y[~family.admits(y)]):
        raise InputError(
            f"For the {family.name} family, {name} must be {family.expects}. That fails in "
            f"{inputs.count(len(bad), 'row')}, first at {bad[0]:g}."
        )
    counts = y * weights if family.proportion else y
    if family.discrete and ((np.abs(counts - counts.round()) > 1e-3) & (y % 1 != 0)).any():
        remedy = "give the trials as weights" if family.proportion else "use an offset for rates"
        warn(
            f"{name} stands for counts that are not whole, so the {family.name} likelihood and "
            f"standard errors may mislead. Use a quasi family, or {remedy}."
        )
