"""The binomial family."""

from dataclasses import dataclass

import jax
import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.families.family import Family, Theta
from jaxsmooth.families.links import Mean
from jaxsmooth.families.special import log_gamma, log_or_zero


@dataclass(frozen=True)
class Binomial(Family):
    """y is the share of successes, and the prior weight is the number of trials."""

    link: str = "logit"
    name, canonical, expects = "binomial", "logit", "between 0 and 1"
    discrete, proportion = True, True

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        return 2 * (_kernel(y) - y * mu.log - (1 - y) * mu.log_rest)

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        return log_gamma(w + 1) - log_gamma(w * y + 1) - log_gamma(w - w * y + 1) + w * _kernel(y)

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return mu.log + mu.log_rest

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        return (w * y + 0.5) / (w + 1)

    def admits(self, y: AnyArray) -> AnyArray:
        return (y >= 0) & (y <= 1)

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        trials = np.maximum(np.round(w), 1)
        successes = np.round(trials * y) + np.array([[0], [1]])
        return special.betainc(np.maximum(trials - successes + 1, 0), successes, 1 - mu)

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        return jax.random.binomial(key, w.round(), mu, dtype=mu.dtype) / w.round()


def _kernel(y: jax.Array) -> jax.Array:
    return y * log_or_zero(y) + (1 - y) * log_or_zero(1 - y)
