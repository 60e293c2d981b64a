"""Free knots beside other columns, for any family and with any penalties.

Each pass fits the model at the current knots, then searches the knots of one variable after another
on that fit's working least-squares problem. Least squares in one variable needs one search.
"""

import itertools
from dataclasses import KW_ONLY, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.bases.segments import Segments
from jaxsmooth.fit.generalized import Generalized
from jaxsmooth.fit.solver import Solution, Start
from jaxsmooth.fit.task import Nonlinear, Task
from jaxsmooth.knots import review, search
from jaxsmooth.knots.cells import Cells
from jaxsmooth.knots.profile import Profile
from jaxsmooth.linalg import coordinates
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.mixed import Mixed
from jaxsmooth.status import Status

# The first passes search globally, and the rest only polish. A step is halved so often at most.
GLOBAL_PASSES, MAX_PASSES, HALVINGS = 3, 60, 6
# A column with less than this share of its length left beside earlier ones is aliased.
ALIASED = 1e-11


@pytree
class Variable:
    """One segmented predictor, with the `order` that sorts it and any knots to `start` from.

    Its columns take the working columns from `slot` on, and the coefficients from `column` on.
    """

    x: jax.Array
    order: jax.Array
    centre: jax.Array
    min_size: jax.Array
    start: jax.Array | None
    form: Segments = field(metadata=STATIC)
    slot: int = field(metadata=STATIC)
    column: int = field(metadata=STATIC)

    def columns(self, knots: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The columns, with zeros for those whose coefficient is fixed; and what those add."""
        X, known = jnp.stack(self.form.columns(self.x, knots, self.centre), 1), self.form.known
        return jnp.where(np.isnan(known)[None], X, 0), X @ np.nan_to_num(known)


class _State(NamedTuple):
    """The knots to try next, and the best fit so far."""

    knots: jax.Array
    best: Any
    value: jax.Array
    statuses: jax.Array
    halvings: jax.Array
    done: jax.Array
    passes: jax.Array


@pytree
class KnotTask(Nonlinear):
    """A solution holds the working coefficients and then the knots. `pins` are for the knots.

    The design has `free` unpenalised columns. `layout` is the original weights, and `effects`
    gives the fixed effects, as for `Mixed`.
    """

    _: KW_ONLY
    variables: tuple[Variable, ...]
    layout: jax.Array
    effects: jax.Array
    free: int = field(metadata=STATIC)

    @property
    def workspace(self) -> int:
        """The numbers in the largest search."""
        size = max(v.form.width + len(v.form.fixed) + 2 for v in self.variables)
        return 40_000 * size**2 + 12 * self.design.columns.size

    def solve(self, start: Start | None = None) -> Solution:
        """Fit, with the knots."""
        return self.search()[0]

    def search(self) -> tuple[Solution, jax.Array]:
        """The fit, and each variable's status."""
        knots, response = jnp.concatenate([*map(self._first, self.variables)]), self.response
        knots = jnp.where(jnp.isnan(self.pins), knots, self.pins)
        if self.family.linear and len(self.variables) == 1 and not len(self.design.penalties):
            knots, _, statuses = self._move(knots, response.y, response.weights, knots[:0], True)
            return self._judged(self._fit(knots), statuses, jnp.array(True)), statuses
        empty = jax.tree.map(
            lambda a: jnp.zeros(a.shape, a.dtype), jax.eval_shape(self._fit, knots)
        )
        zero, statuses = jnp.int32(0), jnp.zeros(len(self.variables), jnp.int32)
        state = _State(
            knots, empty, jnp.inf + 0 * response.n, statuses, zero, jnp.array(False), zero
        )
        state = jax.lax.while_loop(lambda s: ~s.done & (s.passes < MAX_PASSES), self._pass, state)
        return self._judged(state.best, state.statuses, state.done), state.statuses

    def coef(self, solution: jax.Array) -> jax.Array:
        """The model's coefficients, the knots among them."""
        head, knots = jnp.split(solution, [len(self.design.aliased)])
        coef = super().coef(head)
        for v, own in zip(self.variables, self._split(knots), strict=True):
            fitted = self.response.spread * head[v.slot : v.slot + v.form.width]
            whole = jnp.concatenate([fitted + np.nan_to_num(v.form.known), own])
            coef = coef.at[v.column : v.column + len(whole)].set(whole)
        return coef

    def eta(self, solution: jax.Array) -> jax.Array:
        """The linear predictor at the rows, on the response's standard scale."""
        head, knots = jnp.split(solution, [len(self.design.aliased)])
        X, known = self._columns(knots)
        return X @ head + known + (0 if self.offset is None else self.offset)

    def ridge(self, lam: jax.Array) -> jax.Array:
        """The penalty on each entry of a solution."""
        return jnp.pad(lam @ self.design.diagonals, (0, len(self.pins)))

    def _pass(self, state: _State) -> _State:
        solved, exploring = self._fit(state.knots), state.passes < GLOBAL_PASSES
        value = self.misfit(solved) + 2 * solved.terms.edf * bool(len(solved.lam))
        value = jnp.where(
            jnp.isfinite(value) & (solved.status < Status.SINGULAR.value), value, jnp.inf
        )
        better = value <= state.value + 1e3 * jnp.finfo(value.dtype).eps * self.response.n
        best = _choose(better, solved, state.best)
        # While exploring, a worse fit may still lead to a better one.
        onward = jnp.isfinite(value) & (better | (state.passes < GLOBAL_PASSES - 1))
        origin = _choose(onward, solved, best)
        theta, eta = getattr(origin, "theta", {}), self.eta(origin.solution)
        weights, z = self.information(origin.solution, theta), self.response.y
        if self.offset is not None:
            z = (
                eta
                - self.offset
                + self.outcome.expand(eta, theta)[1] / jnp.where(weights > 0, weights, 1)
            )
        here = origin.solution[len(self.design.aliased) :]
        knots, settled, statuses = self._move(here, z, weights, origin.lam, exploring)
        halvings = jnp.where(better | exploring, 0, state.halvings + 1)
        knots = jnp.where(halvings > 0, (here + state.knots) / 2, knots)
        done = (better & settled) | (halvings > HALVINGS)
        return _State(
            knots,
            best,
            jnp.where(better, value, state.value),
            statuses,
            halvings,
            done,
            state.passes + 1,
        )

    def _move(
        self, knots: jax.Array, z: jax.Array, weights: jax.Array, lam: jax.Array, explore: Any
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The best knots for a working response, whether they stayed put, and their statuses."""
        every, settled, statuses = self._split(knots), jnp.array(True), []
        for i, (v, pins) in enumerate(zip(self.variables, self._split(self.pins), strict=True)):
            if not v.form.count:
                statuses.append(jnp.int32(Status.OK.value))
                continue
            profile = self._profile(i, jnp.concatenate(every), pins, z, weights, lam)
            cells, start = profile.cells, every[i][:, None]
            before = profile(cells.allowed(cells.locate(start)))[0]
            found = search.minimise(profile, search.Descent(), start, v.start is None and explore)
            settled &= before - found[1] <= 10 * profile.rounding
            scale = None if self.family.scaled else jnp.ones_like(before)
            statuses.append(review.status(profile, *found, self.response.n, weights @ z**2, scale))
            every[i] = cells.values(found[0])
        return jnp.concatenate(every), settled, jnp.stack(statuses)

    def _profile(
        self, i: int, knots: jax.Array, pins: jax.Array, z: jax.Array, weights: jax.Array, lam: Any
    ) -> Profile:
        """The sum of squares in one variable's knots, with all else fitted or held as it is."""
        v, (X, known) = self.variables[i], self._columns(knots, without=i)
        design = self._design(X)
        system = design.system(z - known, weights)
        solution, half = system.solve(lam), system.half_inverse(lam)
        residual = jnp.where(weights > 0, z - known - design.fitted(solution), 0)
        total = weights @ residual**2 + system.roughness(solution) @ lam
        given = jnp.array([slope for _, slope in v.form.fixed], z.dtype) / self.response.spread
        slope = design.to_coef[v.slot]
        cells = Cells.of(v.form, v.x[v.order], self.response.weights[v.order] > 0, v.min_size, pins)
        columns = jnp.column_stack([design.columns @ half.T, residual])[v.order]
        parts = weights[v.order], columns, total, half @ slope, given - slope @ solution
        return Profile.of(v.form, cells, *parts)

    def _fit(self, knots: jax.Array) -> Any:
        X, known = self._columns(knots)
        design, response, offset = self._design(X), self.response, self.offset
        if offset is None:
            response = replace(response, y=response.y - known)
        mixed = Mixed.of(design, self.effects @ design.to_coef) if self.mixed else None
        offset = None if offset is None else offset + known
        solved = Task(design, response, self.base, self.aliased, mixed, None, offset).solve()
        return replace(solved, solution=jnp.concatenate([design.coef(solved.solution), knots]))

    def _judged(self, solved: Any, statuses: jax.Array, converged: jax.Array) -> Solution:
        """Count the knots as parameters, and add their statuses."""
        edf = solved.terms.edf + sum(v.form.count for v in self.variables if not v.form.jump)
        if isinstance(solved, Generalized) and self.family.scaled and not self.family.free:
            n = self.response.n
            solved = replace(solved, scale=solved.scale * (n - solved.terms.edf) / (n - edf))
        status = jnp.maximum(statuses.max(), jnp.where(converged, 0, Status.NOT_CONVERGED.value))
        status = jnp.maximum(status, solved.status).astype(jnp.int32)
        return replace(solved, terms=solved.terms._replace(edf=edf), status=status)

    def _columns(self, knots: jax.Array, without: int | None = None) -> tuple[jax.Array, jax.Array]:
        """All working columns, and what fixed slopes add. One variable may go `without` knots."""
        X, total = self.design.columns, jnp.zeros_like(self.layout)
        for i, (v, own) in enumerate(zip(self.variables, self._split(knots), strict=True)):
            if i == without:
                v, own = replace(v, form=replace(v.form, count=0, fixed=())), own[:0]
            columns, known = v.columns(own)
            X, total = X.at[:, v.slot : v.slot + columns.shape[1]].set(columns), total + known
        return X, total / self.response.spread

    def _design(self, X: jax.Array) -> Design:
        rows = jnp.sqrt(self.layout / self.layout.sum())[:, None] * X
        change, aliased = coordinates.orthogonalise(rows, self.free, ALIASED)
        return replace(self.design, columns=X @ change, aliased=aliased, to_coef=change)

    def _first(self, v: Variable) -> jax.Array:
        if v.start is not None or not v.form.count:
            return v.x[:0] if v.start is None else v.start
        unpinned = jnp.full(v.form.count, jnp.nan, v.x.dtype)
        cells = Cells.of(
            v.form, v.x[v.order], self.response.weights[v.order] > 0, v.min_size, unpinned
        )
        return cells.values(cells.even())[:, 0]

    def _split(self, knots: jax.Array) -> list[jax.Array]:
        return jnp.split(knots, [*itertools.accumulate(v.form.count for v in self.variables)][:-1])


def _choose(first: jax.Array, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(first, a, b), a, b)
