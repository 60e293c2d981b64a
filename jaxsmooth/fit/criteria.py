"""The criteria that choose λ. Each has an objective that moves like AIC, and a score to report."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.fit import search
from jaxsmooth.linalg.dense import Dense, Design
from jaxsmooth.linalg.state_space import Chain
from jaxsmooth.linalg.system import System, Terms, reach


@pytree
class Criterion:
    """A criterion for `n` rows of positive weight. A new one needs `objective` and `score`."""

    n: jax.Array

    def objective(self, system: Any, lam: jax.Array) -> jax.Array:
        """What the search minimises."""
        raise NotImplementedError

    def score(self, system: Any, lam: jax.Array, terms: Terms) -> jax.Array:
        """The criterion on its usual scale."""
        raise NotImplementedError

    def minimise(self, system: System) -> tuple[search.Minimum, Terms]:
        """The best λ and the terms there, by factorising at every trial."""
        landscape = _Exact(functools.partial(self.objective, system), reach(self.n.dtype))
        best = search.minimise(lambda value: value, landscape, system, self.n)
        return best, system.terms(jnp.exp(best.log_lam))

    def _misfit(self, squares: jax.Array, noise: jax.Array) -> jax.Array:
        """n·log(squares / n). `noise` keeps rounding from choosing λ for an exact line."""
        floor = noise + jnp.finfo(noise.dtype).eps ** 3
        return self.n * jnp.log((jnp.maximum(squares, 0) + floor) / self.n)


@pytree
class GCV(Criterion):
    """Generalised cross-validation: n·rss / (n − γ·edf)²."""

    gamma: jax.Array | float = 1.0

    def objective(self, system: System, lam: jax.Array) -> jax.Array:
        """n·log(score), up to a constant."""
        return self._of(system.terms(lam), system.noise)

    def score(self, system: System, lam: jax.Array, terms: Terms) -> jax.Array:
        """The score."""
        left = jnp.maximum(self.n - self.gamma * terms.edf, self.n * jnp.finfo(lam.dtype).eps)
        return self.n * terms.rss / left**2

    def minimise(self, system: System) -> tuple[search.Minimum, Terms]:
        """GCV needs only the terms, which every system offers cheaply."""
        landscape, objective = system.landscape(), functools.partial(self._of, noise=system.noise)
        best = search.minimise(objective, landscape, system, self.n)
        lam = jnp.exp(best.log_lam)
        return best, landscape.near(lam)(lam)

    def _of(self, terms: Terms, noise: jax.Array) -> jax.Array:
        spent = jnp.minimum(self.gamma * terms.edf / self.n, 1)
        return self._misfit(terms.rss, noise) - 2 * self.n * jnp.log1p(-spent)


@pytree
class LeaveOneOut(Criterion):
    """The mean of w r² / (1 − h)², which is exactly the error of predicting each row from the rest.

    `room` is 1 less the leverage of any columns that were eliminated before the design was formed.
    """

    design: Design | Chain
    y: jax.Array
    weights: jax.Array
    room: jax.Array | float = 1.0

    def objective(self, system: System, lam: jax.Array) -> jax.Array:
        """n·log(score)."""
        return self._misfit(self.n * self.score(system, lam), system.noise)

    def score(self, system: System, lam: jax.Array, terms: Terms | None = None) -> jax.Array:
        """The score, or NaN where a leverage is too near 1 to divide by its complement."""
        room = self.room - self.design.leverage(self.weights, lam)
        room = jnp.where(room > float(jnp.finfo(lam.dtype).eps) ** 0.75, room, jnp.nan)
        return (
            self.weights @ ((self.y - self.design.fitted(system.solve(lam))) / room) ** 2 / self.n
        )


@pytree
class REML(Criterion):
    """The restricted likelihood, once unpenalised columns are eliminated and taken from `n`."""

    def objective(self, system: Dense, lam: jax.Array) -> jax.Array:
        """−2 log likelihood, up to a constant, with the scale profiled out."""
        minimum, log_ratio = system.evidence(lam)
        return self._misfit(minimum, system.noise) + log_ratio

    def score(self, system: Dense, lam: jax.Array, terms: Terms) -> jax.Array:
        """−log likelihood."""
        return (self.objective(system, lam) + self.n * (1 + jnp.log(2 * jnp.pi))) / 2


@dataclass(frozen=True)
class _Exact:
    """The landscape of an objective that has no shortcut."""

    objective: search.Objective
    reach: float

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], jax.Array]:
        # One trial at a time, since each may pass over all rows.
        return jax.custom_batching.sequential_vmap(lambda t: self.objective(lam.at[j].set(t)))

    def near(self, lam: jax.Array) -> search.Objective:
        return self.objective
