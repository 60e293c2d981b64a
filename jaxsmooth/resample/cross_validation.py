"""Repeated k-fold cross-validation, with λ selected again inside every fold."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, Precision, is_traced, namespace, precise, pytree
from jaxsmooth.families.outcome import Outcome
from jaxsmooth.fit.task import Task
from jaxsmooth.interval import Interval, normal_multiple
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import Apply, Engine, Job
from jaxsmooth.resample.folds import Folds
from jaxsmooth.resample.refit import Changes, Refitter, Source, changed, each, fit_each, theta_of
from jaxsmooth.status import InputError, has_failed

type Loss = str | Callable[[jax.Array, jax.Array], jax.Array]
LOSSES = ("deviance", "squared", "absolute")


@pytree
class CrossValidation:
    """Out-of-fold errors and the fits behind them, with leading axes (repeats, folds).

    Attributes
    ----------
    errors : array
        Each fold's mean loss, weighted by the rows' weights.
    sizes : array
        Each fold's total weight. For least squares, the average row has weight 1.
    lam, edf, status : arrays
        Those of the fit that left each fold out.
    """

    errors: AnyArray
    sizes: AnyArray
    lam: AnyArray
    edf: AnyArray
    status: AnyArray
    _folds: Folds
    _rows: int = field(metadata=STATIC)
    _again: "_Predictions | None" = field(metadata=STATIC)

    @property
    def score(self) -> AnyArray:
        """The weighted mean loss of all out-of-fold predictions."""
        return self._mean(self.errors)

    @property
    def se(self) -> AnyArray:
        """The standard error of `score`, from the spread of the folds. Repeats do not shrink it."""
        with np.errstate(invalid="ignore"):
            spread = self._mean((self.errors - self.score[..., None, None]) ** 2)
        return (spread / (self.errors.shape[-1] - 1)) ** 0.5

    @property
    def n_failed(self) -> AnyArray:
        """How many folds are left out of `score` because their fit failed."""
        return has_failed(self.status).sum((-2, -1))

    @property
    def predictions(self) -> AnyArray:
        """Each row's mean from the fit that left it out, of shape (repeats, rows), or NaN."""
        return self.interval().fit

    def interval(self, level: float = 0.95) -> Interval:
        """The `predictions` with their Bayesian standard errors and limits."""
        if self._again is None:
            raise InputError("Predictions need a cross-validation run outside jit, vmap and grad.")
        multiple, (eta, se) = normal_multiple(level), self._again.link
        return Interval.around(eta, se, multiple, self.n_failed).through_link(
            self._again.task.family
        )

    def assignment(self, repeat: int = 0) -> AnyArray:
        """Each row's fold in one repeat, or −1 for a row that is never predicted."""
        number = np.uint32(inputs.integer("repeat", repeat, 0, len(self.errors) - 1))
        return Precision.of(self.errors).run(_assign, self._folds, number)[: self._rows]

    def __repr__(self) -> str:
        if is_traced(self.errors) or getattr(self.errors, "ndim", None) != 2:
            return f"CrossValidation(errors={self.errors!r})"
        repeats, folds = self.errors.shape
        return (
            f"CrossValidation({repeats} x {folds} folds, {self.n_failed} failed, "
            f"score={self.score:.5g}, se={self.se:.3g})"
        )

    def _mean(self, values: AnyArray) -> AnyArray:
        xp, failed = namespace(values), has_failed(self.status)
        total = xp.where(failed, 0, self.sizes).sum((-2, -1))
        weighted = xp.where(failed, 0, self.sizes * values).sum((-2, -1))
        return weighted / xp.where(total > 0, total, np.nan)


def cross_validate(
    refitter: Refitter, folds: Folds, repeats: int, loss: Loss, engine: Engine
) -> CrossValidation:
    """Fit every fold of every repeat."""
    loss = loss if callable(loss) else inputs.choice("loss", loss, LOSSES)
    job = refitter.job(_split, folds, repeats * folds.count, ["weights"])
    identity = functools.partial(_identity, refitter, folds, loss)
    chunk = functools.partial(_chunk, _Error(loss))
    job = replace(job, chunk=chunk, identity=identity, noun="folds")
    found = engine.collect(job)
    again = None
    if not is_traced(job.shared):
        again = _Predictions(job, replace(engine, checkpoint=None), refitter.rows)
    shaped = {name: a.reshape(repeats, folds.count, *a.shape[1:]) for name, a in found.items()}
    return CrossValidation(**shaped, _folds=folds, _rows=refitter.rows, _again=again)


def _identity(refitter: Refitter, folds: Folds, loss: Loss) -> Any:
    """A function is known by what it computes."""
    if callable(loss):
        rows = jax.ShapeDtypeStruct(refitter.weights.shape, refitter.precision.dtype)
        with refitter.precision.scope():
            traced = jax.make_jaxpr(loss)(rows, rows)
        return refitter.identify(folds, folds.count, folds.forward, str(traced), traced.consts)
    return refitter.identify(folds, folds.count, folds.forward, loss)


_assign = jax.jit(Folds.assign)


@precise
def _split(shared: tuple[Source, Folds], numbers: jax.Array) -> Any:
    source, folds = shared
    kept, out = folds.split(numbers)
    return jax.vmap(source.weighted, (None, 0))(source.task.response.weights, kept), out


def _chunk(last: Callable[[Any, Any], Block], apply: Apply, shared: Any, numbers: Any) -> Block:
    changes, out = apply(_split, shared[0], numbers)
    fits = apply(fit_each, shared[1], changes)
    return apply(last, shared[1][0], (changes, out, fits))


@dataclass(frozen=True)
class _Error:
    """The stage that scores each fold."""

    loss: Loss

    def __call__(self, task: Task, batch: tuple[Changes, jax.Array, Block]) -> Block:
        return each(self._one)(task, batch)

    def _one(self, task: Task, batch: tuple[Changes, jax.Array, Block]) -> Block:
        (_, out, fit), response, family = batch, task.response, task.family
        weights, eta = jnp.where(out, response.weights, 0), task.eta(fit["solution"])
        if self.loss == "deviance" and not family.linear:
            outcome, theta = Outcome.of(family, response.y, weights), theta_of(fit)
            total = jnp.sum(outcome.deviance(eta, theta))
            if family.free:
                total = total / fit["scale"] - 2 * outcome.saturated(fit["scale"], theta)
        else:
            y, mu = response.spread * response.y, response.spread * family.mean(eta)
            if callable(self.loss):
                try:
                    rows = self.loss(y + response.centre, mu + response.centre)
                except jax.errors.JAXTypeError as cause:
                    raise InputError("loss is compiled, so write it with jax.numpy.") from cause
                if jnp.shape(rows) != y.shape:
                    raise InputError("loss(y, mu) must return one value per row.")
            else:
                rows = jnp.abs(y - mu) ** (1 if self.loss == "absolute" else 2)
            total = jnp.sum(jnp.where(out, weights * rows, 0))
        # A mean outside the family's range is infinitely wrong.
        error = jnp.where(jnp.isnan(total) & ~has_failed(fit["status"]), jnp.inf, total)
        kept = {name: fit[name] for name in ["lam", "edf", "status"]}
        error = jnp.where(jnp.isnan(fit["edf"]), jnp.nan, error)
        return kept | {"errors": error / weights.sum(), "sizes": weights.sum()}


@each
def _predict(task: Task, batch: tuple[Changes, jax.Array, Block]) -> Block:
    """The linear predictor and its variance at each row, and which rows were left out."""
    changes, out, fit = batch
    response, task = task.response, changed(task, changes)
    variance = task.variances(fit["solution"], theta_of(fit), fit["lam"] / response.lam_unit)
    eta = response.centre + response.spread * task.eta(fit["solution"])
    se = jnp.sqrt(fit["scale"] / response.weight_unit * variance)
    return {"out": out & ~has_failed(fit["status"]), "eta": eta, "se": se}


@dataclass(frozen=True, eq=False)
class _Predictions:
    """Fits the folds again when their predictions are first wanted, so that none need be kept."""

    job: Job
    engine: Engine
    rows: int

    @property
    def task(self) -> Task:
        return self.job.shared[1][0]

    @functools.cached_property
    def link(self) -> AnyArray:
        """The linear predictor and its standard error, of shape (2, repeats, rows)."""
        count, done = self.job.shared[0][1].count, 0
        found = np.full((2, self.job.count // count, self.rows), np.nan, self.job.precision.dtype)
        job = replace(self.job, chunk=functools.partial(_chunk, _predict))
        cost = job.shared[0][0].cost(own_design=True)
        for block in self.engine.blocks(replace(job, cost=cost)):
            fit, row = np.nonzero(block["out"])
            found[:, (done + fit) // count, row] = block["eta"][fit, row], block["se"][fit, row]
            done += len(block["out"])
        return found if job.precision.on_host else jnp.asarray(found)
