"""The beta family."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.families.family import ByDensity, Parameter, Theta
from jaxsmooth.families.links import Mean
from jaxsmooth.families.special import log_gamma, trigamma
from jaxsmooth.families.variates import positive


@dataclass(frozen=True)
class Beta(ByDensity):
    """Proportions with the variance μ(1 − μ) / (1 + theta)."""

    link: str = "logit"
    theta: float | None = None
    name, parameters, proportion = "beta", (Parameter("theta"),), True
    expects, draws_weighted = "strictly between 0 and 1", False

    def log_density(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        a, b = _shapes(mu, theta)
        log_beta = log_gamma(a) + log_gamma(b) - log_gamma(theta["theta"])
        return (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-y) - log_beta

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return mu.log + mu.log_rest - jnp.log1p(theta["theta"])

    def log_information(self, mu: Mean, theta: Theta) -> jax.Array:
        a, b = _shapes(mu, theta)
        return jnp.log(theta["theta"] ** 2 * (trigamma(a) + trigamma(b)))

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        return 0.005 + 0.99 * y

    def guess(self, y: jax.Array, mu: Mean, share: jax.Array) -> Theta:
        ratio = share @ (mu.value * (1 - mu.value)) / (share @ (y - mu.value) ** 2)
        return {"theta": jnp.clip(ratio - 1, 0.1, 1e6)}

    def admits(self, y: AnyArray) -> AnyArray:
        return (y > 0) & (y < 1)

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        return 2 * [special.betainc(mu * theta["theta"], (1 - mu) * theta["theta"], y)]

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        y = jax.random.beta(key, mu * theta["theta"], (1 - mu) * theta["theta"], dtype=mu.dtype)
        return jnp.minimum(positive(y), 1 - jnp.finfo(y.dtype).epsneg)


def _shapes(mu: Mean, theta: Theta) -> tuple[jax.Array, jax.Array]:
    return theta["theta"] * jnp.exp(mu.log), theta["theta"] * jnp.exp(mu.log_rest)
