"""Fit any family: a search over λ and the family's parameters, with PIRLS inside."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import precise, pytree
from jaxsmooth.families.family import Theta
from jaxsmooth.families.links import FALLING_LINKS
from jaxsmooth.fit import pirls, search, solver
from jaxsmooth.fit.criteria import Criterion, Likelihood
from jaxsmooth.fit.laplace import Selection
from jaxsmooth.linalg.normal import Normal
from jaxsmooth.linalg.system import Terms
from jaxsmooth.status import Status

# How far a family's parameter, or the log of the scale, may go from its first guess.
RANGE = 20.0
# At that limit, a slope above this means that the minimum lies beyond it.
STILL_FALLING = 0.01


@pytree
class Generalized(solver.Solution):
    """A `Solution` whose `terms` hold the deviance. `others` is the search's end, after λ."""

    eta: jax.Array
    theta: Theta
    scale: jax.Array
    others: jax.Array


class _Memory(NamedTuple):
    system: Normal
    converged: jax.Array


class _Found(NamedTuple):
    point: jax.Array
    solution: jax.Array
    value: jax.Array
    interior: jax.Array
    converged: jax.Array
    identified: jax.Array


def solve(task: Selection, given: bool, constraints: jax.Array | None = None) -> Generalized:
    """Minimise the criterion. If λ is `given`, all of it is held.

    `constraints` bind the solution at the λ that is best without them. They describe the mean, so a
    link that falls reverses them.
    """
    model, found = task.model, _optimise(task, given)
    others = task.others(found.point)
    lam, theta = task.gcv.hold(task.lam(found.point)), task.theta(others)
    solution, converged = found.solution, found.converged
    if constraints is not None:
        if model.outcome.family.link in FALLING_LINKS:
            constraints = -constraints
        fixed = jax.lax.stop_gradient(
            (model, model.system(solution, theta), lam, theta, constraints)
        )
        system, reached = pirls.converge(*fixed)
        solution = pirls.polish(model, system.pilot, lam, theta, constraints)
        converged &= reached
    system = model.system(solution, theta, fisher=True)
    terms = Terms(system.rss, system.terms(lam).edf)
    score = task.gcv.score(system, lam, terms) if task.method == "GCV" else found.value / 2
    interpolating = solver.interpolates(model.outcome.n, terms.edf) & model.outcome.family.scaled
    status = jnp.where(interpolating, Status.INTERPOLATING.value, Status.OK.value)
    status = jnp.where(converged, status, Status.NOT_CONVERGED.value)
    status = jnp.where(model.separated(system, lam, theta), Status.SEPARATED.value, status)
    sound = found.identified & jnp.isfinite(solution).all() & jnp.isfinite(terms.rss + terms.edf)
    status = jnp.where(sound, status, Status.SINGULAR.value).astype(jnp.int32)
    eta = model.eta(solution)
    scale = model.outcome.scale(eta, theta, terms.edf, corrected=True)
    if model.outcome.family.free:
        scale = task.scale(others)
    return Generalized(solution, lam, terms, score, status, eta, theta, scale, others)


def _start(task: Selection, given: bool) -> tuple[Normal, search.Box, jax.Array, jax.Array]:
    """A converged fit at a moderate λ, or the task's own start, and a scan of its working model.

    Also returns whether that fit converged, and whether the rows determine it.
    """
    model, outcome = task.model, task.model.outcome
    family, share = outcome.family, outcome.weights / outcome.weights.sum()

    def guess(eta: jax.Array) -> jax.Array:
        theta = family.guess(outcome.y, outcome.mean(eta), share)
        return jnp.array([p.to_line(theta[p.name]) for p in family.free], share.dtype)

    def refine(
        _: int, state: tuple[Normal, jax.Array, jax.Array]
    ) -> tuple[Normal, jax.Array, jax.Array]:
        lam = task.gcv.hold(jnp.exp(state[0].span().middle))
        system, converged = pirls.converge(model, state[0], lam, task.theta(state[1]))
        return system, guess(model.eta(system.pilot)), converged

    if task.start is None:
        line = guess(jnp.full_like(share, outcome.typical))
        first, rounds = model.first(task.theta(line)), 2 if family.free else 1
    else:
        line = guess(model.eta(task.start.solution))
        first = model.system(task.start.solution, task.theta(line), fisher=True)
        rounds = int(given)
    system, converged = first, jnp.array(False)
    if rounds:
        system, line, converged = jax.lax.fori_loop(0, rounds, refine, (first, line, converged))
    if task.finds_scale:
        line = jnp.append(line, jnp.log(model.unit(system.rss) + system.noise))
    if given:
        tiny = jnp.exp(first.span().rough - 3 * search.BOUND_MARGIN)
        box = search.Box(*3 * [jnp.log(jnp.maximum(task.gcv.hold(tiny), tiny))])
    else:
        working = task.working(system, task.theta(line))
        box = search.scan(
            *_scanner(task).view(working),
            working,
            task.held,
            task.start.lam if task.start else None,
        )
    box = search.Box(*map(jnp.append, box, (line, line - RANGE, line + RANGE)))
    return system, box, converged, first.identified


def _scanner(task: Selection) -> Criterion:
    """The criterion for a working model. REML serves for all likelihoods."""
    if task.mixed is None:
        return task.gcv
    return Likelihood(task.gcv.n, task.mixed.count, gamma=task.gamma, known=task.gcv.known)


@precise
def _search(task: Selection, given: bool) -> _Found:
    model = task.model
    system, box, converged, identified = _start(task, given)

    # Performance iteration has no one objective that its steps could be checked against, so PIRLS
    # need only converge along with them.
    unchecked = task.method == "fREML"

    def near(point: jax.Array, memory: _Memory) -> tuple[search.Objective, _Memory]:
        lam, theta = task.lam(point), task.theta(task.others(point))
        earlier = (
            model.revalued(memory.system, theta) if model.outcome.family.free else memory.system
        )
        state = pirls.approach(model, earlier, lam, theta, enough=float(unchecked))
        objective = task.near(state.system, point)
        shift = jnp.where(state.close, objective(point) if unchecked else 0, jnp.nan)
        return lambda other: objective(other) - shift, _Memory(state.system, state.converged)

    point, value = box.start, jnp.zeros_like(system.rss)
    if len(point) and not (given and task.method == "GCV"):
        eps = float(jnp.finfo(point.dtype).eps)
        rounding, memory = 10 * eps**0.75 * model.outcome.n, _Memory(system, converged)
        end = search.descend(near, box, rounding, memory, lambda memory: memory.converged)
        point, value, system, converged = end.point, end.value, end.memory.system, end.converged
        stopped = task.others((point <= box.lower) | (point >= box.upper))
        converged &= ~(stopped & (jnp.abs(task.others(end.secant.slope)) > STILL_FALLING)).any()
        # The last step is short enough to take unchecked, except along a flat direction.
        short = converged & (jnp.abs(end.step).max() < eps**0.25)
        point = jnp.clip(point + jnp.where(short, end.step, 0), box.lower, box.upper)
        if model.outcome.family.free:
            system = model.system(system.pilot, task.theta(task.others(point)))
    if task.method == "fREML" or not (len(point) or task.method == "GCV"):
        value = task.near(system, point)(point)
    polished = system.solve(task.lam(point))
    solution = jnp.where(converged & jnp.isfinite(polished).all(), polished, system.pilot)
    interior = (box.lower < point) & (point < box.upper)
    return _Found(point, solution, value, interior, converged, identified)


_optimise = jax.custom_jvp(_search, nondiff_argnums=(1,))


@_optimise.defjvp
@precise
def _optimise_jvp(
    given: bool, primals: tuple[Selection], tangents: tuple[Selection]
) -> tuple[_Found, _Found]:
    """Differentiate through the conditions that both minima satisfy."""
    found = _optimise(*primals, given)

    def settle(point: jax.Array, task: Selection) -> tuple[jax.Array, Normal]:
        if task.held is not None:
            lam = task.gcv.hold(task.lam(point))
            point = point.at[: len(lam)].set(jnp.log(jnp.where(lam > 0, lam, task.lam(point))))
        lam, theta = task.lam(point), task.theta(task.others(point))
        system = task.model.system(pirls.polish(task.model, found.solution, lam, theta), theta)
        # Even a diagonal penalty has derivatives off its diagonal.
        return point, replace(system, width=0)

    def slope(point: jax.Array, task: Selection) -> jax.Array:
        point, system = settle(point, task)
        return jax.jacfwd(task.near(system, point))(point)

    def results(point: jax.Array, task: Selection) -> tuple[jax.Array, jax.Array, jax.Array]:
        point, system = settle(point, task)
        return point, system.solve(task.lam(point)), task.near(system, point)(point)

    moves = jnp.zeros_like(found.point)
    if len(moves):
        moves = search.follow(slope, found.point, found.interior, primals, tangents)
    _, changes = jax.jvp(results, (found.point, *primals), (moves, *tangents))
    return found, _Found(*changes, *map(jax.custom_derivatives.zero_from_primal, found[3:]))
