"""Penalized least squares through the Cholesky factor of A = X'WX + Σ λⱼSⱼ."""

import math
from collections.abc import Callable
from dataclasses import field

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.linalg import tridiagonal
from jaxsmooth.linalg.gram import gram
from jaxsmooth.linalg.system import Landscape, Span, Terms

# In rounding errors: the smallest relative pivot that counts as information.
PIVOT_TOLERANCE = 100


@pytree
class Design:
    """Columns and penalties, in coordinates that keep the normal equations well conditioned.

    Unpenalised columns come first, and a lone penalty is diagonal. An aliased column is zero.
    """

    columns: jax.Array
    penalties: jax.Array
    aliased: jax.Array
    to_coef: jax.Array
    # How many leading columns are known, before any value is, to be unpenalised.
    free: int = field(default=0, metadata=STATIC)

    def system(self, y: jax.Array, weights: jax.Array, pilot: jax.Array | None = None) -> "Dense":
        """Reduce the rows to p × p sums, taken around a `pilot` solution near the answer.

        Sums of y itself would lose the residual sum of squares to cancellation.
        """
        X = self.columns
        G = self._gram(weights)
        if pilot is None:
            middle = jnp.exp(_span(G, self.penalties).middle)
            inverse, _ = _invert(G + _total(self.penalties, middle))
            pilot = jax.lax.stop_gradient(inverse @ ((weights * y) @ X))
        residual = y - X @ pilot
        weighted = weights * residual
        rank = jnp.sum(1 - self.aliased)
        return Dense(G, self.penalties, pilot, weighted @ X, weighted @ residual, rank, self.free)

    def fitted(self, solution: jax.Array) -> jax.Array:
        """The fit at the training rows."""
        return self.columns @ solution

    def covariance(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """A⁻¹: the solution's Bayesian covariance at unit scale."""
        return _invert(self._gram(weights) + _total(self.penalties, lam))[0] - jnp.diag(
            self.aliased
        )

    def leverage(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """The diagonal of the hat matrix."""
        return weights * jnp.sum(
            self.columns @ self.covariance(weights, lam) * self.columns, axis=1
        )

    def _gram(self, weights: jax.Array) -> jax.Array:
        return gram(self.columns, weights) + jnp.diag(self.aliased)


@pytree
class Dense:
    """The sums G = X'WX, `score` = X'Wr and `rss` = r'Wr, where r = y − X `pilot`."""

    gram: jax.Array
    penalties: jax.Array
    pilot: jax.Array
    score: jax.Array
    rss: jax.Array
    rank: jax.Array
    free: int = field(metadata=STATIC)

    @property
    def reach(self) -> float:
        """Each trial has its own factorisation, so only the span limits λ."""
        return math.inf

    @property
    def noise(self) -> jax.Array:
        """Rounding from the sums around the pilot, and from the pilot's residuals."""
        eps = jnp.finfo(self.gram.dtype).eps
        return 10 * eps * self.rss + (30 * eps) ** 2 * jnp.sum(jnp.diag(self.gram) * self.pilot**2)

    @property
    def identified(self) -> jax.Array:
        """Whether every unpenalised column adds something to those before it."""
        A = self.gram + _total(self.penalties, jnp.exp(self.span().middle))
        tolerance = PIVOT_TOLERANCE * jnp.finfo(A.dtype).eps
        penalised = jnp.diag(self.penalties.sum(0)) > 0
        return jnp.all(penalised | (_invert(A)[1] ** 2 > tolerance * jnp.diag(A)))

    def span(self) -> Span:
        """Where λ matters."""
        return _span(self.gram, self.penalties)

    def solve(self, lam: jax.Array) -> jax.Array:
        """The coefficients."""
        return self.pilot + self._step(lam)[1]

    def terms(self, lam: jax.Array) -> Terms:
        """Exact terms."""
        inverse, step = self._step(lam)
        return Terms(self._rss(step), self._edf(inverse))

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Terms]:
        """Terms on a frozen inverse B: with Δ the change in penalty, A⁻¹ ≈ B − BΔB + BΔBΔB.

        Autodiff of this polynomial costs a few products, and never enters the factorisation.
        """
        B, step = self._step(lam)
        M = B @ (lam[:, None, None] * self.penalties)
        MF = M @ (B @ self.gram)[None]
        edf_1, edf_2 = jnp.trace(MF, axis1=1, axis2=2), jnp.einsum("jab,kba->jk", M, MF)
        step_1 = M @ (self.pilot + step)
        step_2 = jnp.einsum("jab,kb->jka", M, step_1)

        def terms(other: jax.Array) -> Terms:
            d = other / lam - 1
            moved = step - d @ step_1 + d @ (d @ step_2)
            return Terms(self._rss(moved), self._edf(B) - d @ edf_1 + d @ edf_2 @ d)

        return terms

    def landscape(self) -> Landscape:
        """The tridiagonal form for one penalty; several have no common reduction."""
        if len(self.penalties) > 1:
            return self
        lam = jnp.exp(self.span().middle)
        inverse, step = self._step(lam)
        root = jnp.sqrt(lam[0] * jnp.diag(self.penalties[0]))[self.free :]
        v = root * (self.pilot + step)[self.free :]
        M = jnp.outer(root, root) * inverse[self.free :, self.free :]
        objective = self._rss(step) + jnp.sum(v**2)
        return tridiagonal.Tridiagonal(*tridiagonal.reduce(M, v), lam[0], objective, self.rank)

    def _step(self, lam: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A⁻¹, and the move from the pilot to the solution."""
        S = _total(self.penalties, lam)
        inverse, _ = _invert(self.gram + S)
        return inverse, inverse @ (self.score - lam @ (self.penalties @ self.pilot))

    def _rss(self, step: jax.Array) -> jax.Array:
        return self.rss + step @ (self.gram @ step - 2 * self.score)

    def _edf(self, inverse: jax.Array) -> jax.Array:
        return jnp.sum(inverse * self.gram) - (len(inverse) - self.rank)


def _total(penalties: jax.Array, lam: jax.Array) -> jax.Array:
    return sum(
        (lam[j] * S for j, S in enumerate(penalties)),
        jnp.zeros(penalties.shape[1:], penalties.dtype),
    )


def _invert(A: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A⁻¹ and the diagonal of its Cholesky factor."""
    L = jax.lax.linalg.cholesky(A, symmetrize_input=False)
    half = jax.lax.linalg.triangular_solve(
        L, jnp.eye(len(A), dtype=A.dtype), left_side=True, lower=True
    )
    return half.T @ half, jnp.diag(L)


def _span(G: jax.Array, penalties: jax.Array) -> Span:
    """Column i is half shrunk near λ = Gᵢᵢ / Sᵢᵢ."""
    data, penalty = jax.lax.stop_gradient(
        (jnp.diag(G)[None, :], jnp.diagonal(penalties, axis1=1, axis2=2))
    )
    used = (penalty > 0) & (data > 0)
    ratio = jnp.log(jnp.where(used, data / penalty, 1))
    middle = ratio.sum(1) / jnp.maximum(used.sum(1), 1).astype(G.dtype)
    ratio = jnp.where(used, ratio, middle[:, None])
    return Span(ratio.min(1), middle, ratio.max(1))
