"""Several λ, by working around one inverse B = A⁻¹ instead of factorising at every trial.

Near one point, with Δ the change in penalty, A⁻¹ ≈ B − BΔB + BΔBΔB. Autodiff of such a polynomial
costs a few products, and never enters the factorisation.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.system import Evidence, Terms, reach

if TYPE_CHECKING:
    from jaxsmooth.linalg.dense import Dense


@pytree
class Centre:
    """A system factorised at `lam`. See `Local`."""

    system: "Dense"
    lam: jax.Array
    inverse: jax.Array
    log_det: jax.Array

    @classmethod
    def of(cls, system: "Dense", lam: jax.Array) -> "Centre":
        """Factorise."""
        half = system.half_inverse(lam)
        return cls(system, lam, half.T @ half, -2 * jnp.log(jnp.diag(half)).sum())

    @property
    def step(self) -> jax.Array:
        """The move from the pilot to the solution, at the centre."""
        return self.inverse @ self.system.pull(self.lam)

    def steps(self) -> Callable[[jax.Array], jax.Array]:
        """The move from the pilot to the solution."""
        step = self.step
        first = self._respond(self.system.pilot + step)
        second = jax.vmap(self._respond)(first)

        def moved(lam: jax.Array) -> jax.Array:
            d = lam / self.lam - 1
            return step - d @ first + d @ (d @ second)

        return moved

    def minimum(self) -> Callable[[jax.Array], jax.Array]:
        """The minimised objective."""
        system, step = self.system, self.step
        solution = system.pilot + step
        forces = self.lam[:, None] * system.forces(solution)
        first = forces @ solution
        return self._polynomial(
            system.rss_after(step) + first.sum(), first, -forces @ self.inverse @ forces.T
        )

    def edf(self) -> Callable[[jax.Array], jax.Array]:
        """The trace of A⁻¹G."""
        first, second = self._traces(self.inverse @ self.system.gram @ self.inverse)
        return self._polynomial(self.system.edf(self.inverse), -first, second)

    def volume(self) -> Callable[[jax.Array], jax.Array]:
        """log|A|."""
        first, second = self._traces(self.inverse)
        return self._polynomial(self.log_det, first, -second / 2)

    def apply(self, vector: jax.Array) -> jax.Array:
        """A⁻¹ times a vector."""
        return self.inverse @ vector

    def edf_gradient(self) -> jax.Array:
        """The derivative of edf in G."""
        return self.inverse @ jnp.tensordot(self.lam, self.system.penalties, 1) @ self.inverse

    def volume_gradient(self) -> jax.Array:
        """That of log|A|."""
        return self.inverse

    def axis(self, j: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """One λ changes A by a low-rank term R'R, which a small eigendecomposition diagonalises.

        Returns the eigenvalues of RBR', and R times B and times the solution on its axes.
        """
        root = jnp.sqrt(self.lam[j]) * self._root(j)
        image = root @ self.inverse
        shares, rotation = jnp.linalg.eigh(image @ root.T)
        v = root @ (self.system.pilot + self.step)
        return shares.clip(0, 1), rotation.T @ image, rotation.T @ v

    def _polynomial(
        self, value: jax.Array, first: jax.Array, second: jax.Array
    ) -> Callable[[jax.Array], jax.Array]:
        def at(lam: jax.Array) -> jax.Array:
            d = lam / self.lam - 1
            return value + d @ (first + second @ d)

        return at

    def _traces(self, K: jax.Array) -> tuple[jax.Array, jax.Array]:
        """tr(λⱼSⱼ K) and tr(λⱼSⱼ B λₖSₖ K)."""
        if self.system.width:
            S = self.lam[:, None] * self.system.diagonals
            return S @ jnp.diag(K), S @ (self.inverse * K) @ S.T
        S = self.lam[:, None, None] * self.system.penalties
        return jnp.tensordot(S, K, 2), jnp.einsum(
            "jab,kba->jk", S @ self.inverse[None], S @ K[None]
        )

    def _respond(self, v: jax.Array) -> jax.Array:
        system = self.system
        forces = system.diagonals * v[None] if system.width else system.forces(v)
        return self.lam[:, None] * forces @ self.inverse

    def _root(self, j: jax.Array) -> jax.Array:
        """A matrix R with R'R = Sⱼ."""
        system = self.system
        if system.width:
            values, columns = jax.lax.top_k(system.diagonals[j], system.width)
            vectors = jax.nn.one_hot(columns, len(system.gram), dtype=values.dtype)
            return jnp.sqrt(values)[:, None] * vectors
        values, vectors = jnp.linalg.eigh(system.penalties[j])
        kept = values > len(values) * jnp.finfo(values.dtype).eps * values[-1]
        return jnp.sqrt(jnp.where(kept, values, 0))[:, None] * vectors.T


@pytree
class _Landscape:
    system: "Dense"

    @property
    def reach(self) -> float:
        """Updates of an inverse magnify its rounding error by the ratio of the λ."""
        return reach(self.system.gram.dtype)


@pytree
class Frozen(_Landscape):
    """The `Terms` of a dense system with several penalties."""

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], Terms]:
        """Exact terms, as a function of λⱼ."""
        system, centre = self.system, Centre.of(self.system, lam)
        (shares, Z, v), step = centre.axis(j), centre.step
        H, gradient = Z @ system.gram @ Z.T, Z @ (system.gram @ step - system.score)
        rss, edf = system.rss_after(step), system.edf(centre.inverse)

        def terms(other: jax.Array) -> Terms:
            t = other / lam[j] - 1
            gain = t / (1 + t * shares)
            move = gain * v
            return Terms(rss + move @ (H @ move - 2 * gradient), edf - gain @ jnp.diag(H))

        return terms

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Terms]:
        """Terms to second order."""
        centre = Centre.of(self.system, lam)
        steps, edf = centre.steps(), centre.edf()
        return lambda other: Terms(self.system.rss_after(steps(other)), edf(other))


@pytree
class FrozenEvidence(_Landscape):
    """The `Evidence` of a dense system with several penalties."""

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], Evidence]:
        """Exact evidence, as a function of λⱼ."""
        centre = Centre.of(self.system, lam)
        (shares, _, v), minimum = centre.axis(j), centre.minimum()(lam)

        def evidence(other: jax.Array) -> Evidence:
            t = other / lam[j] - 1
            log_det = centre.log_det + jnp.log1p(t * shares).sum()
            log_ratio = log_det - self.system.log_penalty(lam.at[j].set(other))
            return Evidence(minimum + t * (v / (1 + t * shares)) @ v, log_ratio)

        return evidence

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Evidence]:
        """Evidence to second order."""
        centre = Centre.of(self.system, lam)
        minimum, volume = centre.minimum(), centre.volume()
        return lambda lam: Evidence(minimum(lam), volume(lam) - self.system.log_penalty(lam))
