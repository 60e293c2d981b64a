"""The Tweedie family: a Poisson number of gamma amounts, so that exact zeros occur."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.families.family import Family, Parameter, Theta
from jaxsmooth.families.links import Mean
from jaxsmooth.families.special import log_gamma, log_or_zero
from jaxsmooth.families.variates import poisson, positive, unit_gamma

# The density is a sum over the number of amounts (Dunn and Smyth, 2005). Its terms form a smooth
# peak, so this many, taken at a stride that suits the peak's width, give it to about 1e-9.
TERMS = 40


@dataclass(frozen=True)
class Tweedie(Family):
    """Variance scale·μ^power, with the power between 1.01 and 1.99."""

    link: str = "log"
    power: float | None = None
    name, scaled, expects = "tweedie", True, "0 or more"
    parameters = (Parameter("power", 1.01, 1.99),)

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        p = theta["power"]
        low, high = (jnp.exp(q * mu.log) / q for q in (1 - p, 2 - p))
        return 2 * (_peak(y, p) - y * low + high)

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        p, log_y, log_phi = theta["power"], log_or_zero(y), jnp.log(scale / w)
        shape = (2 - p) / (p - 1)
        rate = shape * (log_y - jnp.log(p - 1)) - (1 + shape) * log_phi - jnp.log(2 - p)
        mode = jnp.exp((2 - p) * log_y - log_phi) / (2 - p)
        stride = jnp.maximum(jnp.floor(jnp.sqrt(mode * (p - 1)) / 1.5), 1)
        first = jnp.maximum(jnp.floor(mode) - TERMS // 2 * stride, 1)
        j = first[None] + jnp.outer(jnp.arange(TERMS, dtype=y.dtype), stride)
        terms = j * rate[None] - log_gamma(j + 1) - log_gamma(j * shape)
        series = jax.nn.logsumexp(terms, axis=0) + jnp.log(stride)
        return jnp.where(y > 0, series - log_y + _peak(y, p) * w / scale, 0)

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array:
        return theta["power"] * mu.log

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        return y + 0.1 * (w @ y) / w.sum()

    def guess(self, y: jax.Array, mu: Mean, share: jax.Array) -> Theta:
        return {"power": jnp.array(1.5, y.dtype)}

    def admits(self, y: AnyArray) -> AnyArray:
        return y >= 0

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        p = theta["power"]
        count, shape = w * mu ** (2 - p) / (scale * (2 - p)), (2 - p) / (p - 1)
        stride = np.maximum(np.sqrt(count * (p - 1)) // 2, 1)
        first, total = np.maximum(np.floor(count - 8 * np.sqrt(count)), 1), np.exp(-count)
        for step in range(int(np.max((16 * np.sqrt(count) + 16) / stride))):
            j = first + step * stride
            chance = stride * np.exp(j * np.log(count) - count - special.gammaln(j + 1))
            total = total + chance * special.gammainc(j * shape, y * count * shape / mu)
        return np.where(y > 0, total, 0), total

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        p, (first, second) = theta["power"], jax.random.split(key)
        expected = positive(w * mu ** (2 - p) / (scale * (2 - p)))
        count = poisson(first, expected)
        return mu * count / expected * unit_gamma(second, count.clip(1) * (2 - p) / (p - 1))


def _peak(y: jax.Array, p: jax.Array) -> jax.Array:
    return jnp.where(y > 0, jnp.exp((2 - p) * log_or_zero(y)), 0) / ((1 - p) * (2 - p))
