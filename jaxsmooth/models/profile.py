"""Profile-likelihood intervals for knots and for a curve's parameters."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxsmooth import inputs
from jaxsmooth.arrays import HOST, AnyArray
from jaxsmooth.interval import Interval
from jaxsmooth.models import starts, subject
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.models.smoothing import KNOWN
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import Apply, Engine, Job
from jaxsmooth.resample.refit import each
from jaxsmooth.status import InputError, Status

# The first trials lie at these multiples of Wald's limit. A knot's also cover its whole range.
MULTIPLES = np.array([0.3, 0.6, 0.9, 1.1, 1.4, 2, 3, 5, 10, 30, 100, 1000])
EVEN = np.linspace(0, 1, 13)[1:]
# Each later pass cuts the bracket around a limit at these shares of it.
CUTS, PASSES = np.linspace(0, 1, 10), 2


def intervals(m: Fitted, level: float) -> Interval:
    """An interval for each nonlinear coefficient, and NaN for the others."""
    recipe, level = m.sample.recipe, inputs.level(level)
    if not recipe.nonlinear:
        raise InputError("Profile intervals are for nls models and for the knots of seg() terms.")
    columns, ends = _ranges(m)
    estimate, t = m.coef[columns], special.stdtrit(min(m.df_scale, KNOWN), (1 + level) / 2)
    limit = t**2
    if m.family.scaled and not m.family.free:
        limit = m.n * np.log1p(limit / m.df_resid)
    misfit = _Misfit(m, columns)
    least = misfit(np.full((1, len(columns), 1), np.nan)).min()
    wald = np.where(m.se[columns] > 0, t * m.se[columns], np.abs(estimate) / 100)
    room = np.abs(ends - estimate)[..., None]
    away = np.minimum(wald[:, None] * MULTIPLES, room)
    if recipe.broken:
        away = np.sort(np.dstack([away, room * EVEN]))
    away = np.dstack([0 * away[..., :1], away])
    signs = np.array([-1, 1])[:, None, None]
    excess = np.zeros_like(away)
    excess[..., 1:] = misfit(estimate[:, None] + signs * away[..., 1:]) - least
    for remaining in reversed(range(PASSES + 1)):
        inside = excess <= limit
        # A knot's profile can dip again further out. A curve's is followed until it first rises.
        inside = inside if recipe.broken else np.logical_and.accumulate(inside, -1)
        last = inside.shape[-1] - 1 - inside[..., ::-1].argmax(-1, keepdims=True)
        if remaining == PASSES:
            unbounded = inside[..., -1]
        pair = np.minimum(last + np.arange(2), inside.shape[-1] - 1)
        (near, far), (low, high) = (
            np.moveaxis(np.take_along_axis(a, pair, -1), -1, 0) for a in (away, excess)
        )
        if remaining:
            away = near[..., None] + (far - near)[..., None] * CUTS
            between = misfit(estimate[:, None] + signs * away[..., 1:-1]) - least
            excess = np.dstack([low, between, high])
    low, high = np.sqrt(low.clip(0)), np.sqrt(high.clip(0))
    found = near + (far - near) * (limit**0.5 - low) / np.where(high > low, high - low, np.inf)
    limits = np.full((2, len(m.coef)), np.nan)
    limits[:, columns] = np.where(unbounded, ends, estimate + signs[..., 0] * found)
    return Interval(m.coef, m.se, *limits)


def _ranges(m: Fitted) -> tuple[AnyArray, AnyArray]:
    """The nonlinear coefficients' places, and the two ends of each one's range."""
    recipe = m.sample.recipe
    if not recipe.broken:
        return np.arange(len(m.coef)), starts.bounds(m.call.search, recipe.names)
    places = [
        (column, *broken.boundary_knots)
        for term, broken in recipe.broken.items()
        for column in range(term.columns.start + broken.form.width, term.columns.stop)
    ]
    columns, *ends = np.reshape(places, (-1, 3)).T
    if not len(columns):
        raise InputError("The model has no knots.")
    return columns.astype(int), np.array(ends)


class _Misfit:
    """Refits with one coefficient pinned. `values[side, j]` are those to try for the j-th."""

    def __init__(self, m: Fitted, columns: AnyArray) -> None:
        self.source, self.columns = subject.refitter(m).source, columns

    def __call__(self, values: AnyArray) -> AnyArray:
        own = np.eye(len(self.columns), dtype=bool)[None, :, None]
        pins = np.where(own, values[..., None], np.nan).reshape(-1, len(self.columns))
        job = Job(_chunk, self.source.task, len(pins), self.source.cost(), HOST, tuple, pins)
        found = Engine(chunk_size=None if jax.default_backend() != "cpu" else 16).collect(job)
        # A value beyond a limit cannot be held, and is outside every interval.
        missed = np.abs(found["coef"][:, self.columns] - pins) > 1e-9 * np.ptp(
            values
        ) + 1e-14 * np.abs(pins)
        return np.where(missed.any(1), np.inf, found["misfit"]).reshape(values.shape)


def _chunk(apply: Apply, task: Any, pins: AnyArray) -> Block:
    return apply(_pinned, task, pins)


@each
def _pinned(task: Any, pins: jax.Array) -> Block:
    task = replace(task, pins=pins)
    solved = task.solve()
    misfit = task.misfit(solved) + 2 * solved.terms.edf * bool(len(solved.lam))
    sound = (solved.status < Status.SINGULAR.value) & jnp.isfinite(misfit)
    return {"misfit": jnp.where(sound, misfit, jnp.inf), "coef": task.coef(solved.solution)}
