"""The scaled t family, for noise with heavy tails."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.families.family import Family, Parameter, Theta
from jaxsmooth.families.links import Mean
from jaxsmooth.families.special import log_rising

# First guesses pull in what lies this many interquartile ranges out.
FENCE = 5


@dataclass(frozen=True)
class ScaledT(Family):
    """(y − μ) / sigma has a t distribution on `df` degrees of freedom, 3 at least."""

    df: float | None = None
    sigma: float | None = None
    name, parameters = "scaled_t", (Parameter("df", 3), Parameter("sigma"))
    robust, draws_weighted = True, False

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        return (theta["df"] + 1) * jnp.log1p(((y - mu.value) / theta["sigma"]) ** 2 / theta["df"])

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        half = jnp.array(0.5, y.dtype)
        return w * (log_rising(theta["df"] / 2, half) - jnp.log(math.tau**0.5 * theta["sigma"]))

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return jnp.full_like(mu.value, 2 * jnp.log(theta["sigma"]) - jnp.log1p(-2 / theta["df"]))

    def log_information(self, mu: Mean, theta: Theta) -> jax.Array:
        share = (theta["df"] + 1) / (theta["df"] + 3)
        return jnp.full_like(mu.value, jnp.log(share) - 2 * jnp.log(theta["sigma"]))

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        low, high = _quartiles(y, w)
        reach = jnp.where(high > low, FENCE * (high - low), jnp.inf)
        return y.clip(low - reach, high + reach)

    def guess(self, y: jax.Array, mu: Mean, share: jax.Array) -> Theta:
        sizes = jnp.abs(y - mu.value)
        sigma = (
            1.3 * (share @ jnp.sqrt(jnp.minimum(sizes, FENCE * _quartiles(sizes, share)[1]))) ** 2
        )
        return {"df": jnp.array(6, y.dtype), "sigma": jnp.where(sigma > 0, sigma, 1)}

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        return 2 * [special.stdtr(theta["df"], (y - mu) / theta["sigma"])]

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        return mu + theta["sigma"] * jax.random.t(key, theta["df"], mu.shape, mu.dtype)


def _quartiles(values: jax.Array, weights: jax.Array) -> jax.Array:
    used = jnp.where(weights > 0, jax.lax.stop_gradient(values), jnp.nan)
    return jnp.nanquantile(used, jnp.array([0.25, 0.75], values.dtype))
