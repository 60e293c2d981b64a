"""Dense columns beside the indicators of many groups, at a cost that is linear in the groups.

No row is in two groups, so their block of A is diagonal, and eliminating it leaves a small matrix.
That is cheap enough to repeat at every λ, and to differentiate.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from jaxsmooth.arrays import pytree
from jaxsmooth.linalg.dense import Design, lifted
from jaxsmooth.linalg.normal import Normal, OfLambda
from jaxsmooth.linalg.system import Evidence, Exact, Landscape, Terms, reach


@pytree
class Blocks:
    """The symmetric matrix [[corner, border'], [border, diag(shaft)]]."""

    corner: jax.Array
    border: jax.Array
    shaft: jax.Array

    def diagonal(self) -> jax.Array:
        """Its diagonal."""
        return jnp.append(self.corner.diagonal(), self.shaft)

    def __matmul__(self, vector: jax.Array) -> jax.Array:
        head, tail = jnp.split(vector, [len(self.corner)])
        return jnp.append(
            self.corner @ head + tail @ self.border, self.border @ head + self.shaft * tail
        )


@pytree
class Grouped:
    """A `dense` design, then an indicator for each group. `diagonals` cover all the columns.

    The groups' coefficients lie among the dense design's, from `place` on.
    """

    dense: Design
    group: jax.Array
    diagonals: jax.Array
    place: jax.Array | int = 0

    def fitted(self, solution: jax.Array) -> jax.Array:
        """The fit at the training rows."""
        head, tail = jnp.split(solution, [len(self.dense.aliased)])
        return self.dense.fitted(head) + tail[self.group]

    def coef(self, solution: jax.Array) -> jax.Array:
        """The coefficients."""
        head, tail = jnp.split(solution, [len(self.dense.aliased)])
        return jax.lax.dynamic_update_slice_in_dim(self.dense.coef(head), tail, self.place, 0)

    def transposed(self, values: jax.Array) -> jax.Array:
        """X' values."""
        return jnp.append(self.dense.transposed(values), self._pool(values))

    def gram(self, weights: jax.Array) -> Blocks:
        """X'WX."""
        border = self._pool(weights[:, None] * self.dense.columns)
        return Blocks(self.dense.gram(weights), border, self._pool(weights))

    def quadratic(self, gradient: Blocks) -> jax.Array:
        """A quantity's derivative in each row's weight, from its `gradient` in G."""
        cross = jnp.sum(gradient.border[self.group] * self.dense.columns, axis=1)
        return self.dense.quadratic(gradient.corner) + cross + gradient.shaft[self.group]

    def variances(self, weights: jax.Array, lam: jax.Array) -> jax.Array:
        """The fit's Bayesian variance at each row, at unit scale."""
        zero = jnp.zeros_like(self.diagonals[0])
        system = self.from_sums(zero, self.gram(weights), zero, zero[0])
        return self.quadratic(system.around(lam).volume_gradient())

    def from_sums(self, pilot: jax.Array, G: Blocks, score: jax.Array, rss: jax.Array) -> "Arrow":
        """The system with these sums."""
        G, rank = (
            replace(G, corner=lifted(G.corner, self.dense.aliased)),
            len(pilot) - self.dense.aliased.sum(),
        )
        return Arrow(G, self.diagonals, pilot, score, rss, rank, 0, 0)

    def _pool(self, values: jax.Array) -> jax.Array:
        return jax.ops.segment_sum(
            values, self.group, self.diagonals.shape[1] - len(self.dense.aliased)
        )


@pytree
class Arrow(Normal):
    """A system whose G is in `Blocks`, and whose `penalties` are their own diagonals."""

    @property
    def diagonals(self) -> jax.Array:
        """The diagonal of each penalty."""
        return self.penalties

    @property
    def identified(self) -> jax.Array:
        """Whether every unpenalised column adds something to those before it."""
        return self.stands_clear(self._factor(jnp.exp(self.span().middle))[0].diagonal() ** 2)

    def forces(self, solution: jax.Array) -> jax.Array:
        """Sⱼβ for each penalty."""
        return self.penalties * solution[None]

    def solve(self, lam: jax.Array, constraints: jax.Array | None = None) -> jax.Array:
        """The coefficients. A model with constraints is fitted as a dense one."""
        return self.pilot + self.apply(lam, self.pull(lam))

    def apply(self, lam: jax.Array, vector: jax.Array) -> jax.Array:
        """A⁻¹ times a vector."""
        L, means, shaft = self._factor(lam)
        head, tail = jnp.split(vector, [len(L)])
        head = cho_solve((L, True), head - tail @ means)
        return jnp.append(head, tail / shaft - means @ head)

    def variances(self, lam: jax.Array) -> jax.Array:
        """The diagonal of A⁻¹."""
        L, means, shaft = self._factor(lam)
        inverse = cho_solve((L, True), jnp.eye(len(L), dtype=L.dtype))
        return jnp.append(inverse.diagonal(), 1 / shaft + jnp.sum(means @ inverse * means, axis=1))

    def log_det(self, lam: jax.Array) -> jax.Array:
        """log|A|."""
        L, _, shaft = self._factor(lam)
        return 2 * jnp.log(L.diagonal()).sum() + jnp.log(shaft).sum()

    def terms(self, lam: jax.Array) -> Terms:
        """Exact terms."""
        rss = self.rss_after(self.apply(lam, self.pull(lam)))
        return Terms(rss, self.rank - lam @ self.penalties @ self.variances(lam))

    def evidence(self, lam: jax.Array) -> Evidence:
        """Exact evidence."""
        pull = self.pull(lam)
        minimum = self.rss + self.roughness(self.pilot) @ lam - pull @ self.apply(lam, pull)
        return Evidence(minimum, self.log_det(lam) - self.log_penalty(lam))

    def around(self, lam: jax.Array) -> "_Local":
        """Exact functions."""
        return _Local(self, lam)

    def landscape(self) -> Landscape[Terms]:
        """Exact terms."""
        return Exact(self.terms, reach(self.pilot.dtype))

    def marginal(self) -> Landscape[Evidence]:
        """Exact evidence."""
        return Exact(self.evidence, reach(self.pilot.dtype))

    def _factor(self, lam: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The small Cholesky factor, each group's shrunken means, and the groups' diagonal."""
        head, tail = jnp.split(lam @ self.penalties, [len(self.gram.corner)])
        shaft = self.gram.shaft + tail
        means = self.gram.border / shaft[:, None]
        small = self.gram.corner + jnp.diag(head) - self.gram.border.T @ means
        return jnp.linalg.cholesky(small), means, shaft


@pytree
class _Local:
    system: Arrow
    lam: jax.Array

    def steps(self) -> OfLambda:
        return lambda lam: self.system.apply(lam, self.system.pull(lam))

    def minimum(self) -> OfLambda:
        return lambda lam: self.system.evidence(lam).minimum

    def edf(self) -> OfLambda:
        return lambda lam: self.system.terms(lam).edf

    def volume(self) -> OfLambda:
        return self.system.log_det

    def apply(self, vector: jax.Array) -> jax.Array:
        return self.system.apply(self.lam, vector)

    def edf_gradient(self) -> Blocks:
        return jax.grad(lambda G: replace(self.system, gram=G).terms(self.lam).edf)(
            self.system.gram
        )

    def volume_gradient(self) -> Blocks:
        return jax.grad(lambda G: replace(self.system, gram=G).log_det(self.lam))(self.system.gram)
