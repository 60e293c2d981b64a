"""The exponential families of a continuous response. A prior weight divides the variance."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.families.family import Family, Theta
from jaxsmooth.families.links import Mean
from jaxsmooth.families.special import stirling_error
from jaxsmooth.families.variates import positive, unit_gamma


@dataclass(frozen=True)
class Gaussian(Family):
    """Constant variance."""

    name, scaled, canonical = "gaussian", True, "identity"

    @property
    def linear(self) -> bool:
        return self.link == "identity"

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        return (y - mu.value) ** 2

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        return jnp.log(w / (math.tau * scale)) / 2

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return jnp.zeros_like(mu.value)

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        return 2 * [special.ndtr((y - mu) * np.sqrt(w / scale))]

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        return mu + jnp.sqrt(scale / w) * jax.random.normal(key, mu.shape, mu.dtype)


@dataclass(frozen=True)
class Gamma(Family):
    """Variance scale·μ²."""

    link: str = "inverse"
    name, scaled, canonical, expects = "gamma", True, "inverse", "positive"

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        ratio = jnp.log(y) - mu.log
        return 2 * (jnp.expm1(ratio) - ratio)

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        return jnp.log(w / (math.tau * scale)) / 2 - stirling_error(w / scale, 0) - jnp.log(y)

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return 2 * mu.log

    def admits(self, y: AnyArray) -> AnyArray:
        return y > 0

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        return 2 * [special.gammainc(w / scale, w / scale * y / mu)]

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        return positive(mu * unit_gamma(key, w / scale))


@dataclass(frozen=True)
class InverseGaussian(Family):
    """Variance scale·μ³."""

    link: str = "1/mu^2"
    name, scaled, canonical, expects = "inverse_gaussian", True, "1/mu^2", "positive"

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        return (y * jnp.exp(-mu.log) - 1) ** 2 / y

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        return -(jnp.log(math.tau * scale / w) + 3 * jnp.log(y)) / 2

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return 3 * mu.log

    def admits(self, y: AnyArray) -> AnyArray:
        return y > 0

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        root = np.sqrt(w / (scale * y))
        mirrored = np.exp(2 * w / (scale * mu) + special.log_ndtr(-root * (y / mu + 1)))
        return 2 * [special.ndtr(root * (y / mu - 1)) + mirrored]

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        """One of two roots of a χ² variate (Michael, Schucany and Haas, 1976)."""
        first, second = jax.random.split(key)
        half = jax.random.normal(first, mu.shape, mu.dtype) ** 2 * mu * scale / (2 * w)
        ratio = 1 + half + jnp.sqrt(half * (half + 2))
        larger = jax.random.uniform(second, mu.shape, mu.dtype) * (1 + ratio) < 1
        return mu * jnp.where(larger, ratio, 1 / ratio)
