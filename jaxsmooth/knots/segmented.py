"""Segmented regression of arrays."""

import functools
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.scipy.linalg import solve_triangular

from jaxsmooth import inputs, status
from jaxsmooth.arrays import STATIC, AnyArray, Precision, each_fit, is_traced, pad, precise, pytree
from jaxsmooth.bases.axis import Axis
from jaxsmooth.bases.segments import Segments, read_size
from jaxsmooth.families.special import log_or_zero
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.response import Response, Rows
from jaxsmooth.fit.search import follow
from jaxsmooth.knots import review, search
from jaxsmooth.knots.cells import Cells
from jaxsmooth.knots.profile import Profile
from jaxsmooth.knots.search import Descent
from jaxsmooth.status import InputError, Status


@pytree
class Segmented:
    """A segmented curve, which can be called on new x. Its end pieces continue beyond the data.

    Attributes
    ----------
    knots : (n_knots,) array
    slopes : (n_knots + 1,) array
        Each segment's slope; above degree 1, its mean slope.
    jumps : (n_knots,) array
        The rise at each knot.
    rss, scale, bic : floats
        The weighted sum of squares, that over its degrees of freedom, and BIC. Knots count as
        parameters.
    n, status : ints
        The number of rows with positive weight, and a `Status`.
    """

    knots: AnyArray
    slopes: AnyArray
    jumps: AnyArray
    rss: AnyArray
    scale: AnyArray
    bic: AnyArray
    n: AnyArray
    status: AnyArray
    _axis: Axis
    _curve: tuple[AnyArray, AnyArray, AnyArray]
    _form: Segments = field(metadata=STATIC)

    def __call__(self, x_new: Any) -> AnyArray:
        """The curve at `x_new`. A batch from `jax.vmap` puts its own axes first."""
        if self.status.ndim:
            return each_fit(self, lambda one: one(x_new))
        x = inputs.array("x_new", x_new, times=True)
        precision = Precision.of(x if isinstance(x, jax.Array) else self.rss)
        return _evaluate(self._form, *precision.cast((self._axis(x), *self._curve)))

    def __repr__(self) -> str:
        if is_traced(self.rss) or np.ndim(self.rss):
            return f"Segmented(knots={self.knots!r})"
        knots, slopes = (", ".join(f"{v:.6g}" for v in a) for a in (self.knots, self.slopes))
        return (
            f"Segmented(knots=[{knots}], slopes=[{slopes}], rss={self.rss:.6g}, "
            f"status={Status(int(self.status)).name})"
        )


def segmented(
    x: Any,
    y: Any,
    n_knots: int = 1,
    *,
    degree: int = 1,
    weights: Any = None,
    min_size: float | None = None,
    flat: str | None = None,
    slopes: Any = None,
    jump: bool = False,
    start: Any = None,
    optimizer: Any = None,
    steps: int = Descent.steps,
) -> Segmented:
    """Fit polynomial pieces by least squares, with their knots. It works under JAX's transforms.

    Parameters
    ----------
    x, y, weights : (n,) arrays
        x holds numbers, dates or durations. A row of zero weight counts as absent.
    degree : {1, 2, 3}
        Pieces join with degree − 1 continuous derivatives.
    min_size : int or float, optional
        The fewest rows in a segment, or below 1 their share. By default 2%, and degree + 2 at
        least. A segment also holds degree + 1 distinct x.
    flat : {"first", "last", "both"}, optional
        End segments whose slope is zero.
    slopes : one per segment, optional
        Fixed slopes, with None for each that is free.
    jump : bool
        Let the pieces part at the knots, each of which then lies midway between two x.
    start : (n_knots,) or (starts, n_knots) array, optional
        Descend from these knots alone, with no global search.
    optimizer, steps : an optax optimiser and int, optional
        What descends. Its parameters are the knots as quantiles of the distinct x.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> js.segmented(islands["logarea"], islands["Species"])
    Segmented(knots=[3.48205], slopes=[9.27252, 64.4462], rss=87448.6, status=OK)
    """
    form, size = Segments.read(n_knots, degree, jump, flat, slopes), read_size(min_size)
    if not (optimizer is None or hasattr(optimizer, "update")):
        raise InputError("optimizer must come from optax, as optax.adam(0.01) does.")
    descent = Descent(optimizer, inputs.integer("steps", steps, 0))
    x = inputs.vector("x", x, times=True)
    n = inputs.integer("The number of rows of x", len(x), 2)
    rows = Rows.read(n, y, weights, None, 0, Options.read("gaussian", "GCV"))
    precision = Precision.of(x, rows)
    x = x if is_traced(x) else np.asarray(x)
    axis = Axis.spanning(x.min(), x.max())
    if not is_traced(x) and not axis.length > 0:
        raise InputError("x is constant, so there is nothing to segment.")
    unit, order = axis(x), None
    rows = rows.centred(precision).padded(precision)
    if not is_traced(unit):
        order = np.argsort(unit).astype(np.int32)
        if not is_traced(rows.weights):
            form.require_room("x", unit[order][rows.layout[order] > 0], size)
        unit, order = (
            pad(unit, len(rows.y), 1),
            np.append(order, np.arange(n, len(rows.y), dtype=np.int32)),
        )
    if start is not None:
        start = axis(inputs.array("start", start, times=True))
        if not (
            start.ndim < 3
            and start.size
            and np.shape(start)[-1:] in [(form.count,), ()][: 1 + (form.count == 1)]
        ):
            raise InputError(f"start must have shape ({form.count},) or (starts, {form.count}).")
        start = start.reshape(-1, form.count).T
    fit = precision.run(_fit, axis, unit, order, rows, size, start, form=form, descent=descent)
    status.report(fit.status, "x")
    return fit


def _evaluate(form: Segments, u: Any, knots: Any, centre: Any, coef: Any, past: Any = None) -> Any:
    columns = form.columns(u, knots, centre, past)
    return sum((size * column for size, column in zip(coef[1:], columns, strict=True)), coef[0])


@pytree
class _Data:
    """Sorted rows on a standard scale, and the `known` coefficients there."""

    u: jax.Array
    y: jax.Array
    weights: jax.Array
    known: jax.Array
    centre: jax.Array

    def solve(
        self, form: Segments, knots: jax.Array, past: Any = None
    ) -> tuple[jax.Array, jax.Array]:
        """The coefficients and the sum of squares at these knots, by QR."""
        X = jnp.stack([jnp.ones_like(self.u), *form.columns(self.u, knots, self.centre, past)], 1)
        free = np.flatnonzero(np.isnan(np.r_[np.nan, form.known]))
        Q, R = _orthonormal(X[:, free], self.weights)
        fitted = solve_triangular(R, (self.weights * (self.y - X @ self.known)) @ Q)
        coef = self.known.at[free].set(fitted)
        return coef, self.weights @ (self.y - X @ coef) ** 2


def _orthonormal(X: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Q and R with X = QR and Q'WQ = I. The outer `where` keeps zero weights' gradients finite."""
    root = jnp.where(weights > 0, jnp.sqrt(jnp.where(weights > 0, weights, 1)), 0)[:, None]
    Q, R = jnp.linalg.qr(root * X)
    return Q / jnp.where(root > 0, root, 1), R


@functools.partial(jax.jit, static_argnames=("form", "descent"))
@precise
def _fit(
    axis: Axis,
    unit: jax.Array,
    order: jax.Array | None,
    rows: Rows,
    min_size: jax.Array,
    start: jax.Array | None,
    form: Segments,
    descent: Descent,
) -> Segmented:
    finite = jnp.isfinite(unit)
    response, unit = Response.of(rows, finite.all(), centred=True), jnp.where(finite, unit, 0)
    order = jnp.argsort(unit) if order is None else order
    u, weights, n, spread = unit[order], response.weights[order], response.n, response.spread
    known = jnp.asarray(np.nan_to_num(np.r_[0, form.known]), u.dtype) * axis.length / spread
    data = _Data(u, response.y[order], weights, known, stop_gradient(weights @ u / n))
    knots, outcome = jnp.zeros(0, u.dtype), jnp.int32(Status.OK.value)
    if form.count:
        knots, (_, _, outcome) = _knots(form, descent, data, min_size, start)
    coef, rss = data.solve(form, knots)
    outcome = jnp.where(jnp.isfinite(rss), outcome, Status.SINGULAR.value)
    outcome = jnp.where(response.valid, outcome, Status.BAD_INPUT.value).astype(jnp.int32)
    coef = (spread * coef).at[0].add(response.centre)

    ends = [f(jnp.where(weights > 0, u, data.centre)) for f in (jnp.min, jnp.max)]
    edges = jnp.concatenate([ends[0][None], knots, ends[1][None]])
    past = np.arange(form.count)[:, None] < np.arange(form.count + 1)
    left, right = (
        _evaluate(form, at, knots, data.centre, coef.at[0].set(0), past)
        for at in (edges[:-1], edges[1:])
    )
    floor, parameters = n * jnp.finfo(u.dtype).eps ** 2, form.parameters + 1
    logs = log_or_zero(weights).sum()
    misfit = n * (1 + jnp.log(2 * np.pi * jnp.maximum(rss, floor) / n) + 2 * jnp.log(spread)) - logs
    rss *= response.variance_unit
    figures = (
        *(axis.invert(knots), (right - left) / (jnp.diff(edges) * axis.length)),
        *((left[1:] - right[:-1]) * form.jump, rss, rss / jnp.maximum(n - parameters, 1)),
        *(misfit + (parameters + 1) * jnp.log(n), coef),
    )
    *shown, coef = (jnp.where(outcome < Status.SINGULAR.value, a, jnp.nan) for a in figures)
    parts: Any = *shown, n.astype(jnp.int32), outcome, axis, (knots, data.centre, coef), form
    return Segmented(*parts)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
@precise
def _knots(
    form: Segments, descent: Descent, data: _Data, min_size: jax.Array, start: jax.Array | None
) -> tuple[jax.Array, tuple[jax.Array, jax.Array, jax.Array]]:
    """The best knots; the rows at the ends of their cells; which lie inside; and the status."""
    live, powers = data.weights > 0, range(form.degree + 1)
    cells = Cells.of(form, data.u, live, min_size, jnp.full(form.count, jnp.nan, data.u.dtype))
    Q, R = _orthonormal(jnp.stack([(data.u - data.centre) ** p for p in powers], 1), data.weights)
    along = (data.weights * data.y) @ Q
    residual = jnp.where(live, data.y - Q @ along, 0)
    slope = solve_triangular(R, jnp.eye(len(R), dtype=R.dtype))[1]
    misses = data.known[np.array([j + 1 for j, _ in form.fixed], int)] - slope @ along
    columns, total = jnp.column_stack([Q, residual]), data.weights @ residual**2
    profile = Profile.of(form, cells, data.weights, columns, total, slope, misses)
    place, value, converged = search.minimise(profile, descent, start, start is None)
    n = live.sum().astype(total.dtype)
    outcome = review.status(profile, place, value, converged, n, data.weights @ data.y**2)
    ends = jnp.searchsorted(
        cells.index, jnp.stack([place.cell, place.cell + 1]), method="scan_unrolled"
    )
    return cells.values(place), (ends, stop_gradient(place.share), outcome)


@_knots.defjvp
@precise
def _knots_jvp(form: Segments, descent: Descent, primals: Any, tangents: Any) -> Any:
    """A knot inside its cell keeps the slope at zero. Any other moves with the ends of its cell."""
    knots, found = _knots(form, descent, *primals)
    (ends, share, _), data = found, primals[0]
    inside = (share > 0) & (share < 1) & (not form.jump)
    past = jnp.arange(len(data.u))[None] >= ends[1][:, None]

    def placed(free: jax.Array, data: _Data) -> jax.Array:
        return jnp.where(inside, free, (1 - share) * data.u[ends[0]] + share * data.u[ends[1]])

    def slope(free: jax.Array, data: _Data) -> jax.Array:
        return jax.grad(lambda free: data.solve(form, placed(free, data), past)[1])(free)

    moves = follow(slope, knots, inside, (data,), (tangents[0],))
    change = jax.jvp(placed, (knots, data), (moves, tangents[0]))[1]
    return (knots, found), (change, jax.tree.map(jax.custom_derivatives.zero_from_primal, found))
