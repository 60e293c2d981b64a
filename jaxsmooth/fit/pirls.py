"""Penalized iteratively reweighted least squares: Newton's method on the deviance, at a given λ."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth.arrays import pytree
from jaxsmooth.families.family import Theta
from jaxsmooth.families.outcome import Outcome
from jaxsmooth.linalg.arrow import Grouped
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.normal import Normal
from jaxsmooth.linalg.stragglers import only_if

MAX_STEPS = 100
# In units of the scale. A row on the edge of the mean's range marks separation if it is fitted
# this closely, and yet its 95% limit would have that much deviance.
CLOSE, ABSURD = 0.2, 20
# A penalty keeps η finite, so there it takes a region of this many such rows. Without one, η runs
# away, and its limits lie this many times further out still.
REGION, RUNAWAY = 3, 100


@pytree
class Regression:
    """An outcome whose linear predictor is the offset plus a design's columns."""

    design: Design | Grouped
    outcome: Outcome
    offset: jax.Array

    @property
    def canonical(self) -> bool:
        """Whether Newton's weights are Fisher's."""
        return self.outcome.family.link == self.outcome.family.canonical

    def eta(self, solution: jax.Array) -> jax.Array:
        """The linear predictor."""
        return self.offset + self.design.fitted(solution)

    def system(self, solution: jax.Array, theta: Theta, fisher: jax.Array | bool = False) -> Normal:
        """The quadratic model of the deviance around a solution."""
        eta = self.eta(solution)
        deviance, score, weights = self.outcome.expand(eta, theta)
        if fisher is not False and not self.canonical:
            weights = jnp.where(fisher, self.outcome.information(eta, theta), weights)
        return self._system(solution, self.design.gram(weights), score, deviance.sum())

    def revalued(self, system: Normal, theta: Theta) -> Normal:
        """A system with the deviance that its pilot has under these parameters."""
        return replace(system, rss=self.outcome.deviance(self.eta(system.pilot), theta).sum())

    def first(self, theta: Theta) -> Normal:
        """The model around the family's guess at each mean, with a constant fit as its pilot."""
        outcome, eta = self.outcome, self.outcome.start
        weights, zero = (
            outcome.information(eta, theta),
            jnp.zeros_like(self.design.diagonals.sum(0)),
        )
        level = outcome.typical - outcome.weights @ self.offset / outcome.weights.sum()
        G = self.design.gram(weights)
        constant = self._system(zero, G, level * weights, 0 * level)
        pilot = constant.solve(jnp.exp(constant.span().middle))
        score = weights * (eta - self.eta(pilot)) + outcome.expand(eta, theta)[1]
        return self._system(pilot, G, score, 0 * level)

    def unit(self, deviance: jax.Array) -> jax.Array:
        """Roughly the scale: the size of a change in deviance that matters."""
        outcome = self.outcome
        if outcome.family.scaled:
            return jnp.abs(deviance) / outcome.n
        return jnp.minimum(outcome.weights.sum() / outcome.n, 1)

    def separated(self, system: Normal, lam: jax.Array, theta: Theta) -> jax.Array:
        """Whether some means have run to the edge of their range, leaving absurd limits."""
        outcome, unit = self.outcome, self.unit(system.rss)
        if not outcome.family.admits(np.float64(0)) or outcome.family.link in ("identity", "sqrt"):
            return jnp.array(False)
        edge = jnp.isinf(outcome.family.functions.forward(outcome.y)) & (outcome.weights > 0)
        eta = self.eta(system.pilot)
        close = edge & (outcome.deviance(eta, theta) < CLOSE * unit)
        arguments = jax.lax.stop_gradient((self, system, lam, theta, eta, close))
        absurd = only_if(close.any(), lambda: Regression._absurd(*arguments))
        # When every row is on the edge, an estimated scale shrinks along with the deviance.
        exact = system.rss < CLOSE**2 * outcome.weights.max()
        return absurd | (exact & (edge.sum() == jnp.sum(outcome.weights > 0)))

    def _absurd(
        self, system: Normal, lam: jax.Array, theta: Theta, eta: jax.Array, close: jax.Array
    ) -> jax.Array:
        """Whether the limits of the rows that are `close` to the edge lie too far out."""
        outcome, unit = self.outcome, self.unit(system.rss)
        reach = 2 * jnp.sqrt(unit * self.design.quadratic(system.around(lam).volume_gradient()))
        limit = outcome.deviance(eta + jnp.where(outcome.y > 0, -reach, reach), theta)
        absurd = (close & ~(reach < RUNAWAY * (1 + jnp.abs(eta)))).any()
        return absurd | ((jnp.sum(close & ~(limit < ABSURD * unit)) >= REGION) & bool(len(lam)))

    def _system(self, pilot: jax.Array, G: Any, score: jax.Array, deviance: jax.Array) -> Normal:
        return self.design.from_sums(pilot, G, self.design.transposed(score), deviance)


class State(NamedTuple):
    """The last accepted system and the next step. It is `close` if that would gain little."""

    system: Normal
    value: jax.Array
    step: jax.Array
    fisher: jax.Array
    close: jax.Array
    converged: jax.Array
    passes: int | jax.Array


def polish(
    model: Regression,
    solution: jax.Array,
    lam: jax.Array,
    theta: Theta,
    constraints: jax.Array | None = None,
) -> jax.Array:
    """Two Newton steps from a converged solution, which carry its derivatives to third order."""
    solution = jax.lax.stop_gradient(solution)
    for _ in range(2):
        solution = model.system(solution, theta).solve(lam, constraints)
    return solution


def converge(
    model: Regression,
    system: Normal,
    lam: jax.Array,
    theta: Theta,
    constraints: jax.Array | None = None,
) -> tuple[Normal, jax.Array]:
    """From any earlier `system`, find the one around the minimum, and whether it was reached."""
    state = approach(model, model.revalued(system, theta), lam, theta, constraints)
    return state.system, state.converged


def approach(
    model: Regression,
    system: Normal,
    lam: jax.Array,
    theta: Theta,
    constraints: jax.Array | None = None,
    enough: float = 0.0,
) -> State:
    """Step to the minimum, or until the next step would gain `enough` at most, in units of scale.

    A step that raises the penalized deviance, or leaves the link's range, is shortened. Where the
    observed information is indefinite, Fisher's stands in for one step.
    """
    eps = float(jnp.finfo(lam.dtype).eps)

    def advance(state: State) -> State:
        trial = state.system.pilot + state.step
        system = model.system(trial, theta, state.fisher)
        value = system.rss + system.roughness(trial) @ lam
        step = system.solve(lam, constraints) - trial
        gain, unit = step @ system.pull(lam), model.unit(value)
        better = value <= state.value + eps**0.5 * (jnp.abs(value) + unit) + 10 * eps * system.size
        better &= jnp.isfinite(value)
        sound, newton = jnp.isfinite(gain), better & ~state.fisher
        converged = newton & (gain <= eps**0.5 * unit + (30 * eps) ** 2 * system.size)
        # The first step comes from an earlier model, and is not worth shortening.
        shorter = jnp.where((state.passes > 0) | (constraints is not None), state.step / 3, 0)
        return State(
            jax.tree.map(functools.partial(jnp.where, better), system, state.system),
            jnp.where(better, value, state.value),
            jnp.where(better, jnp.where(sound, step, 0), shorter),
            better & ~sound,
            converged | (newton & (gain <= enough * unit)),
            converged,
            jnp.where(state.fisher & ~sound, MAX_STEPS, state.passes + 1),
        )

    start = system.pilot
    value = system.rss + system.roughness(start) @ lam
    value = jnp.where(jnp.isnan(value) | (constraints is not None), jnp.inf, value)
    step, no = jnp.nan_to_num(system.solve(lam, constraints) - start), jnp.array(False)
    state = State(system, value, step, no, no, no, 0)
    return jax.lax.while_loop(lambda s: ~s.close & (s.passes < MAX_STEPS), advance, state)
