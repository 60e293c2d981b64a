"""Simulated data from the four test functions of Gu and Wahba (1991)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace
from jaxsmooth.resample import draws
from jaxsmooth.status import InputError


class Simulation(NamedTuple):
    """Predictors, the response, and the response's true mean."""

    x: AnyArray
    y: AnyArray
    truth: AnyArray


def gu_wahba(
    n: int = 400, *, terms: int | Sequence[int] = (0, 1, 2, 3), noise: float = 2.0, seed: Any = 0
) -> Simulation:
    """Draw x uniformly from the unit cube, and y = Σ fⱼ(xⱼ) + normal noise of sd `noise`.

    f₀ = 2 sin πx,  f₁ = exp 2x,  f₂ = 0.2 x¹¹(10(1 − x))⁶ + 10 (10x)³(1 − x)¹⁰,  f₃ = 0.

    `terms` picks the functions: x has shape (n,) for one number, and (n, len(terms)) otherwise. An
    int `seed` gives NumPy arrays. A JAX key gives JAX arrays, and works under `jit` and `vmap`.
    """
    n = inputs.integer("n", n, 1)
    chosen = [
        inputs.integer("terms", term, 0, 3) for term in np.atleast_1d(np.asarray(terms)).tolist()
    ]
    if not chosen or (not is_traced(noise) and not noise >= 0):
        raise InputError("terms must not be empty, and noise must not be negative.")
    x: AnyArray
    error: AnyArray
    if isinstance(seed, jax.Array):
        first, second = jax.random.split(draws.key_for(draws.read_seed(seed), 0))
        x, error = jax.random.uniform(first, (n, len(chosen))), jax.random.normal(second, (n,))
    else:
        generator = np.random.default_rng(inputs.integer("seed", seed, 0))
        x, error = generator.random((n, len(chosen))), generator.standard_normal(n)
    truth = sum(_function(term, x[:, j]) for j, term in enumerate(chosen))
    return Simulation(x if np.ndim(terms) else x[:, 0], truth + noise * error, truth)


def _function(term: int, x: AnyArray) -> AnyArray:
    xp = namespace(x)
    bumps = 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10
    return (2 * xp.sin(np.pi * x), xp.exp(2 * x), bumps, 0 * x)[term]
