"""The criteria that choose λ. Each has an objective that moves like AIC, and a score to report."""

import functools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.fit import search
from jaxsmooth.linalg.dense import Dense, Design
from jaxsmooth.linalg.normal import Normal
from jaxsmooth.linalg.state_space import Chain
from jaxsmooth.linalg.system import Evidence, Exact, Landscape, System, Terms, reach


@pytree
class Criterion:
    """A criterion for `n` rows of positive weight. A new one needs `objective` and `score`.

    `gamma` is the charge per degree of freedom. `held` has the λ that are given, and NaN for the
    rest. `eliminated` counts unpenalised columns outside the system. The scale is 1 if `known`.
    `guess` is the λ of a fit to similar data.
    """

    n: jax.Array
    _: KW_ONLY
    gamma: jax.Array | float = 1.0
    held: jax.Array | None = None
    eliminated: jax.Array | float = 0.0
    guess: jax.Array | None = None
    known: bool = field(default=False, metadata=STATIC)

    def objective(self, system: Any, lam: jax.Array) -> jax.Array:
        """What the search minimises."""
        raise NotImplementedError

    def score(self, system: Any, lam: jax.Array, terms: Terms) -> jax.Array:
        """The criterion on its usual scale."""
        raise NotImplementedError

    def view(self, system: Any) -> tuple[Callable[[Any], jax.Array], Landscape[Any]]:
        """A landscape, and the objective as a function of what it offers."""
        exact = Exact(functools.partial(self.objective, system), reach(self.n.dtype))
        return lambda value: value, exact

    def minimise(self, system: System) -> tuple[search.Minimum, Terms]:
        """The best λ and the terms there."""
        best = search.minimise(*self.view(system), system, self.n, self.held, self.guess)
        return best, system.terms(self.hold(jnp.exp(best.log_lam)))

    def hold(self, lam: jax.Array) -> jax.Array:
        """`lam`, with the given values in their places."""
        return lam if self.held is None else jnp.where(jnp.isnan(self.held), lam, self.held)

    def misfit(self, squares: jax.Array, noise: jax.Array, n: jax.Array) -> jax.Array:
        """n·log(squares / n). `noise` keeps rounding from choosing λ for an exact line."""
        floor = noise + jnp.finfo(noise.dtype).eps ** 3
        return squares if self.known else n * jnp.log((jnp.maximum(squares, 0) + floor) / n)


@pytree
class GCV(Criterion):
    """Generalised cross-validation, n·rss / (n − γ·edf)², or UBRE if the scale is known."""

    def objective(self, system: System, lam: jax.Array) -> jax.Array:
        """n·log(score), or n·UBRE, up to a constant."""
        return self.of(system.terms(lam), system.noise)

    def score(self, system: Any, lam: jax.Array, terms: Terms) -> jax.Array:
        """The score."""
        spent = self.gamma * (terms.edf + self.eliminated)
        if self.known:
            return (terms.rss + 2 * spent) / self.n - 1
        left = jnp.maximum(self.n - spent, self.n * jnp.finfo(lam.dtype).eps)
        return self.n * terms.rss / left**2

    def view(self, system: System) -> tuple[Callable[[Terms], jax.Array], Landscape[Terms]]:
        """GCV needs only the terms, which every system offers cheaply."""
        return functools.partial(self.of, noise=system.noise), system.landscape()

    def minimise(self, system: System) -> tuple[search.Minimum, Terms]:
        """The landscape has the final terms too."""
        objective, landscape = self.view(system)
        best = search.minimise(objective, landscape, system, self.n, self.held, self.guess)
        lam = jnp.exp(best.log_lam)
        return best, landscape.near(lam)(lam)

    def of(self, terms: Terms, noise: jax.Array) -> jax.Array:
        """The objective."""
        spent = self.gamma * (terms.edf + self.eliminated) / self.n
        charge = spent if self.known else -jnp.log1p(-jnp.minimum(spent, 1))
        return self.misfit(terms.rss, noise, self.n) + 2 * self.n * charge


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
        return self.misfit(self.n * self.score(system, lam), system.noise, self.n)

    def score(self, system: System, lam: jax.Array, terms: Terms | None = None) -> jax.Array:
        """The score, or NaN where a leverage is too near 1 to divide by its complement."""
        room = self.room - self.design.leverage(self.weights, lam)
        room = jnp.where(room > float(jnp.finfo(lam.dtype).eps) ** 0.75, room, jnp.nan)
        return (
            self.weights @ ((self.y - self.design.fitted(system.solve(lam))) / room) ** 2 / self.n
        )


@pytree
class Likelihood(Criterion):
    """The marginal likelihood, with the scale profiled out. It integrates over `fixed` effects.

    REML integrates over all of them. ML integrates over none, and takes its determinant from the
    system of the `random` effects.
    """

    fixed: jax.Array | float
    random: Dense | None = None

    @property
    def freedom(self) -> jax.Array:
        """The degrees of freedom behind the scale."""
        return self.n / self.gamma - self.fixed

    def objective(self, system: Dense, lam: jax.Array) -> jax.Array:
        """−2 log likelihood, up to a constant."""
        random = system if self.random is None else self.random
        return self._of(Evidence(system.evidence(lam)[0], random.evidence(lam)[1]), system.noise)

    def score(self, system: Dense, lam: jax.Array, terms: Terms) -> jax.Array:
        """−log likelihood, for unit weights and orthonormal fixed effects."""
        constant = self.freedom * (1 + math.log(math.tau)) - self.n / self.gamma * jnp.log(
            self.gamma
        )
        constant += 2 * self.fixed * jnp.log(self.gamma)
        return (self.objective(system, lam) + constant) / 2

    def view(self, system: Normal) -> tuple[Callable[[Evidence], jax.Array], Landscape[Evidence]]:
        """ML joins two landscapes."""
        landscape = system.marginal()
        if self.random is not None:
            landscape = _Joined(landscape, self.random.marginal(), landscape.reach)
        return functools.partial(self._of, noise=system.noise), landscape

    def _of(self, evidence: Evidence, noise: jax.Array) -> jax.Array:
        misfit = self.misfit(evidence.minimum, noise, self.freedom)
        return (misfit / self.gamma if self.known else misfit) + evidence.log_ratio


@dataclass(frozen=True)
class _Joined:
    """The minimum of one landscape with the determinant of another."""

    first: Landscape[Evidence]
    second: Landscape[Evidence]
    reach: float

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], Evidence]:
        first, second = self.first.along(lam, j), self.second.along(lam, j)
        return lambda other: Evidence(first(other).minimum, second(other).log_ratio)

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Evidence]:
        first, second = self.first.near(lam), self.second.near(lam)
        return lambda other: Evidence(first(other).minimum, second(other).log_ratio)
