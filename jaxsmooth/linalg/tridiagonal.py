"""One λ at O(p) per trial, after one reduction to tridiagonal form.

Let β₀ solve the problem at λ₀, with objective P₀ and matrix A₀. Put M = (λ₀S)^½ A₀⁻¹ (λ₀S)^½,
whose eigenvalues lie in [0, 1], v = (λ₀S)^½ β₀ and t = λ/λ₀ − 1. Then

    log|A| = log|A₀| + log|I + tM|    and    P = P₀ + t v'(I + tM)⁻¹ v.

Both survive any rotation of M and v. With M tridiagonal and v along the first axis, they are a
continued fraction. The reduction costs a sixth of an eigendecomposition.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.hardware import sizes
from jaxsmooth.linalg.loops import tight_scan
from jaxsmooth.linalg.system import Evidence, Terms, log_pivot, reach, reciprocal, terms_by_autodiff


@pytree
class Tridiagonal:
    """M and v in reduced form. `coupling` holds |v|², then the squared off-diagonal."""

    diagonal: jax.Array
    coupling: jax.Array
    lam: jax.Array
    objective: jax.Array
    rank: jax.Array

    @property
    def reach(self) -> float:
        """M is known to one rounding error, and t multiplies that error."""
        return reach(self.diagonal.dtype)

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], Terms]:
        """Exact terms, as a function of the only λ."""
        return lambda other: self.near(lam)(other[None])

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Terms]:
        """Exact terms, wherever `lam` is."""
        return lambda lam: terms_by_autodiff(self.factorise, lam[0], self.rank)

    def factorise(self, lam: jax.Array) -> tuple[jax.Array, jax.Array]:
        """P, and log|A| − log|A₀|."""
        t = lam / self.lam - 1

        def eliminate(
            carry: tuple[jax.Array, jax.Array], row: tuple[jax.Array, jax.Array]
        ) -> tuple[tuple[jax.Array, jax.Array], None]:
            (tail, logdet), (diagonal, coupling) = carry, row
            pivot = 1 + t * (diagonal - tail)
            inverse = reciprocal(pivot)
            return (coupling * (t * inverse), logdet + log_pivot(pivot, inverse)), None

        zero = jnp.zeros_like(t)
        (rise, logdet), _ = tight_scan(
            eliminate, (zero, zero), (self.diagonal, self.coupling), True, sizes().unroll
        )
        return self.objective + rise, logdet


@dataclass(frozen=True)
class Marginal:
    """The `Evidence` from the same reduction."""

    reduced: Tridiagonal
    log_det: jax.Array
    log_penalty: Callable[[jax.Array], jax.Array]

    @property
    def reach(self) -> float:
        """That of the reduction."""
        return self.reduced.reach

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], Evidence]:
        """Exact evidence, as a function of the only λ."""
        return lambda other: self._at(other[None])

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Evidence]:
        """Exact evidence, wherever `lam` is."""
        return self._at

    def _at(self, lam: jax.Array) -> Evidence:
        minimum, rise = self.reduced.factorise(lam[0])
        return Evidence(minimum, self.log_det + rise - self.log_penalty(lam))


def reduce(matrix: jax.Array, vector: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Rotate `vector` onto the first axis and `matrix` to tridiagonal form.

    Returns the `diagonal` and `coupling` of a `Tridiagonal`.
    """
    bordered = jnp.block(
        [[jnp.zeros((1, 1), matrix.dtype), vector[None, :]], [vector[:, None], matrix]]
    )
    diagonal, off = jax.lax.platform_dependent(bordered, cpu=_by_lapack, default=householder)
    return diagonal[1:], off**2


def _by_lapack(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    _, diagonal, off, _ = jax.lax.linalg.tridiagonal(matrix, lower=True)
    return diagonal, off


def householder(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The diagonal and, up to sign, the off-diagonal of the tridiagonal form.

    JAX's own reduction is missing on TPUs and takes one matrix at a time on GPUs.
    """
    index = jnp.arange(len(matrix))

    def reflect(a: jax.Array, j: jax.Array) -> tuple[jax.Array, jax.Array]:
        column = jnp.where(index > j, a[j], 0)
        length = jnp.linalg.norm(column)
        u = column.at[j + 1].add(jnp.copysign(length, column[j + 1]))
        u = u / jnp.maximum(jnp.linalg.norm(u), jnp.finfo(a.dtype).tiny)
        image = 2 * jnp.sum(a * u[None, :], axis=1)
        image = image - jnp.sum(u * image) * u
        return a - jnp.outer(u, image) - jnp.outer(image, u), length

    reduced, off = jax.lax.scan(reflect, matrix, index[:-1])
    return jnp.diag(reduced), off
