"""The log-gamma function, in forms whose differences keep their digits and that compile small."""

import functools
import math

import jax
import jax.numpy as jnp

# Stirling's series, which reaches float64's precision from SHIFT on.
SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
SHIFT = 8


def log_gamma(x: jax.Array) -> jax.Array:
    """log Γ(x), for x > 0."""
    return _leading(x, 0) + math.log(math.tau) / 2 + stirling_error(x, 0)


def log_rising(x: jax.Array, steps: jax.Array) -> jax.Array:
    """log Γ(x + steps) − log Γ(x) − steps·log x, which tends to 0 as x grows."""
    leading = (x + steps - 0.5) * jnp.log1p(steps / x) - steps
    return leading + stirling_error(x + steps, 0) - stirling_error(x, 0)


def trigamma(x: jax.Array) -> jax.Array:
    """The second derivative of log Γ."""
    return _leading(x, 2) + stirling_error(x, 2)


def log_or_zero(x: jax.Array) -> jax.Array:
    """log x, or 0 at 0, for use in x·log x."""
    return jnp.log(jnp.where(x > 0, x, 1))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def stirling_error(x: jax.Array, order: int) -> jax.Array:
    """A derivative of log Γ(x) − (x − ½) log x + x − ½ log 2π."""
    small = x < SHIFT
    z = jnp.where(small, x + SHIFT, x)
    inverse, series = 1 / z, jnp.zeros_like(z)
    for k in reversed(range(len(SERIES))):
        series = series * inverse**2 + SERIES[k] * math.perm(2 * k + order, order)
    series *= (-1) ** order * inverse ** (order + 1)
    if order:
        steps = sum((1 / (x + i)) ** order for i in range(SHIFT))
        steps *= -((-1) ** order) * math.factorial(order - 1)
    else:
        steps = jnp.log(math.prod(x + i for i in range(SHIFT)))
    return series + jnp.where(small, _leading(z, order) - _leading(x, order) - steps, 0)


stirling_error.defjvp(
    lambda order, x, dx: (stirling_error(x[0], order), dx[0] * stirling_error(x[0], order + 1))
)


def _leading(x: jax.Array, order: int) -> jax.Array:
    """A derivative of (x − ½) log x − x."""
    if order < 2:
        return jnp.log(x) - 0.5 / x if order else (x - 0.5) * jnp.log(x) - x
    factor = (-1) ** order * math.factorial(order - 2)
    return factor * (1 / x) ** (order - 1) * (1 + (order - 1) / (2 * x))
