"""Quasi-likelihoods, which state only how the variance depends on the mean."""

from dataclasses import dataclass

import jax

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.families._binomial import Binomial
from jaxsmooth.families._continuous import Gamma, Gaussian, InverseGaussian
from jaxsmooth.families._counts import Poisson
from jaxsmooth.families.family import Family, Theta
from jaxsmooth.families.links import Mean

VARIANCES = {
    "constant": Gaussian(),
    "mu(1-mu)": Binomial(),
    "mu": Poisson(),
    "mu^2": Gamma(),
    "mu^3": InverseGaussian(),
}


@dataclass(frozen=True)
class Quasi(Family):
    """The deviance of the exponential family with this `variance`, and a free scale."""

    variance: str = "constant"
    name, scaled = "quasi", True

    def __post_init__(self) -> None:
        base = VARIANCES[inputs.choice("variance", self.variance, VARIANCES)]
        for name in ["canonical", "expects", "proportion"]:
            object.__setattr__(self, name, getattr(base, name))
        super().__post_init__()

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        return VARIANCES[self.variance].deviance(y, mu, theta)

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array | None:
        return VARIANCES[self.variance].log_variance(mu, theta)

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        if self.variance == "mu":  # Any unit of y will do.
            return y + 0.1 * (w @ y) / w.sum()
        return VARIANCES[self.variance].start(y, w)

    def admits(self, y: AnyArray) -> AnyArray:
        return VARIANCES[self.variance].admits(y)


@dataclass(frozen=True)
class QuasiPoisson(Quasi):
    """Variance scale·μ."""

    link: str = "log"
    variance: str = "mu"
    name = "quasipoisson"


@dataclass(frozen=True)
class QuasiBinomial(Quasi):
    """Variance scale·μ(1 − μ)."""

    link: str = "logit"
    variance: str = "mu(1-mu)"
    name = "quasibinomial"
