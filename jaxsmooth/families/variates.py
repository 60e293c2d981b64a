"""Random variates that several families draw."""

import jax
import jax.numpy as jnp

# JAX draws Poisson variates in float32, which distorts those with a larger mean than this.
LARGE_MEAN = 2000.0


def poisson(key: jax.Array, mean: jax.Array) -> jax.Array:
    """Counts. For a large mean, the Cornish–Fisher series is right to within 1 / mean."""
    first, second = jax.random.split(key)
    z = jax.random.normal(second, mean.shape, mean.dtype)
    large = jnp.round(mean + jnp.sqrt(mean) * z + (z * z - 1) / 6)
    small = jax.random.poisson(first, jnp.minimum(mean, LARGE_MEAN), dtype=jnp.int32)
    return jnp.where(mean > LARGE_MEAN, large, small.astype(mean.dtype))


def unit_gamma(key: jax.Array, shape: jax.Array) -> jax.Array:
    """Gamma variates with mean 1."""
    return jax.random.gamma(key, shape, dtype=shape.dtype) / shape


def positive(values: jax.Array) -> jax.Array:
    """Lift what has underflowed to zero."""
    return jnp.maximum(values, float(jnp.finfo(values.dtype).tiny) ** 0.5)
