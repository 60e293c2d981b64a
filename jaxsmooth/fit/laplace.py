"""The criteria beyond least squares, as cheap models around one converged fit.

A point holds log λ, then the family's parameters, then the log of the scale if a likelihood needs
it. Each model has the criterion's exact value and gradient, in which λ moves the fit and so the
weights. Its Hessian leaves out that change in the weights, which would cost a Gram matrix per λ.
"""

import math
from collections.abc import Callable
from dataclasses import field, replace

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.families.family import Theta
from jaxsmooth.families.outcome import slope_of
from jaxsmooth.fit import search
from jaxsmooth.fit.criteria import GCV
from jaxsmooth.fit.pirls import Regression
from jaxsmooth.fit.solver import Start
from jaxsmooth.linalg.mixed import Mixed
from jaxsmooth.linalg.normal import Normal
from jaxsmooth.linalg.system import Terms


@pytree
class Selection:
    """A regression and its criterion. `held` has the λ that are given, and NaN for the rest."""

    model: Regression
    mixed: Mixed | None
    gamma: jax.Array
    held: jax.Array | None
    method: str = field(metadata=STATIC)
    start: Start | None = None

    @property
    def gcv(self) -> GCV:
        """GCV, or UBRE if the scale is known."""
        outcome = self.model.outcome
        return GCV(outcome.n, gamma=self.gamma, held=self.held, known=not outcome.family.scaled)

    @property
    def finds_scale(self) -> bool:
        """Whether a point ends with the log of the scale."""
        return self.method != "GCV" and self.model.outcome.family.scaled

    def lam(self, point: jax.Array) -> jax.Array:
        """λ at a point."""
        return jnp.exp(point[: len(self.model.design.diagonals)])

    def others(self, point: jax.Array) -> jax.Array:
        """The coordinates of a point after λ."""
        return point[len(self.model.design.diagonals) :]

    def theta(self, others: jax.Array) -> Theta:
        """The family's parameters."""
        return self.model.outcome.family.values(others)

    def scale(self, others: jax.Array) -> jax.Array:
        """The scale."""
        return jnp.exp(others[-1]) if self.finds_scale else jnp.ones((), others.dtype)

    def near(self, system: Normal, point: jax.Array) -> search.Objective:
        """The criterion, in units of AIC, around the point at which `system` is converged."""
        return {"GCV": _prediction, "fREML": _working}.get(self.method, _marginal)(
            self, system, point
        )

    def working(self, system: Normal, theta: Theta) -> Normal:
        """The least-squares problem of Fisher's weights and the working response."""
        model = self.model
        system = system if model.canonical else model.system(system.pilot, theta, fisher=True)
        if model.outcome.family.observed:
            return system
        eta = model.eta(system.pilot)
        score, weights = model.outcome.expand(eta, theta)[1], model.outcome.information(eta, theta)
        return replace(system, rss=jnp.sum(score**2 / jnp.where(weights > 0, weights, 1)))

    def integral(self, scale: jax.Array) -> jax.Array:
        """The part of −2 log likelihood that comes from integrating over the fixed effects."""
        if self.mixed is None or self.method == "ML":
            return jnp.zeros_like(scale)
        return -self.mixed.count * jnp.log(math.tau * scale / self.gamma) - 2 * self.mixed.log_unit


def _prediction(task: Selection, system: Normal, point: jax.Array) -> search.Objective:
    """GCV or UBRE, from the deviance and the edf under Fisher's weights."""
    model, lam, theta = task.model, task.lam(point), task.theta(task.others(point))
    centre = fisher = system.around(lam)
    if not model.canonical:
        fisher = model.system(system.pilot, theta, fisher=True).around(lam)
    steps, edf, effect = centre.steps(), fisher.edf(), model.design.quadratic(fisher.edf_gradient())
    tilt = _tilt(model, system, effect, lambda eta: model.outcome.information(eta, theta))

    def objective(other: jax.Array) -> jax.Array:
        step = steps(task.lam(other))
        terms = Terms(system.rss_after(step), edf(task.lam(other)) + tilt @ step)
        return task.gcv.of(terms, system.noise)

    return objective


def _marginal(task: Selection, system: Normal, point: jax.Array) -> search.Objective:
    """Laplace's approximation to the marginal likelihood (Wood, 2011)."""
    model, lam, others = task.model, task.lam(point), task.others(point)
    centre = random = system.around(lam)
    covariance, eta = centre.volume_gradient(), model.eta(system.pilot)
    if task.method == "ML" and task.mixed is not None:
        random = task.mixed.restrict(system).around(lam)
        covariance = task.mixed.volume_gradient(system, lam)
    effect = model.design.quadratic(covariance) if len(lam) or task.method != "ML" else 0 * eta
    tilt = _tilt(model, system, effect, lambda e: model.outcome.expand(e, task.theta(others))[2])

    def rows(others: jax.Array) -> tuple[jax.Array, jax.Array]:
        _, score, weights = model.outcome.expand(eta, task.theta(others))
        return model.design.transposed(score), effect @ weights

    # How the family's parameters move the score and the determinant.
    pulls, lifts = jax.jacfwd(rows)(others)
    steps, minimum, volume = centre.steps(), centre.minimum(), random.volume()
    misfit = _misfit(task, eta, others)

    def objective(other: jax.Array) -> jax.Array:
        lam, change = task.lam(other), task.others(other) - others
        scale, pull, step = task.scale(task.others(other)), pulls @ change, steps(lam)
        push = centre.apply(pull)
        gain = minimum(lam) - system.rss - pull @ (2 * step + push)
        log_ratio = volume(lam) + tilt @ (step + push) + lifts @ change - system.log_penalty(lam)
        return (misfit(change) + gain / scale) / task.gamma + log_ratio + task.integral(scale)

    return objective


def _working(task: Selection, system: Normal, point: jax.Array) -> search.Objective:
    """REML for the working model, as if it did not depend on λ (Wood, Goude and Shaw, 2015).

    A family's parameters, and then the scale too, maximise the likelihood at the current means.
    """
    outcome, others = task.model.outcome, task.others(point)
    centre = task.working(system, task.theta(others)).around(task.lam(point))
    minimum, volume = centre.minimum(), centre.volume()
    misfit = _misfit(task, task.model.eta(system.pilot), others)

    def objective(other: jax.Array) -> jax.Array:
        lam, change = task.lam(other), task.others(other) - others
        scale = task.scale(others if outcome.family.free else task.others(other))
        fit = minimum(lam) / scale + outcome.n * jnp.log(math.tau * scale)
        if outcome.family.free:
            fit += misfit(change) - misfit(0 * change)
        return fit / task.gamma + volume(lam) - system.log_penalty(lam) + task.integral(scale)

    return objective


def _tilt(
    model: Regression, system: Normal, effect: jax.Array, weights: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    """The gradient in the solution of a quantity on which each row's weight has this `effect`."""
    return model.design.transposed(effect * slope_of(weights, model.eta(system.pilot)))


def _misfit(task: Selection, eta: jax.Array, others: jax.Array) -> search.Objective:
    """−2 log likelihood at fixed means, to second order in a change of `others`."""

    def exact(others: jax.Array) -> jax.Array:
        outcome, theta, scale = task.model.outcome, task.theta(others), task.scale(others)
        return outcome.deviance(eta, theta).sum() / scale - 2 * outcome.saturated(scale, theta)

    value, slope, hessian = search.derivatives(exact, others)
    return lambda change: value + change @ (slope + hessian @ change / 2)
