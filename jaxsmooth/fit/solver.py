"""Solve a system at a given λ or at the best one, differentiably."""

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import precise, pytree
from jaxsmooth.fit import search
from jaxsmooth.fit.criteria import Criterion
from jaxsmooth.linalg.dense import Dense
from jaxsmooth.linalg.system import System, Terms
from jaxsmooth.status import Status

# A fit interpolates if it leaves fewer residual degrees of freedom than this, or this share of n.
FEWEST_LEFT, LEAST_SHARE = 1 - 1e-3, 0.02


@pytree
class Solution:
    """A solved system. `solution` is in the design's own coordinates."""

    solution: jax.Array
    lam: jax.Array
    terms: Terms
    score: jax.Array
    status: jax.Array


@pytree
class Start:
    """Where a fit to similar data ended: its solution and its λ."""

    solution: jax.Array
    lam: jax.Array


def solve(
    system: System,
    criterion: Criterion,
    lam: jax.Array | None,
    constraints: jax.Array | None = None,
) -> Solution:
    """Fit at `lam`, or at the λ that minimises the criterion if `lam` is None.

    `constraints` on a dense system bind the solution at the λ that is best without them.
    """
    determined = system.identified if lam is None else system.identified & system.resolves(lam)
    system = jax.tree.map(lambda leaf: _gate(leaf, determined), system)
    if lam is None:
        lam, terms, (_, converged) = _select(system, criterion)
    else:
        terms, converged = system.terms(lam), jnp.array(True)
    if constraints is not None and isinstance(system, Dense):
        solution = system.solve(lam, constraints)
        terms = terms._replace(rss=system.rss_after(solution - system.pilot))
    else:
        solution = system.solve(lam)
    terms = terms._replace(rss=jnp.maximum(terms.rss, 0))
    interpolating = interpolates(criterion.n, terms.edf + criterion.eliminated)
    status = jnp.where(converged, Status.OK.value, Status.NOT_CONVERGED.value)
    status = jnp.where(interpolating, Status.INTERPOLATING.value, status)
    sound = determined & jnp.isfinite(solution).all()
    status = jnp.where(sound, status, Status.SINGULAR.value).astype(jnp.int32)
    return Solution(solution, lam, terms, criterion.score(system, lam, terms), status)


def interpolates(n: jax.Array, edf: jax.Array) -> jax.Array:
    """Whether hardly any residual degrees of freedom are left."""
    return n - edf < jnp.maximum(FEWEST_LEFT, LEAST_SHARE * n)


@jax.custom_jvp
def _gate(value: jax.Array, determined: jax.Array) -> jax.Array:
    """The identity. It stops a singular fit's NaN gradient from reaching what a batch shares."""
    return value


_gate.defjvps(lambda tangent, _, value, determined: jnp.where(determined, tangent, 0), None)

Selection = tuple[jax.Array, Terms, tuple[jax.Array, jax.Array]]


@jax.custom_jvp
@precise
def _select(system: System, criterion: Criterion) -> Selection:
    """λ, the terms there, which λ are off their bounds, and whether the search converged."""
    best, terms = criterion.minimise(system)
    return criterion.hold(jnp.exp(best.log_lam)), terms, (best.interior, best.converged)


@_select.defjvp
@precise
def _select_jvp(
    primals: tuple[System, Criterion], tangents: tuple[System, Criterion]
) -> tuple[Selection, Selection]:
    lam, terms, flags = _select(*primals)

    def slope(log_lam: jax.Array, system: System, criterion: Criterion) -> jax.Array:
        return jax.jacfwd(lambda t: criterion.objective(system, criterion.hold(jnp.exp(t))))(
            log_lam
        )

    log_lam = jnp.log(jnp.where(lam > 0, lam, 1))
    moves = search.follow(slope, log_lam, flags[0], primals, tangents)
    _, d_lam = jax.jvp(Criterion.hold, (primals[1], lam), (tangents[1], lam * moves))
    _, d_terms = jax.jvp(
        lambda system, lam: system.terms(lam), (primals[0], lam), (tangents[0], d_lam)
    )
    d_flags = jax.tree.map(jax.custom_derivatives.zero_from_primal, flags)
    return (lam, terms, flags), (d_lam, d_terms, d_flags)
