"""Normal equations A = X'WX + Σ λⱼSⱼ: what does not depend on how A is factorised."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.linalg.system import Evidence, Landscape, Span, Terms

OfLambda = Callable[[jax.Array], jax.Array]
# In rounding errors: the smallest relative pivot that counts as information.
PIVOT_TOLERANCE = 100


class Local(Protocol):
    """A system near one λ. The first four give functions of λ, exact to second order at least."""

    def steps(self) -> OfLambda:
        """The move from the pilot to the solution."""

    def minimum(self) -> OfLambda:
        """The minimised objective."""

    def edf(self) -> OfLambda:
        """The trace of A⁻¹G."""

    def volume(self) -> OfLambda:
        """log|A|."""

    def apply(self, vector: jax.Array) -> jax.Array:
        """A⁻¹ times a vector."""

    def edf_gradient(self) -> Any:
        """The derivative of edf in G, in the form of G."""

    def volume_gradient(self) -> Any:
        """That of log|A|, which is A⁻¹."""


@pytree
class Normal:
    """The sums G = X'WX, `score` = X'Wr and `rss` = r'Wr, where r = y − X `pilot`.

    A subclass holds G and the penalties in its own form, and factorises A.
    """

    gram: Any
    penalties: jax.Array
    pilot: jax.Array
    score: jax.Array
    rss: jax.Array
    rank: jax.Array
    free: int = field(metadata=STATIC)
    width: int = field(metadata=STATIC)

    @property
    def diagonals(self) -> jax.Array:
        """The diagonal of each penalty."""
        raise NotImplementedError

    @property
    def identified(self) -> jax.Array:
        """Whether the weighted rows determine the unpenalised part."""
        raise NotImplementedError

    def forces(self, solution: jax.Array) -> jax.Array:
        """Sⱼβ for each penalty."""
        raise NotImplementedError

    def solve(self, lam: jax.Array, constraints: jax.Array | None = None) -> jax.Array:
        """The coefficients, under any constraints @ coefficients ≥ 0."""
        raise NotImplementedError

    def variances(self, lam: jax.Array) -> jax.Array:
        """The diagonal of A⁻¹."""
        raise NotImplementedError

    def terms(self, lam: jax.Array) -> Terms:
        """Exact terms."""
        raise NotImplementedError

    def around(self, lam: jax.Array) -> Local:
        """The cheapest form in which to differentiate at `lam`."""
        raise NotImplementedError

    def landscape(self) -> Landscape[Terms]:
        """The cheapest form in which to try many λ."""
        raise NotImplementedError

    def marginal(self) -> Landscape[Evidence]:
        """The same for the evidence."""
        raise NotImplementedError

    @property
    def size(self) -> jax.Array:
        """The pilot's weighted square, were nothing to cancel."""
        return self.gram.diagonal() @ self.pilot**2

    @property
    def noise(self) -> jax.Array:
        """Rounding from the sums around the pilot, and from the pilot's residuals."""
        eps = jnp.finfo(self.pilot.dtype).eps
        return 10 * eps * self.rss + (30 * eps) ** 2 * self.size

    def lowest(self) -> jax.Array:
        """Where rows leave a direction to the penalty alone, the error grows as 1/λ."""
        middle = self.span().middle
        return middle + jnp.log(self._edf_error(jnp.exp(middle), self.diagonals.sum(0) > 0))

    def resolves(self, lam: jax.Array) -> jax.Array:
        """Whether the error in edf is small, with slack for any λ that the search returns."""
        return self._edf_error(lam) < 2

    def span(self) -> Span:
        """Column i is half shrunk near λ = Gᵢᵢ / Sᵢᵢ."""
        data, penalty = stop_gradient((self.gram.diagonal()[None, :], self.diagonals))
        used = (penalty > 0) & (data > 0)
        ratio = jnp.log(jnp.where(used, data / penalty, 1))
        middle = ratio.sum(1) / jnp.maximum(used.sum(1), 1).astype(ratio.dtype)
        ratio = jnp.where(used, ratio, middle[:, None])
        return Span(ratio.min(1), middle, ratio.max(1))

    def stands_clear(self, pivots: jax.Array) -> jax.Array:
        """Whether each unpenalised one of the leading columns has a pivot above rounding."""
        least = PIVOT_TOLERANCE * jnp.finfo(pivots.dtype).eps * self.gram.diagonal()[: len(pivots)]
        return jnp.all((self.diagonals.sum(0)[: len(pivots)] > 0) | (pivots > least))

    def log_penalty(self, lam: jax.Array) -> jax.Array:
        """log|Σ λⱼSⱼ| on the penalised columns."""
        return jnp.log(jnp.where(self.diagonals.sum(0) > 0, lam @ self.diagonals, 1)).sum()

    def roughness(self, solution: jax.Array) -> jax.Array:
        """β'Sⱼβ for each penalty."""
        return self.forces(solution) @ solution

    def pull(self, lam: jax.Array) -> jax.Array:
        """Minus half the objective's gradient at the pilot."""
        return self.score - lam @ self.forces(self.pilot)

    def rss_after(self, step: jax.Array) -> jax.Array:
        """The residual sum of squares, a step away from the pilot."""
        return self.rss + step @ (self.gram @ step - 2 * self.score)

    def _edf_error(self, lam: jax.Array, columns: jax.Array | bool = True) -> jax.Array:
        """How far rounding in G moves the trace of A⁻¹G, in units of the eps^¼ that is tolerated.

        A column that is tiny beside the others is itself rounding. `columns` says which ones count:
        no λ can reduce the error in an unpenalised direction, such as a separated one.
        """
        eps, sizes = float(jnp.finfo(lam.dtype).eps), self.gram.diagonal()
        return eps**0.75 * (
            (sizes + eps * sizes.max()) @ jnp.where(columns, self.variances(lam), 0)
        )
