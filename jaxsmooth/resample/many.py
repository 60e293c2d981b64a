"""One smooth for each of many data sets, which may differ in length."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import families, inputs
from jaxsmooth.arrays import HOST, SMALLEST_BUCKET, AnyArray, bucket, precise
from jaxsmooth.bases.axis import Axis, kind_of, split
from jaxsmooth.families import Family
from jaxsmooth.fit import problem
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.smooth import Smooth, fit_request
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import Apply, Cost, Engine, Job, Run
from jaxsmooth.status import InputError

# Data sets are padded to lengths that grow by this factor, each of which compiles.
LENGTH_STEP = 4


def smooth_many(
    xs: Any,
    ys: Any,
    *,
    weights: Any = None,
    basis: Any = "cr",
    k: Any = 20,
    lam: Any = None,
    method: str = "GCV",
    family: str | Family = "gaussian",
    period: Any = None,
    gamma: float = 1.0,
    select: bool = False,
    shape: Any = None,
    se: bool = False,
    **run: Unpack[Run],
) -> Smooth:
    """`smooth` for each data set in the lists `xs`, `ys` and `weights`, in NumPy and float64.

    Each has its own knots and λ. The result is one `Smooth` with the data sets' axis first. A data
    set that cannot be fitted is marked by its status. `run` is as for `Model.bootstrap`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> xs, ys, _ = zip(*(js.datasets.gu_wahba(n, terms=2, seed=n) for n in (70, 150, 200)))
    >>> js.smooth_many(xs, ys, k=10)([0.2, 0.5]).shape
    (3, 2)
    """
    engine, options = Engine.read(run), Options.read(family, method, gamma)
    tables, names, kinds = _read(xs, ys, weights, options.family)
    stage = _Stage(
        _frozen(jax.tree.map(_plain, (lam, basis, k, period))),
        (options.family, options.method, float(options.gamma)),
        _frozen(shape),
        inputs.flag("select", select),
        inputs.flag("se", se),
    )
    lengths = np.array([len(table) for table in tables])
    sizes = SMALLEST_BUCKET * LENGTH_STEP ** np.arange(16)
    # These two bases have a knot at every x, so their curves must all be padded alike.
    classes = np.searchsorted(sizes, lengths) * {"tp", "ss"}.isdisjoint(np.ravel(basis))
    parts, members = [], [np.flatnonzero(classes == c) for c in np.unique(classes)]
    for chosen in members:
        size = bucket(int(lengths[chosen].max()))
        given = np.zeros((len(chosen), size, len(names) + 2))
        for padded, i in zip(given, chosen, strict=True):
            padded[: lengths[i]], padded[lengths[i] :, :-1] = tables[i], tables[i][-1, :-1]
        batch = given, lengths[chosen].astype(np.int32)
        with HOST.scope():
            like = jax.eval_shape(stage.one, *(a[0] for a in batch))
        width = max(like.coef.size * ("ss" not in np.ravel(basis)), 32)
        footprint = 8 * (8 * size * width + 40 * width**2 + ("tp" in np.ravel(basis)) * 4 * size**2)
        job = Job(
            stage.chunk,
            (),
            len(chosen),
            Cost(footprint, size * width),
            HOST,
            stage.__repr__,
            batch,
            "data sets",
        )
        folder = engine.checkpoint and Path(engine.checkpoint, f"rows-{size}")
        found = replace(engine, checkpoint=folder).collect(job)
        leaves = [found[str(i)] for i in range(len(jax.tree.leaves(like)))]
        parts.append(jax.tree.unflatten(jax.tree.structure(like), leaves))
    order = np.argsort(np.concatenate(members))
    return _labelled(jax.tree.map(lambda *a: np.concatenate(a)[order], *parts), names, kinds)


@dataclass(frozen=True)
class _Stage:
    """The options of `smooth`, as constants of one compiled function."""

    arguments: tuple[Any, Any, Any, Any]
    options: tuple[Family, str, float]
    shape: Any
    select: bool
    se: bool

    def chunk(self, apply: Apply, shared: Any, batch: Any) -> Block:
        return apply(self, shared, batch)

    def __call__(self, _: Any, batch: Any) -> Block:
        fits = jax.vmap(self.one)(*batch)
        return {str(i): a for i, a in enumerate(jax.tree.leaves(fits))} | {"status": fits.status}

    @functools.partial(jax.jit, static_argnums=0)
    @precise
    def one(self, table: jax.Array, rows: jax.Array) -> Smooth:
        x = table[:, 0] if table.shape[1] == 3 else table[:, :-2]
        _, request = problem.read(
            *(x, table[:, -2], table[:, -1], *self.arguments),
            options=Options.read(*self.options),
            select=self.select,
            shape=self.shape,
        )
        plans = tuple(replace(plan, x=replace(plan.x, rows=rows)) for plan in request.plans)
        layout = (jnp.arange(len(table)) < rows).astype(table.dtype)
        request = replace(request, plans=plans, rows=replace(request.rows, layout=layout))
        return fit_request(request, se=self.se)


def _read(xs: Any, ys: Any, weights: Any, family: Family) -> tuple[list[AnyArray], Any, Any]:
    """For each data set, its predictors, y and weights side by side. Also their names and kinds."""
    if any(isinstance(a, Mapping) or not np.iterable(a) for a in (xs, ys)):
        raise InputError("xs and ys must be lists, with an entry for each data set.")
    xs, ys = list(xs), list(ys)
    weights = [None] * len(xs) if weights is None else list(weights)
    if not len(xs) == len(ys) == len(weights) > 0:
        raise InputError("xs, ys and any weights must list the same data sets, and at least one.")
    tables: list[AnyArray] = []
    names: problem.Names = ()
    kinds: tuple[str, ...] = ()
    for i, (x, y, w) in enumerate(zip(xs, ys, weights, strict=True)):
        try:
            columns = inputs.columns("x", x, names)
            if not np.ndim(columns[0][1]) or not (n := len(columns[0][1])):
                raise InputError("x must have shape (n,) or (n, d), with at least one row.")
            own = tuple(kind_of(column) for _, column in columns)
            if not tables:
                names, kinds = tuple(name for name, _ in columns), own
            if own != kinds:
                raise InputError(f"x holds {', '.join(own)}, and the first {', '.join(kinds)}.")
            y, w = np.asarray(inputs.vector("y", y, n), float), np.asarray(inputs.weights(w, n))
            if not family.linear:
                families.check_response(family, "y", y, w)
        except InputError as error:
            raise InputError(f"In data set {i}: {error}") from error
        table = np.column_stack([*(_number(column) for _, column in columns), y, w])
        # XLA finds the knots several times faster in rows that are already sorted.
        tables.append(table.take(table[:, 0].argsort(), 0))
    return tables, names, kinds


def _number(values: AnyArray) -> AnyArray:
    """Times as seconds."""
    return values if kind_of(values) == "numbers" else np.add(*split(values))


def _plain(option: Any) -> Any:
    """An option in Python's own types."""
    return (
        option
        if isinstance(option, str)
        else _number(inputs.array("An option", option, True)).tolist()
    )


def _frozen(option: Any) -> Any:
    return tuple(map(_frozen, option)) if isinstance(option, list | tuple) else option


def _labelled(fits: Smooth, names: Any, kinds: Any) -> Smooth:
    """Restore what the predictors were called, and whether they were times."""

    def mark(part: Any, kind: str) -> Any:
        def is_axis(node: Any) -> bool:
            return isinstance(node, Axis)

        return jax.tree.map(
            lambda a: replace(a, kind=kind) if is_axis(a) else a, part, is_leaf=is_axis
        )

    posterior = fits._posterior
    if posterior:
        bases = tuple(map(mark, posterior.smoother.bases, kinds))
        posterior = replace(
            posterior, smoother=replace(posterior.smoother, bases=bases, names=names)
        )
    return replace(
        fits, _curves=tuple(map(mark, fits._curves, kinds)), _posterior=posterior, _names=names
    )
