"""Links between the mean μ and the linear predictor η, for NumPy and JAX arrays alike."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import scipy.special

from jaxsmooth.arrays import AnyArray, namespace

Function = Callable[[AnyArray], AnyArray]


class Mean(NamedTuple):
    """μ, log μ and log(1 − μ). The logarithms keep their digits where μ rounds to 0 or 1."""

    value: AnyArray
    log: AnyArray
    log_rest: AnyArray

    @classmethod
    def of(cls, value: AnyArray) -> "Mean":
        """The mean with this value."""
        xp = namespace(value)
        return cls(value, xp.log(value), xp.log1p(-value))


class Link(NamedTuple):
    """η from μ; μ from η; and log |dμ/dη| from η. `mean` is NaN where η is out of range."""

    forward: Function
    mean: Callable[[AnyArray], Mean]
    log_slope: Function


def _special(x: AnyArray) -> Any:
    return jax.scipy.special if isinstance(x, jax.Array) else scipy.special


def _log(eta: AnyArray) -> Mean:
    return Mean.of(namespace(eta).exp(eta))._replace(log=eta)


def _logit(eta: AnyArray) -> Mean:
    xp = namespace(eta)
    # Both branches are the same smooth function, so every derivative is right at 0.
    size = xp.where(eta > 0, eta, -eta)
    tail = xp.log1p(xp.exp(-size))
    log, log_rest = xp.where(eta > 0, 0, eta) - tail, xp.where(eta > 0, -eta, 0) - tail
    return Mean(xp.exp(log), log, log_rest)


def _probit(eta: AnyArray) -> Mean:
    special = _special(eta)
    return Mean(special.ndtr(eta), special.log_ndtr(eta), special.log_ndtr(-eta))


def _cloglog(eta: AnyArray) -> Mean:
    xp = namespace(eta)
    rate = xp.exp(xp.minimum(eta, 30))
    small = eta < -9
    mean = -xp.expm1(-xp.where(small, 1, rate))
    log = xp.where(small, eta - rate / 2 + rate**2 / 24, xp.log(mean))
    return Mean(-xp.expm1(-rate), log, -rate)


def _power(power: float) -> Link:
    """η = μ^power. An even root needs a positive η."""

    def mean(eta: AnyArray) -> Mean:
        xp = namespace(eta)
        log = xp.log(eta) / power
        return Mean.of(1 / eta if power == -1 else xp.exp(log))._replace(log=log)

    def log_slope(eta: AnyArray) -> AnyArray:
        return (1 / power - 1) * namespace(eta).log(abs(eta)) - math.log(abs(power))

    return Link(lambda mu: mu**power, mean, log_slope)


UNIT_LINKS = ("logit", "probit", "cloglog")
FALLING_LINKS = ("inverse", "1/mu^2")
LINKS = {
    "identity": Link(lambda mu: mu, Mean.of, lambda eta: 0 * eta),
    "log": Link(lambda mu: namespace(mu).log(mu), _log, lambda eta: eta),
    "inverse": _power(-1),
    "sqrt": _power(0.5),
    "1/mu^2": _power(-2),
    "logit": Link(lambda mu: _special(mu).logit(mu), _logit, lambda eta: sum(_logit(eta)[1:])),
    "probit": Link(
        lambda mu: _special(mu).ndtri(mu), _probit, lambda eta: -(eta**2 + math.log(math.tau)) / 2
    ),
    "cloglog": Link(
        lambda mu: namespace(mu).log(-namespace(mu).log1p(-mu)),
        _cloglog,
        lambda eta: eta + _cloglog(eta).log_rest,
    ),
}
