"""The bootstrap and cross-validation of `smooth`, from arrays."""

import functools
from dataclasses import replace
from typing import Any, Unpack

import jax

from jaxsmooth import inputs, status
from jaxsmooth.arrays import AnyArray, is_traced, precise, pytree
from jaxsmooth.families import Family
from jaxsmooth.fit import problem
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.posterior import Quantity
from jaxsmooth.fit.problem import Problem, Request
from jaxsmooth.fit.smooth import Smooth, trim
from jaxsmooth.resample import cross_validation, draws, kinds, refit
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.cross_validation import CrossValidation, Loss
from jaxsmooth.resample.engine import MAX_REPLICATES, Engine, Run
from jaxsmooth.resample.folds import Folds
from jaxsmooth.resample.refit import Refitter, Source
from jaxsmooth.resample.replicates import gather
from jaxsmooth.status import InputError


def bootstrap(
    x: Any,
    y: Any,
    replicates: int = 2000,
    *,
    kind: str = "pairs",
    seed: Any = 0,
    cluster: Any = None,
    strata: Any = None,
    block: int | None = None,
    time: Any = None,
    keep: bool = True,
    basis: Any = "cr",
    k: Any = 20,
    weights: Any = None,
    lam: Any = None,
    method: str = "GCV",
    family: str | Family = "gaussian",
    period: Any = None,
    gamma: Any = 1.0,
    select: bool = False,
    shape: Any = None,
    **run: Unpack[Run],
) -> Any:
    """Refit `smooth(x, y, ...)` to resampled data, on the original basis.

    The arguments from `replicates` to `keep`, and the options of the `run`, are those of
    `Model.bootstrap`, with arrays for column names. The others are those of `smooth`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> reps = js.bootstrap(islands["logarea"], islands["Species"], 500, basis="tp", k=10)
    >>> reps.predict([0.0, 5.0]).shape
    (500, 2)
    >>> reps.interval([0.0, 5.0]).fit.round()
    array([ 23., 167.])
    """
    options, engine = Options.read(family, method, gamma), Engine.read(run)
    kinds.check(kind, options.family, cluster=cluster, strata=strata, block=block, time=time)
    count, seed = inputs.integer("replicates", replicates, 1, MAX_REPLICATES), draws.read_seed(seed)
    subject, refitter = _fit((x, y, weights, lam, basis, k, period), seed, options, select, shape)
    drawn = kinds.read(kind, refitter, seed, cluster, strata, block, time)
    job = refitter.job(kinds.draw_each, drawn, count, [drawn.changing], warm=True)
    return gather(subject, refitter, drawn, job, engine, keep)


def cross_validate(
    x: Any,
    y: Any,
    *,
    folds: int = 10,
    repeats: int | None = None,
    seed: Any = 0,
    groups: Any = None,
    strata: Any = None,
    time: Any = None,
    loss: Loss = "deviance",
    basis: Any = "cr",
    k: Any = 20,
    weights: Any = None,
    lam: Any = None,
    method: str = "GCV",
    family: str | Family = "gaussian",
    period: Any = None,
    gamma: Any = 1.0,
    select: bool = False,
    shape: Any = None,
    **run: Unpack[Run],
) -> CrossValidation:
    """Estimate the prediction error of `smooth(x, y, ...)`.

    The arguments from `folds` to `loss`, and the options of the `run`, are those of
    `Model.cross_validate`, but random folds are repeated 100 times by default. The others are
    those of `smooth`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> x, y = js.datasets.gu_wahba(200, terms=2)[:2]
    >>> js.cross_validate(x, y, folds=5, repeats=4).errors.shape
    (4, 5)
    """
    options, engine = Options.read(family, method, gamma), Engine.read(run)
    seed, usual = draws.read_seed(seed), 100 if time is None else 1
    _, refitter = _fit((x, y, weights, lam, basis, k, period), seed, options, select, shape)
    repeats = usual if repeats is None else repeats
    plan = Folds.read(refitter, folds, repeats, seed, groups, strata, time)
    return cross_validation.cross_validate(refitter, *plan, loss, engine)


@pytree
class _Curves:
    """A `Smooth` as the subject of replicates."""

    original: Smooth
    record: Block

    def shown(self, coef: AnyArray) -> AnyArray:
        classical = self._posterior.smoother.classical
        return coef[..., : self.original.coef.shape[-1], 0] if classical else coef

    def linear(self, new: Any, order: int = 0, wrt: Any = None) -> Quantity:
        names = self._posterior.smoother.names
        if new is None:
            raise InputError("Give the new values of x.")
        columns = [column.reshape(-1) for column in problem.read_new(new, names)]
        if not order or (wrt is None and len(names) == 1):
            return self._posterior.linear(columns, order)
        if isinstance(wrt, str):
            wrt = names.index(inputs.choice("wrt", wrt, [name for name in names if name]))
        only = inputs.integer("wrt, a column of x,", wrt, 0, len(names) - 1)
        return self._posterior.linear(columns, order, only)

    def terms(self, new: Any) -> dict[str, Quantity]:
        raise InputError("Effects by term need a formula. Use js.gam(...).bootstrap().")

    def knots(self, coef: AnyArray) -> dict[str, AnyArray]:
        return {}

    @property
    def _posterior(self) -> Any:
        return self.original._posterior


def _fit(
    arguments: tuple[Any, ...], seed: AnyArray, options: Options, select: bool, shape: Any
) -> tuple[_Curves, Refitter]:
    precision, request = problem.read(
        *arguments,
        seed if is_traced(seed) else None,
        options=options,
        select=inputs.flag("select", select),
        shape=shape,
    )
    original, record, source = precision.run(_prepare, request)
    status.report(original.status, "x")
    subject = _Curves(replace(original, coef=trim(original.coef, request)), record)
    plans, rows = request.plans, len(inputs.vector("y", arguments[1]))
    labels: Any = [(plan.name, plan.k) for plan in plans], options.family, options.method, select
    if options.family.name == "custom" and not is_traced(original):
        labels += (f"{original.score:.5g}",)
    given = [plan.x.unit for plan in plans], request.rows, request.constraints
    return subject, Refitter(source, rows, precision, functools.partial(tuple, [labels, given]))


@jax.jit
@precise
def _prepare(request: Request) -> tuple[Smooth, Block, Source]:
    built = Problem.of(request)
    solved = built.task.solve()
    record = refit.record(built.task.report(solved))
    return Smooth.of(built, solved, se=True), record, refit.source_of(built.task, solved)
