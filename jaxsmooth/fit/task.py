"""A design and a response: all that it takes to fit, whichever front end made them."""

from dataclasses import KW_ONLY, field, replace
from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.families import Family
from jaxsmooth.families.outcome import Outcome
from jaxsmooth.fit.generalized import Generalized
from jaxsmooth.fit.jacobian import jacobian
from jaxsmooth.fit.response import Fit, Response
from jaxsmooth.fit.solver import Solution, Start
from jaxsmooth.linalg.dense import scaled_inverse
from jaxsmooth.linalg.mixed import Mixed


@pytree
class Task:
    """The coefficients are `base` plus the design's. Least squares has its offset taken from y.

    A `glm` reports the Pearson scale, as R's does, without the correction for skewness.
    """

    design: Any
    response: Response
    base: jax.Array
    aliased: jax.Array
    mixed: Mixed | None
    constraints: jax.Array | None
    offset: jax.Array | None
    glm: bool = field(default=False, metadata=STATIC)

    @property
    def family(self) -> Family:
        """The response's."""
        return self.response.options.family

    @property
    def outcome(self) -> Outcome:
        """The response on its standard scale."""
        return self.response.outcome

    def solve(self, start: Start | None = None) -> Solution:
        """Fit, from the `start` that a fit to similar data gives, if there is one."""
        return self.response.solve(self.design, self.mixed, self.constraints, self.offset, start)

    def report(self, solved: Solution) -> Fit:
        """A solution in the user's units."""
        if self.glm and isinstance(solved, Generalized) and not self.family.free:
            scale = self.outcome.scale(solved.eta, solved.theta, solved.terms.edf, corrected=False)
            solved = replace(solved, scale=scale)
        return self.response.report(solved, self.coef(solved.solution), self.aliased)

    def coef(self, solution: jax.Array) -> jax.Array:
        """The coefficients."""
        return self.base + self.design.coef(self.response.spread * solution)

    def eta(self, solution: jax.Array) -> jax.Array:
        """The linear predictor at the rows, on the response's standard scale."""
        fitted = self.design.fitted(solution)
        return fitted if self.offset is None else fitted + self.offset

    def information(self, solution: jax.Array, theta: dict[str, Any]) -> jax.Array:
        """Each row's weight in the covariance."""
        if self.family.linear:
            return self.response.weights
        return self.outcome.information(self.eta(solution), theta)

    def variances(self, solution: jax.Array, theta: dict[str, Any], lam: jax.Array) -> jax.Array:
        """The variance of η at each row, at unit scale."""
        return self.design.variances(self.information(solution, theta), lam)

    def scale(self, solved: Solution) -> jax.Array:
        """The scale, for the standard response and weights."""
        if isinstance(solved, Generalized):
            return solved.scale
        return solved.terms.rss / jnp.maximum(self.response.n - solved.terms.edf, 1e-6)

    def misfit(self, solved: Solution) -> jax.Array:
        """−2 log likelihood up to a constant, with any scale at its best value."""
        deviance, n = solved.terms.rss, self.response.n
        if isinstance(solved, Generalized) and self.family.free:
            return deviance / solved.scale - 2 * self.outcome.saturated(solved.scale, solved.theta)
        if self.family.scaled:
            return n * jnp.log(jnp.maximum(deviance / n, jnp.finfo(n.dtype).eps ** 1.5))
        return deviance


@pytree
class Nonlinear(Task):
    """A task whose η is not linear in its solution. Each of `pins` holds a parameter, or is NaN."""

    _: KW_ONLY
    pins: jax.Array

    @property
    def workspace(self) -> int:
        """How many numbers a fit needs beyond its own design."""
        return 0

    def ridge(self, lam: jax.Array) -> jax.Array:
        """The penalty on each entry of a solution."""
        raise NotImplementedError

    def variances(self, solution: jax.Array, theta: dict[str, Any], lam: jax.Array) -> jax.Array:
        """To first order."""
        J, ridge = jacobian(self.eta, solution)[1].T, self.ridge(lam)
        A = J.T * self.information(solution, theta)[None] @ J + jnp.diag(ridge)
        return jnp.sum(J @ scaled_inverse(A, jnp.isfinite(ridge))[0] * J, 1)
