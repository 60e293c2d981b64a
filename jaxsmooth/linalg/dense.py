"""Penalized least squares through the Cholesky factor of A = X'WX + Σ λⱼSⱼ."""

from dataclasses import field, replace

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.linalg import cone, tridiagonal
from jaxsmooth.linalg.frozen import Centre, Frozen, FrozenEvidence
from jaxsmooth.linalg.gram import quadratic, sums
from jaxsmooth.linalg.normal import PIVOT_TOLERANCE, Normal
from jaxsmooth.linalg.system import Evidence, Landscape, Terms

# In rounding errors: what is added to G's diagonal. Rounding then raises edf where rows leave G
# singular, and so repels the search instead of attracting it.
LIFT = 10


@pytree
class Design:
    """Columns and penalties, in coordinates that keep the normal equations well conditioned.

    Unpenalised columns come first, and an aliased column is zero. What is known before tracing
    is static: `free` leading columns are unpenalised; if `width` is not 0, every penalty is
    diagonal and touches that many columns at most. A lone penalty is always diagonal.
    """

    columns: jax.Array
    penalties: jax.Array
    aliased: jax.Array
    to_coef: jax.Array
    free: int = field(metadata=STATIC)
    width: int = field(metadata=STATIC)

    def system(self, y: jax.Array, weights: jax.Array, pilot: jax.Array | None = None) -> "Dense":
        """Reduce the rows to p × p sums, taken around a `pilot` solution near the answer.

        Sums of y itself would lose the residual sum of squares to cancellation.
        """
        if pilot is not None:
            return self._around(pilot, y - self.fitted(pilot), weights)
        crude = self._around(jnp.zeros_like(self.aliased), y, weights)
        pilot = jnp.nan_to_num(stop_gradient(crude).solve_at_middle())
        residual = y - self.fitted(pilot)
        weighted = weights * residual
        return replace(crude, pilot=pilot, score=weighted @ self.columns, rss=weighted @ residual)

    def fitted(self, solution: jax.Array) -> jax.Array:
        """The fit at the training rows."""
        return self.columns @ solution

    def coef(self, solution: jax.Array) -> jax.Array:
        """The coefficients."""
        return self.to_coef @ solution

    def transposed(self, values: jax.Array) -> jax.Array:
        """X' values."""
        return values @ self.columns

    def gram(self, weights: jax.Array) -> jax.Array:
        """X'WX."""
        return sums(self.columns, jnp.zeros(len(weights), weights.dtype), weights)[0]

    @property
    def diagonals(self) -> jax.Array:
        """The diagonal of each penalty."""
        return jnp.diagonal(self.penalties, axis1=1, axis2=2)

    def covariance(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """A⁻¹: the solution's Bayesian covariance at unit scale."""
        system = self._around(jnp.zeros_like(self.aliased), weights, weights)
        return system.inverse(lam) - jnp.diag(self.aliased)

    def leverage(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """The diagonal of the hat matrix."""
        return weights * self.variances(weights, lam)

    def variances(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """The fit's Bayesian variance at each row, at unit scale."""
        return self.quadratic(self.covariance(weights, lam))

    def quadratic(self, matrix: jax.Array) -> jax.Array:
        """x' matrix x for each row."""
        return quadratic(self.columns, matrix)

    def _around(self, pilot: jax.Array, residual: jax.Array, weights: jax.Array) -> "Dense":
        return self.from_sums(pilot, *sums(self.columns, residual, weights))

    def from_sums(
        self, pilot: jax.Array, G: jax.Array, score: jax.Array, rss: jax.Array
    ) -> "Dense":
        """The system with these sums."""
        G, rank = lifted(G, self.aliased), jnp.sum(1 - self.aliased)
        return Dense(G, self.penalties, pilot, score, rss, rank, self.free, self.width)


def scaled_inverse(A: jax.Array, used: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A⁻¹ on the `used` coordinates, whatever their units, and whether A is clear of singular."""
    unit = jnp.where(used & (A.diagonal() > 0), stop_gradient(A.diagonal()) ** -0.5, 0)
    unit, eps = jnp.outer(unit, unit), jnp.finfo(A.dtype).eps
    L = jnp.linalg.cholesky(
        jnp.where(unit > 0, A, 0) * unit + jnp.diag(jnp.where(used, LIFT * eps, 1))
    )
    inverse = cho_solve((L, True), jnp.eye(len(A), dtype=A.dtype))
    return inverse * unit, inverse.diagonal().max() * PIVOT_TOLERANCE * eps < 1


def lifted(G: jax.Array, aliased: jax.Array) -> jax.Array:
    """G with `LIFT`, and with a unit ridge that holds each aliased coefficient at zero."""
    return G + jnp.diag(aliased + LIFT * jnp.finfo(G.dtype).eps * stop_gradient(jnp.diag(G)))


@pytree
class Dense(Normal):
    """Normal equations with G and each penalty as a full matrix."""

    @property
    def identified(self) -> jax.Array:
        """Whether every unpenalised column adds something to those before it."""
        return self.stands_clear(jnp.diag(self._factor(jnp.exp(self.span().middle))) ** 2)

    def variances(self, lam: jax.Array) -> jax.Array:
        """The diagonal of A⁻¹."""
        return jnp.diag(self.inverse(lam))

    def around(self, lam: jax.Array) -> Centre:
        """Expansions around one inverse."""
        return Centre.of(self, lam)

    def inverse(self, lam: jax.Array) -> jax.Array:
        """A⁻¹."""
        half = self.half_inverse(lam)
        return half.T @ half

    def half_inverse(self, lam: jax.Array) -> jax.Array:
        """The inverse of A's lower Cholesky factor."""
        L = self._factor(lam)
        return solve_triangular(L, jnp.eye(len(L), dtype=L.dtype), lower=True)

    def evidence(self, lam: jax.Array) -> Evidence:
        """Exact evidence."""
        L = self._factor(lam)
        step = cho_solve((L, True), self.pull(lam))
        minimum = self.rss_after(step) + self.roughness(self.pilot + step) @ lam
        # Even a diagonal penalty has derivatives off its diagonal.
        log_penalty = replace(self, width=0).log_penalty(lam)
        return Evidence(minimum, 2 * jnp.log(jnp.diag(L)).sum() - log_penalty)

    def log_penalty(self, lam: jax.Array) -> jax.Array:
        """log|Σ λⱼSⱼ| on the penalised columns."""
        if self.width:
            return Normal.log_penalty(self, lam)
        free = (self.diagonals.sum(0) == 0).astype(lam.dtype)
        total = jnp.tensordot(lam, self.penalties, 1) + jnp.diag(free)
        return 2 * jnp.log(jnp.diag(jnp.linalg.cholesky(total))).sum()

    def solve(self, lam: jax.Array, constraints: jax.Array | None = None) -> jax.Array:
        """The coefficients, under any constraints @ coefficients ≥ 0."""
        solution = self.pilot + cho_solve((self._factor(lam), True), self.pull(lam))
        if constraints is None:
            return solution
        return cone.project(solution, self.inverse(lam), constraints)

    def solve_at_middle(self) -> jax.Array:
        """The coefficients at a moderate λ. A batch of y shares the inverse."""
        return self.pilot + self.step(jnp.exp(self.span().middle))[1]

    def terms(self, lam: jax.Array) -> Terms:
        """Exact terms."""
        inverse, step = self.step(lam)
        return Terms(self.rss_after(step), self.edf(inverse))

    def landscape(self) -> Landscape[Terms]:
        """The tridiagonal form for one penalty; several have no common reduction."""
        return Frozen(self) if len(self.penalties) > 1 else self._tridiagonal()[0]

    def marginal(self) -> Landscape[Evidence]:
        """The same for the evidence."""
        if len(self.penalties) > 1:
            return FrozenEvidence(self)
        return tridiagonal.Marginal(*self._tridiagonal(), self.log_penalty)

    def forces(self, solution: jax.Array) -> jax.Array:
        """Sⱼβ for each penalty."""
        return self.penalties @ solution

    @property
    def diagonals(self) -> jax.Array:
        """The diagonal of each penalty."""
        return jnp.diagonal(self.penalties, axis1=1, axis2=2)

    def step(self, lam: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A⁻¹, and the move from the pilot to the solution."""
        inverse = self.inverse(lam)
        return inverse, inverse @ self.pull(lam)

    def edf(self, inverse: jax.Array) -> jax.Array:
        """The trace of A⁻¹G."""
        return jnp.vdot(inverse, self.gram) - (len(inverse) - self.rank)

    def _factor(self, lam: jax.Array) -> jax.Array:
        A = sum((lam[j] * S for j, S in enumerate(self.penalties)), self.gram)
        return jax.lax.linalg.cholesky(A, symmetrize_input=False)

    def _tridiagonal(self) -> tuple[tridiagonal.Tridiagonal, jax.Array]:
        """The reduced form, and log|A| at its centre."""
        centre = Centre.of(self, jnp.exp(self.span().middle))
        lam, step = centre.lam[0], centre.step
        root = jnp.sqrt(lam * self.diagonals[0])[self.free :]
        v = root * (self.pilot + step)[self.free :]
        M = jnp.outer(root, root) * centre.inverse[self.free :, self.free :]
        objective = self.rss_after(step) + jnp.sum(v**2)
        reduced = tridiagonal.Tridiagonal(*tridiagonal.reduce(M, v), lam, objective, self.rank)
        return reduced, centre.log_det
