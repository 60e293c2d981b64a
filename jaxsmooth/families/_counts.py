"""Families of counts. A prior weight multiplies the log-likelihood."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.families.family import ByDensity, Family, Parameter, Theta
from jaxsmooth.families.links import Mean
from jaxsmooth.families.special import log_or_zero, stirling_error
from jaxsmooth.families.variates import poisson, positive, unit_gamma

# The least overdispersion that a search starts from.
LEAST_EXCESS = 0.05


@dataclass(frozen=True)
class _Counts(Family):
    link: str = "log"
    expects, discrete = "a count, not below 0", True

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        return y + 0.1

    def admits(self, y: AnyArray) -> AnyArray:
        return y >= 0


@dataclass(frozen=True)
class Poisson(_Counts):
    """Variance μ."""

    name, canonical = "poisson", "log"

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        return 2 * (y * (log_or_zero(y) - mu.log) - y + mu.value)

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        return w * _poisson_peak(y)

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return mu.log

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        return special.gammaincc(y, mu), special.gammaincc(y + 1, mu)

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        """With a weight, the mean of that many counts."""
        return poisson(key, w * mu) / w


@dataclass(frozen=True)
class NegativeBinomial(_Counts):
    """NB-2: variance μ + μ²/theta."""

    theta: float | None = None
    name, parameters, draws_weighted = "nb", (Parameter("theta"),), False

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        return 2 * _fall(y, mu, theta["theta"])

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        return w * _peak(y, theta["theta"])

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return mu.log + jnp.log1p(mu.value / theta["theta"])

    def guess(self, y: jax.Array, mu: Mean, share: jax.Array) -> Theta:
        return {"theta": share @ mu.value / _excess(y, mu, share)}

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        return _cdf(y, mu, theta["theta"])

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        return _sample(key, mu, jnp.full_like(mu, theta["theta"]))


@dataclass(frozen=True)
class NegativeBinomial1(_Counts, ByDensity):
    """NB-1: variance (1 + alpha)·μ."""

    alpha: float | None = None
    name, parameters, observed = "nb1", (Parameter("alpha"),), True
    draws_weighted = False

    def log_density(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        size = mu.value / theta["alpha"]
        return _peak(y, size) - _fall(y, mu, size)

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return mu.log + jnp.log1p(theta["alpha"])

    def guess(self, y: jax.Array, mu: Mean, share: jax.Array) -> Theta:
        return {"alpha": _excess(y, mu, share)}

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        return _cdf(y, mu, mu / theta["alpha"])

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        return _sample(key, mu, positive(mu / theta["alpha"]))


def _poisson_peak(y: jax.Array) -> jax.Array:
    """The log probability of y at the mean y."""
    count = jnp.where(y > 0, y, 1)
    return jnp.where(y > 0, -jnp.log(math.tau * count) / 2 - stirling_error(count, 0), 0)


def _peak(y: jax.Array, size: jax.Array) -> jax.Array:
    """The same for the negative binomial."""
    errors = stirling_error(y + size, 0) - stirling_error(size, 0)
    return _poisson_peak(y) - jnp.log1p(y / size) / 2 + errors


def _fall(y: jax.Array, mu: Mean, size: jax.Array) -> jax.Array:
    """How far it falls at another mean. No terms of the order of y cancel, to spare float32."""
    rarity = jax.nn.softplus(jnp.log(size) - mu.log) - jnp.log1p(size / jnp.where(y > 0, y, 1))
    return y * rarity - size * (jnp.log1p(y / size) - jnp.log1p(mu.value / size))


def _excess(y: jax.Array, mu: Mean, share: jax.Array) -> jax.Array:
    """The variance over the mean, less 1."""
    return jnp.fmax(share @ (y - mu.value) ** 2 / (share @ mu.value) - 1, LEAST_EXCESS)


def _sample(key: jax.Array, mu: jax.Array, size: jax.Array) -> jax.Array:
    first, second = jax.random.split(key)
    return poisson(first, mu * unit_gamma(second, size))


def _cdf(y: AnyArray, mu: AnyArray, size: AnyArray) -> AnyArray:
    return special.betaincc(y + np.array([[0], [1]]), size, mu / (mu + size))
