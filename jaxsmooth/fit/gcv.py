"""Generalised cross-validation, and the fit that minimises it."""

import functools

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import precise, pytree
from jaxsmooth.fit import search
from jaxsmooth.linalg.system import System, Terms
from jaxsmooth.status import Status


@pytree
class GCV:
    """The score n·rss / (n − γ·edf)², where n counts rows of positive weight."""

    n: jax.Array
    gamma: jax.Array | float = 1.0

    def score(self, terms: Terms) -> jax.Array:
        """The score itself."""
        return self.n * terms.rss / (self.n - self.gamma * terms.edf) ** 2

    def objective(self, terms: Terms, noise: jax.Array) -> jax.Array:
        """n·log(score), up to a constant, which moves like AIC.

        `noise` keeps rounding from choosing λ: an exact line gets the smoothest fit.
        """
        rss = jnp.maximum(terms.rss, 0) + noise + jnp.finfo(noise.dtype).eps ** 3
        spent = jnp.minimum(self.gamma * terms.edf / self.n, 1)
        return self.n * (jnp.log(rss / self.n) - 2 * jnp.log1p(-spent))


@pytree
class Solution:
    """A solved system. `solution` is in the design's own coordinates."""

    solution: jax.Array
    lam: jax.Array
    terms: Terms
    status: jax.Array


def solve(system: System, criterion: GCV, lam: jax.Array | None) -> Solution:
    """Fit at `lam`, or at the λ that minimises the criterion if `lam` is None."""
    if lam is None:
        lam, terms, (_, converged) = _select(system, criterion)
    else:
        terms, converged = system.terms(lam), jnp.array(True)
    solution = system.solve(lam)
    singular = ~(system.identified & jnp.isfinite(solution).all())
    status = jnp.where(
        criterion.n - terms.edf < 1 - 1e-3, Status.INTERPOLATING.value, Status.OK.value
    )
    status = jnp.where(converged, status, Status.NOT_CONVERGED.value)
    status = jnp.where(singular, Status.SINGULAR.value, status)
    return Solution(
        solution, lam, Terms(jnp.maximum(terms.rss, 0), terms.edf), status.astype(jnp.int32)
    )


Selection = tuple[jax.Array, Terms, tuple[jax.Array, jax.Array]]


@jax.custom_jvp
@precise
def _select(system: System, criterion: GCV) -> Selection:
    """λ, the terms there, which λ are off their bounds, and whether the search converged."""
    landscape, noise = system.landscape(), system.noise
    rounding = 100 * jnp.finfo(noise.dtype).eps * criterion.n
    objective = functools.partial(criterion.objective, noise=noise)
    best = search.minimise(objective, landscape, system.span(), rounding)
    lam = jnp.exp(best.log_lam)
    return lam, landscape.near(lam)(lam), (best.interior, best.converged)


@_select.defjvp
@precise
def _select_jvp(
    primals: tuple[System, GCV], tangents: tuple[System, GCV]
) -> tuple[Selection, Selection]:
    """The slope in log λ stays zero as the data move, which fixes how λ moves."""
    lam, terms, flags = _select(*primals)

    def slope(log_lam: jax.Array, system: System, criterion: GCV) -> jax.Array:
        return jax.jacfwd(lambda t: criterion.objective(system.terms(jnp.exp(t)), system.noise))(
            log_lam
        )

    log_lam = jnp.log(lam)
    hessian = jax.jacfwd(slope)(log_lam, *primals)
    free = flags[0] & (jnp.diag(hessian) > search.FLAT_SLOPE)
    _, push = jax.jvp(lambda *data: slope(log_lam, *data), primals, tangents)
    d_lam = -lam * (jnp.linalg.inv(search.restrict(hessian, free)) @ jnp.where(free, push, 0))
    _, d_terms = jax.jvp(
        lambda system, lam: system.terms(lam), (primals[0], lam), (tangents[0], d_lam)
    )
    d_flags = jax.tree.map(jax.custom_derivatives.zero_from_primal, flags)
    return (lam, terms, flags), (d_lam, d_terms, d_flags)
