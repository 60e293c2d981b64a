"""Many y on one design with one λ, at O(np) each, after one eigendecomposition.

In the coordinates of Demmler and Reinsch (1975), G and λ₀S are both diagonal and sum to I. With
s the diagonal of λ₀S, any other λ only divides each coordinate by 1 + (λ/λ₀ − 1)s.
"""

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.system import Evidence, Exact, Landscape, Span, Terms, reach, reciprocal


@pytree
class Spectral:
    """A design in those coordinates, for the weights that it was made with. It has no gradients."""

    columns: jax.Array
    weighted: jax.Array
    to_coef: jax.Array
    shares: jax.Array
    lam: jax.Array
    rank: jax.Array
    penalised: jax.Array
    span: Span
    lowest: jax.Array

    @classmethod
    def of(cls, design: Design, weights: jax.Array) -> "Spectral":
        """Diagonalise a design that has one penalty."""
        system = design.system(weights, weights, jnp.zeros_like(design.aliased))
        lam, penalty = jnp.exp(system.span().middle), design.diagonals[0]
        half = system.half_inverse(lam)
        # The marks keep the unpenalised directions apart from those that are barely penalised.
        marks = jnp.diag((penalty == 0).astype(lam.dtype))
        shares, rotation = jnp.linalg.eigh((half * (lam * penalty)[None]) @ half.T - marks)
        change = half.T @ rotation
        columns = design.columns @ change
        return cls(
            *(columns, weights[:, None] * columns, design.to_coef @ change, shares.clip(0, 1)),
            *(lam[0], system.rank, jnp.sum(penalty > 0, dtype=lam.dtype)),
            *(system.span(), system.lowest()),
        )

    def system(self, y: jax.Array, weights: jax.Array, pilot: None = None) -> "Diagonal":
        """The fit at λ₀, whose residuals are summed directly, so that nothing cancels."""
        solution = y @ self.weighted
        return Diagonal(self, solution, jnp.sum(weights * (y - self.fitted(solution)) ** 2))

    def fitted(self, solution: jax.Array) -> jax.Array:
        """The fit at the training rows."""
        return self.columns @ solution

    def coef(self, solution: jax.Array) -> jax.Array:
        """The coefficients."""
        return self.to_coef @ solution


@pytree
class Diagonal:
    """The solution at λ₀, and its residual sum of squares."""

    design: Spectral
    pilot: jax.Array
    rss: jax.Array

    @property
    def noise(self) -> jax.Array:
        """As for any normal equations."""
        eps = jnp.finfo(self.pilot.dtype).eps
        return 10 * eps * self.rss + (30 * eps) ** 2 * jnp.sum(self.pilot**2)

    @property
    def identified(self) -> jax.Array:
        """Always, as the original fit was."""
        return jnp.array(True)

    def lowest(self) -> jax.Array:
        """The design's."""
        return self.design.lowest

    def resolves(self, lam: jax.Array) -> jax.Array:
        """Always, since a λ that is given is the original fit's."""
        return jnp.array(True)

    def span(self) -> Span:
        """The design's."""
        return self.design.span

    def solve(self, lam: jax.Array) -> jax.Array:
        """The minimiser."""
        return self.pilot * reciprocal(1 + self._rise(lam))

    def terms(self, lam: jax.Array) -> Terms:
        """Exact terms."""
        shares, rise = self.design.shares, self._rise(lam)
        kept = reciprocal(1 + rise)
        lost = rise * kept
        rss = self.rss + jnp.sum(self.pilot**2 * (lost * ((1 - shares) * lost + 2 * shares)))
        return Terms(rss, self.design.rank - lam[0] / self.design.lam * jnp.sum(shares * kept))

    def evidence(self, lam: jax.Array) -> Evidence:
        """Exact evidence, up to a constant."""
        rise = self._rise(lam)
        gain = jnp.sum(self.pilot**2 * (self.design.shares + rise * reciprocal(1 + rise)))
        log_ratio = jnp.log1p(rise).sum() - self.design.penalised * jnp.log(lam[0])
        return Evidence(self.rss + gain, log_ratio)

    def landscape(self) -> Landscape[Terms]:
        """Exact terms."""
        return Exact(self.terms, reach(self.pilot.dtype), cheap=True)

    def marginal(self) -> Landscape[Evidence]:
        """Exact evidence."""
        return Exact(self.evidence, reach(self.pilot.dtype), cheap=True)

    def _rise(self, lam: jax.Array) -> jax.Array:
        return (lam[0] / self.design.lam - 1) * self.design.shares
