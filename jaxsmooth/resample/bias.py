"""The variance of smoothing bias, which resampling cannot see because every replicate shares it.

It is the Bayesian covariance less the frequentist one: σ²(A⁻¹ − A⁻¹GA⁻¹) = σ² A⁻¹ λS A⁻¹.
That is also minus the derivative of the Bayesian covariance with respect to log λ.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import AnyArray, Precision, bucket, namespace, pad, precise, pytree
from jaxsmooth.fit.problem import Problem, Smoother
from jaxsmooth.fit.solver import Solution
from jaxsmooth.linalg import state_space


@pytree
class CoefficientBias:
    """The bias covariance of the coefficients of a basis."""

    covariance: AnyArray

    @precise
    def variance(self, smoother: Smoother, columns: Sequence[AnyArray]) -> AnyArray:
        """The bias variance at each new row."""
        design = namespace(self, columns).concatenate(
            [b.functions(x) for b, x in zip(smoother.bases, columns, strict=True)], 1
        )
        return (design @ self.covariance.astype(design.dtype) * design).sum(1).clip(0)


@pytree
class KnotBias:
    """What gives a smoothing spline's bias variance: the weight at each knot, λ and σ²."""

    weights: AnyArray
    lam: AnyArray
    scale: AnyArray

    def variance(self, smoother: Smoother, columns: Sequence[AnyArray]) -> AnyArray:
        """The bias variance at each new row, found by making it a knot of zero weight."""
        basis = smoother.bases[0]
        unit = basis.axis(columns[0])
        precision = Precision.of(unit if isinstance(columns[0], jax.Array) else self)
        return precision.run(_at_new_knots, self, basis.breaks, pad(unit, bucket(len(unit))))[
            : len(unit)
        ]


@jax.jit
def _at_new_knots(bias: KnotBias, knots: jax.Array, unit: jax.Array) -> jax.Array:
    merged = jnp.concatenate([knots, unit])
    order = jnp.argsort(merged)
    weights = pad(bias.weights, len(merged))[order]
    _, change = jax.jvp(
        lambda lam: state_space.variance(merged[order], weights, lam), (bias.lam,), (bias.lam,)
    )
    return bias.scale * jnp.zeros_like(change).at[order].set(-change)[len(knots) :].clip(0)


def of(problem: Problem, solved: Solution) -> CoefficientBias | KnotBias:
    """The bias of the original fit."""
    design, response = problem.design, problem.response
    scale = response.spread**2 * solved.terms.rss / jnp.maximum(response.n - solved.terms.edf, 1e-6)
    if isinstance(design, state_space.Chain):
        return KnotBias(design.pool(response.weights), solved.lam[0], scale)
    half = design.to_coef @ design.covariance(response.weights, solved.lam)
    return CoefficientBias(scale * half @ jnp.tensordot(solved.lam, design.penalties, 1) @ half.T)
