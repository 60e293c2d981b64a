"""A model's rows and columns as a `Task`, which compiled code can fit again and again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth.arrays import HOST, AnyArray, bucket, pad, precise
from jaxsmooth.fit.curves import CurveTask
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.reduced import Columns
from jaxsmooth.fit.response import Response, Rows
from jaxsmooth.fit.task import Task
from jaxsmooth.formula.expression import Tangent
from jaxsmooth.formula.recipe import Term
from jaxsmooth.knots.task import KnotTask, Variable
from jaxsmooth.models.estimate import Elimination
from jaxsmooth.models.layout import Layout
from jaxsmooth.models.sample import Sample
from jaxsmooth.models.working import Working

# Models without penalties are widened to a multiple of this, so that their sizes share a solver.
WIDTH_STEP = 4


@dataclass(frozen=True)
class Builder:
    """What a task is made from. `dropped` are the aliased working columns, if they are known."""

    sample: Sample
    layout: Layout
    options: Options
    glm: bool
    dropped: AnyArray = None

    def linear(self, coef: AnyArray, moving: Sequence[Term] = ()) -> tuple[Task, AnyArray]:
        """The task, and the solution that gives `coef`. The `moving` terms' columns may change."""
        return self._linear(coef, moving, bool(moving) or self.options.method == "LOOCV")[:2]

    def knots(self, coef: AnyArray) -> tuple[KnotTask, AnyArray]:
        """The same for a model with seg() terms, whose coefficients include their knots."""
        data, recipe = self.sample, self.sample.recipe
        own = np.zeros(len(coef), bool)
        for term in recipe.broken:
            own[term.columns] = True
        rest = replace(self, sample=replace(data, X=np.where(own, 0, data.X)), dropped=None)
        task, solution, columns, slot = rest._linear(np.where(own, 0, coef), (), dense=True)
        size, variables, knots = len(columns.values), [], []
        for term, broken in recipe.broken.items():
            x = recipe.segmented_by(term, data.columns, len(data.y))
            order = np.append(np.argsort(x), np.arange(len(x), size)).astype(np.int32)
            given: Any = pad(x, size, x.max()), order, broken.centre, broken.min_size, broken.start
            given += broken.form, slot, term.columns.start
            variables.append(Variable(*given))
            sizes, places = np.split(coef[term.columns], [broken.form.width])
            solution[slot : slot + len(sizes)] = (
                np.isnan(broken.form.known) * sizes / task.response.spread
            )
            slot += len(sizes)
            knots.append(places)
        pins: AnyArray = np.full(sum(map(len, knots)), np.nan)
        parts = {
            "layout": task.response.weights,
            "effects": columns.effects,
            "free": self.layout.free,
        }
        task = KnotTask(**vars(task), pins=pins, variables=(*variables,), **parts)
        return task, np.concatenate([solution, *knots])

    def curve(self, recipe: Tangent, lower: AnyArray, upper: AnyArray, aliased: bool) -> CurveTask:
        """The task of `nls`, whose solution is the parameters."""
        values, point = recipe.values(self.sample.columns, len(self.sample.y)), recipe.point
        response = HOST.run(_response, self._rows(np.zeros(len(self.sample.y))))
        flag: AnyArray = np.bool_(aliased)
        return CurveTask(
            *(values, response, 0 * point, flag, None, None, None),
            pins=np.nan * point,
            start=point,
            lower=lower,
            upper=upper,
            curve=recipe.expression,
        )

    def _linear(
        self, coef: AnyArray, moving: Sequence[Term], dense: bool
    ) -> tuple[Task, AnyArray, Columns, int]:
        """Also returns the working columns, and how many of the free ones are in use."""
        data, linear = self.sample, self.options.family.linear
        layout = replace(self.layout, group=slice(0, 0)) if dense else self.layout
        parts = Elimination.of(data, layout, self.dropped)
        spare = 0 if len(layout.held) or data.recipe.nonlinear else -len(coef) % WIDTH_STEP
        columns, to_coef = Working.of(data, parts, spare)
        # Least squares starts from the free columns' fit, so that an offset in y costs no digits.
        base = parts.fit.coef * linear
        for term in data.recipe.terms:
            if term in moving or (term.smooth and term.smooth.constraints is not None):
                base[term.columns] = 0
        known = data.X @ base + data.offset
        rows = self._rows(known * linear)
        offset = None if linear else pad(known, len(rows.y))
        aliased = np.bool_(self.dropped is not None and len(self.dropped) > 0)
        place = np.int32(layout.group.start)
        task = HOST.run(_task, columns, to_coef, place, rows, offset, base, aliased, glm=self.glm)

        solution, left = np.zeros(len(coef) + spare), data.X @ (coef - base)
        solution[layout.free + spare :] = np.linalg.solve(layout.to_coef, coef)[layout.free :]
        left -= data.X[:, layout.group] @ coef[layout.group]
        free = columns.values[:, : parts.rank]
        solution[: parts.rank] = rows.weights * pad(left, len(free)) @ free / rows.weights.sum()
        return task, solution / task.response.spread, columns, parts.rank

    def _rows(self, origin: AnyArray) -> Rows:
        data, chosen, size = self.sample, self.layout.chosen, bucket(len(origin))
        weights = pad(np.ones(len(origin)) if data.weights is None else data.weights, size)
        lam = None if chosen.size and chosen.all() else np.nan_to_num(self.layout.held)
        return Rows(
            *(pad(data.y - origin, size), weights, weights, lam),
            *(chosen if chosen.any() else None, self.options, pad(origin, size)),
        )


@jax.jit
def _response(rows: Rows) -> Response:
    return Response.of(rows, jnp.array(True), centred=False)


@jax.jit(static_argnames="glm")
@precise
def _task(
    columns: Columns,
    to_coef: jax.Array,
    place: jax.Array,
    rows: Rows,
    offset: jax.Array | None,
    base: jax.Array,
    aliased: jax.Array,
    glm: bool,
) -> Task:
    design, mixed = columns.design(to_coef, place), columns.mixed(rows.options)
    return Task(design, _response(rows), base, aliased, mixed, columns.constraints, offset, glm)
