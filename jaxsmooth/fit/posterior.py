"""Quantities that are linear in the coefficients, with their Bayesian variance."""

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

    def variance(self) -> AnyArray:
        """The original fit's Bayesian variance at each row."""


@dataclass(frozen=True)
class Linear:
    """The quantity X @ coef + offset, where the coefficients' covariance is root root'."""

    X: AnyArray
    offset: AnyArray
    root: AnyArray

    @precise
    def values(self, coef: AnyArray, rows: slice = EVERY) -> AnyArray:
        """See `Quantity`."""
        return coef.astype(self.X.dtype, copy=False) @ self.X[rows].T + self.offset[None, rows]

    @precise
    def variance(self) -> AnyArray:
        """See `Quantity`."""
        return ((self.X @ self.root.astype(self.X.dtype)) ** 2).sum(1)


@pytree
class Knots:
    """What gives a smoothing spline's variance: the weight at each knot, λ and σ²."""

    weights: AnyArray
    lam: AnyArray
    scale: AnyArray


@pytree
class Posterior:
    """The bases of a fit to arrays, and a root of its coefficients' covariance."""

    smoother: Smoother
    spread: AnyArray | Knots

    @classmethod
    def of(cls, problem: Problem, solved: Solution) -> "Posterior":
        """That of a solution."""
        task, design = problem.task, problem.task.design
        scale = task.response.spread**2 * task.scale(solved)
        weights = task.information(solved.solution, getattr(solved, "theta", {}))
        if isinstance(design, state_space.Chain):
            return cls(problem.smoother, Knots(design.pool(weights), solved.lam[0], scale))
        half = design.system(weights, weights, solved.solution).half_inverse(solved.lam)
        return cls(problem.smoother, jnp.sqrt(scale) * design.to_coef @ half.T)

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

    def variance(self) -> AnyArray:
        if self.order > 1:
            raise InputError("basis='ss' has bands for the first derivative only.")
        unit, axis = self.basis.axis(self.x), self.basis.axis
        precision = Precision.of(unit if isinstance(self.x, jax.Array) else self.knots)
        arguments = self.knots, self.basis.breaks, pad(unit, bucket(len(unit)))
        found = precision.run(_at_new_knots, *arguments, order=self.order)
        return found[: len(unit)] / axis.length ** (2 * self.order)


@functools.partial(jax.jit, static_argnames="order")
def _at_new_knots(spread: Knots, knots: jax.Array, unit: jax.Array, order: int) -> jax.Array:
    """The variance at each new row, found by making it a knot of zero weight."""
    merged = jnp.concatenate([knots, unit])
    ranks = jnp.argsort(merged)
    weights = pad(spread.weights, len(merged))[ranks]
    variance = state_space.variances(merged[ranks], weights, spread.lam)[order]
    return spread.scale * jnp.zeros_like(variance).at[ranks].set(variance)[len(knots) :]
