"""Quantities that are linear in the coefficients, with their Bayesian variance and that of bias.

Every replicate shares the smoothing bias, so resampling cannot see it. Its variance is the Bayesian
covariance less the frequentist one: σ²(A⁻¹ − A⁻¹GA⁻¹) = σ² A⁻¹ λS A⁻¹. That is also minus the
derivative of the Bayesian covariance with respect to log λ.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import AnyArray, Precision, bucket, namespace, pad, precise, pytree
from jaxsmooth.fit.problem import Problem, Smoother
from jaxsmooth.fit.solver import Solution
from jaxsmooth.linalg import state_space
from jaxsmooth.status import InputError

EVERY = slice(None)


class Quantity(Protocol):
    """Something that each fit gives at some rows: the curve, a term or a derivative."""

    def values(self, coef: AnyArray, rows: slice = EVERY) -> AnyArray:
        """An array of shape (fits, rows), from a batch of coefficients."""

    def variances(self) -> tuple[AnyArray, AnyArray]:
        """At each row, the original fit's Bayesian variance, and the part of it due to bias."""


@pytree
class Roots:
    """Matrices R with RR' the coefficients' Bayesian covariance, and that of their bias."""

    total: AnyArray
    bias: AnyArray


@dataclass(frozen=True)
class Linear:
    """The quantity X @ coef + offset."""

    X: AnyArray
    offset: AnyArray
    roots: Roots

    @precise
    def values(self, coef: AnyArray, rows: slice = EVERY) -> AnyArray:
        """See `Quantity`."""
        return coef.astype(self.X.dtype, copy=False) @ self.X[rows].T + self.offset[None, rows]

    @precise
    def variances(self) -> tuple[AnyArray, AnyArray]:
        """See `Quantity`."""
        total, bias = (
            ((self.X @ root.astype(self.X.dtype)) ** 2).sum(1)
            for root in (self.roots.total, self.roots.bias)
        )
        return total, bias


@pytree
class Knots:
    """What gives a smoothing spline's variances: the weight at each knot, λ and σ²."""

    weights: AnyArray
    lam: AnyArray
    scale: AnyArray


@pytree
class Posterior:
    """The bases of a fit to arrays, and the spread of its coefficients."""

    smoother: Smoother
    spread: Roots | Knots

    @classmethod
    def of(cls, problem: Problem, solved: Solution) -> "Posterior":
        """That of a solution."""
        task, design = problem.task, problem.task.design
        scale = task.response.spread**2 * task.scale(solved)
        weights = task.information(solved.solution, getattr(solved, "theta", {}))
        if isinstance(design, state_space.Chain):
            return cls(problem.smoother, Knots(design.pool(weights), solved.lam[0], scale))
        half = design.system(weights, weights, solved.solution).half_inverse(solved.lam)
        total = jnp.sqrt(scale) * design.to_coef @ half.T
        # The inner `where` keeps the gradient finite on the unpenalised columns.
        ridge = solved.lam @ design.diagonals
        root = jnp.where(ridge > 0, jnp.sqrt(jnp.where(ridge > 0, ridge, 1)), 0)
        return cls(problem.smoother, Roots(total, total @ (half * root[None])))

    def linear(
        self, columns: Sequence[AnyArray], order: int = 0, only: int | None = None
    ) -> Quantity:
        """The sum of the smooths at new rows, or `only` one of them, or its derivative."""
        if isinstance(self.spread, Knots):
            return _Spline(self.smoother.bases[0], self.spread, columns[0], order)
        blocks = [
            basis.functions(x, order) * (only in (None, j))
            for j, (basis, x) in enumerate(zip(self.smoother.bases, columns, strict=True))
        ]
        X = (xp := namespace(blocks)).concatenate(blocks, 1)
        return Linear(X, xp.zeros(len(X), X.dtype), self.spread)


@dataclass(frozen=True)
class _Spline:
    """A smoothing spline at new x, or its derivative."""

    basis: AnyArray
    knots: Knots
    x: AnyArray
    order: int

    def values(self, coef: AnyArray, rows: slice = EVERY) -> AnyArray:
        return self.basis.evaluate(self.x[rows], coef, self.order)

    def variances(self) -> tuple[AnyArray, AnyArray]:
        if self.order > 1:
            raise InputError("basis='ss' has bands for the first derivative only.")
        unit, axis = self.basis.axis(self.x), self.basis.axis
        precision = Precision.of(unit if isinstance(self.x, jax.Array) else self.knots)
        arguments = self.knots, self.basis.breaks, pad(unit, bucket(len(unit)))
        both = precision.run(_at_new_knots, *arguments, order=self.order)
        total, bias = both[:, : len(unit)] / axis.length ** (2 * self.order)
        return total, bias


@functools.partial(jax.jit, static_argnames="order")
def _at_new_knots(spread: Knots, knots: jax.Array, unit: jax.Array, order: int) -> jax.Array:
    """Both variances at each new row, found by making it a knot of zero weight."""
    merged = jnp.concatenate([knots, unit])
    ranks = jnp.argsort(merged)
    weights = pad(spread.weights, len(merged))[ranks]
    total, change = jax.jvp(
        lambda lam: state_space.variances(merged[ranks], weights, lam)[order],
        (spread.lam,),
        (spread.lam,),
    )
    both = jnp.stack([total, -change])
    return spread.scale * jnp.zeros_like(both).at[:, ranks].set(both)[:, len(knots) :].clip(0)
