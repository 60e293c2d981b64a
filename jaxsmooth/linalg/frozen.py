"""Several λ, by working around one inverse B = A⁻¹ instead of factorising at every trial."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.system import Terms, reach

if TYPE_CHECKING:
    from jaxsmooth.linalg.dense import Dense


@pytree
class Frozen:
    """The landscape of a dense system with several penalties."""

    system: "Dense"

    @property
    def reach(self) -> float:
        """Updates of an inverse magnify its rounding error by the ratio of the λ."""
        return reach(self.system.gram.dtype)

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], Terms]:
        """One λ changes A by a low-rank term, which one small eigendecomposition diagonalises."""
        system = self.system
        B, step = system.step(lam)
        root = jnp.sqrt(lam[j]) * self._root(j)
        image = root @ B
        shares, rotation = jnp.linalg.eigh(image @ root.T)
        Z, v = rotation.T @ image, rotation.T @ (root @ (system.pilot + step))
        H, gradient = Z @ system.gram @ Z.T, Z @ (system.gram @ step - system.score)
        rss, edf = system.rss_after(step), system.edf(B)

        def terms(other: jax.Array) -> Terms:
            t = other / lam[j] - 1
            gain = t / (1 + t * shares.clip(0, 1))
            move = gain * v
            return Terms(rss + move @ (H @ move - 2 * gradient), edf - gain @ jnp.diag(H))

        return terms

    def near(self, lam: jax.Array) -> Callable[[jax.Array], Terms]:
        """With Δ the change in penalty, A⁻¹ ≈ B − BΔB + BΔBΔB.

        Autodiff of this polynomial costs a few products, and never enters the factorisation.
        """
        system = self.system
        B, step = system.step(lam)
        K = B @ system.gram @ B
        if system.width:
            S = lam[:, None] * system.diagonals
            edf_1, edf_2 = S @ jnp.diag(K), S @ (B * K) @ S.T
        else:
            S = lam[:, None, None] * system.penalties
            edf_1 = jnp.tensordot(S, K, 2)
            edf_2 = jnp.einsum("jab,kba->jk", S @ B[None], S @ K[None])

        def respond(v: jax.Array) -> jax.Array:
            return (S * v[None] if system.width else S @ v) @ B

        step_1 = respond(system.pilot + step)
        step_2 = jax.vmap(respond)(step_1)

        def terms(other: jax.Array) -> Terms:
            d = other / lam - 1
            moved = step - d @ step_1 + d @ (d @ step_2)
            return Terms(system.rss_after(moved), system.edf(B) - d @ edf_1 + d @ edf_2 @ d)

        return terms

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
