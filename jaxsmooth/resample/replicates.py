"""Refits of one model, kept or streamed, and the bands and intervals that they give."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, each_fit, is_traced, namespace, pytree
from jaxsmooth.families import Family, Gaussian
from jaxsmooth.fit.posterior import Quantity
from jaxsmooth.interval import Interval
from jaxsmooth.resample import bands, engine
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import Engine, Job
from jaxsmooth.resample.kinds import Kind, Parametric, Residual
from jaxsmooth.resample.refit import Refitter, theta_of
from jaxsmooth.resample.statistic import Jackknife, Measure, Statistic
from jaxsmooth.status import InputError, has_failed


class Subject(Protocol):
    """The fit that was resampled, as its front end knows it."""

    @property
    def original(self) -> Any:
        """The fit itself."""

    @property
    def record(self) -> Block:
        """The same, in the form of a replicate."""

    def shown(self, coef: AnyArray) -> AnyArray:
        """A record's coefficients as the original has them."""

    def linear(self, new: Any, order: int = 0, wrt: Any = None) -> Any:
        """The `Quantity` that is the linear predictor at new rows, or its derivative."""

    def terms(self, new: Any) -> dict[str, Quantity]:
        """Each term's contribution to it."""

    def knots(self, coef: AnyArray) -> dict[str, AnyArray]:
        """Any free knots among these coefficients, by their variable."""


class _Figures:
    """What a fit has, or a batch of fits, with the replicate axis first."""

    _fits: Block
    _subject: Subject

    @property
    def coef(self) -> AnyArray:
        """The coefficients."""
        return self._subject.shown(self._fits["coef"])

    @property
    def knots(self) -> dict[str, AnyArray]:
        """The knots of each seg() term, by its variable."""
        return self._subject.knots(self._fits["coef"])

    @property
    def lam(self) -> AnyArray:
        """One λ per penalty."""
        return self._fits["lam"]

    @property
    def edf(self) -> AnyArray:
        """Effective degrees of freedom."""
        return self._fits["edf"]

    @property
    def scale(self) -> AnyArray:
        """The scale."""
        return self._fits["scale"]

    @property
    def theta(self) -> dict[str, AnyArray]:
        """The family's extra parameters."""
        return theta_of(self._fits)

    @property
    def status(self) -> AnyArray:
        """The outcome, as a `Status`."""
        return self._fits["status"]


@dataclass(frozen=True, eq=False, repr=False)
class Refit(_Figures):
    """The fit that a statistic is given. A vectorized statistic gets a batch in one of these."""

    _subject: Subject
    _fits: Block

    def predict(self, new: Any = None, *, scale: str = "response") -> AnyArray:
        """The mean at new rows, or with scale="link" the linear predictor."""
        # A permuted fit has rows of its own.
        own = new is None and "eta" in self._fits
        eta = self._fits["eta"] if own else self._values(self._subject.linear(new))
        return _family(self._subject, scale).mean(eta[..., 0] if np.isscalar(new) else eta)

    __call__ = predict

    def derivative(
        self, new: Any = None, wrt: Any = None, *, order: int = 1, scale: str = "response"
    ) -> AnyArray:
        """The values of the derivative in the predictor `wrt`."""
        slope = self._values(_slope(self._subject, new, wrt, order, scale))
        return slope[..., 0] if np.isscalar(new) else slope

    def effects(self, new: Any = None) -> dict[str, AnyArray]:
        """The values of each term."""
        return {label: self._values(term) for label, term in self._subject.terms(new).items()}

    def _values(self, quantity: Quantity) -> AnyArray:
        coef = self._fits["coef"]
        return quantity.values(coef) if self.status.ndim else quantity.values(coef[None])[0]


class Ensemble:
    """What can be learned from one pass over replicates, whether or not they are kept."""

    _subject: Subject
    _sampling: bands.Sampling
    _jackknife: Jackknife | None

    @property
    def original(self) -> Any:
        """The fit to the data as given."""
        return self._subject.original

    def interval(
        self,
        new: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        scale: str = "response",
    ) -> Interval:
        """A confidence band for the true mean: on the link's scale, the fit ± a multiple of `se`.

        `se` is the replicates' standard deviation. It is at least the model's own, and for
        clusters or blocks the jackknife's. The multiple is the t quantile. If `simultaneous`, it
        comes from the replicates' largest standardised deviations, so as to cover all rows at once.
        """

        def band(one: Ensemble) -> Interval:
            (link,) = one._bands([one._subject.linear(new)], level, simultaneous)
            return link.through_link(_family(one._subject, scale))

        return self._unbatched(band)

    def derivative(
        self,
        new: Any = None,
        wrt: Any = None,
        *,
        order: int = 1,
        level: float = 0.95,
        simultaneous: bool = False,
        scale: str = "response",
    ) -> Interval:
        """The same band for the derivative in the predictor `wrt`."""

        def band(one: Ensemble) -> Interval:
            slope = _slope(one._subject, new, wrt, order, scale)
            return one._bands([slope], level, simultaneous)[0]

        return self._unbatched(band)

    def effects(
        self, new: Any = None, level: float = 0.95, simultaneous: bool = False
    ) -> dict[str, Interval]:
        """The same band for each term of a formula."""
        terms = self._subject.terms(new)
        return dict(zip(terms, self._bands([*terms.values()], level, simultaneous), strict=True))

    def statistic(self, function: Callable[[Refit], Any], *, vectorized: bool = False) -> Statistic:
        """Evaluate any Python function of a `Refit`, which returns a number or an array.

        If it is `vectorized`, it gets many fits at once and puts their axis first.
        """
        if self._jackknife is None:
            raise InputError("statistic needs replicates made outside jit, vmap and grad.")
        if not callable(function):
            raise InputError(f"statistic takes a function of a fit, not {function!r:.60}.")
        view = functools.partial(Refit, self._subject)
        measure = Measure(function, view, inputs.flag("vectorized", vectorized))
        estimate = measure.one(self._subject.record)
        influence = functools.partial(self._jackknife.influence, measure, estimate.shape)
        return Statistic(estimate, measure(self._blocks(), estimate.shape), influence)

    def coef_interval(self, level: float = 0.95, kind: str = "percentile") -> Interval:
        """A "percentile", "basic" or "bca" interval for each coefficient."""
        return self.statistic(lambda fit: fit.coef, vectorized=True).interval(level, kind)

    def _blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    def _unbatched[T](self, function: Callable[[Any], T]) -> T:
        return function(self)

    def _bands(self, wanted: Sequence[Quantity], level: float, joint: bool) -> list[Interval]:
        options = inputs.level(level), inputs.flag("simultaneous", joint)
        floors, record = [quantity.variance() for quantity in wanted], self._subject.record
        if self._jackknife and self._jackknife.grouped:
            deleted = map(self._jackknife.variance, wanted)
            floors = [
                namespace(a).fmax(a, b.astype(a.dtype))
                for a, b in zip(floors, deleted, strict=True)
            ]
        return bands.bands(wanted, floors, record, self._blocks(), self._sampling, *options)


@pytree
class Replicates(_Figures, Ensemble):
    """Refits of one model, with the replicate axis first. `jax.vmap` puts its axes before that."""

    _subject: Subject
    _sampling: bands.Sampling
    _fits: Block
    _jackknife: Jackknife | None = field(metadata=STATIC)

    @property
    def n_failed(self) -> AnyArray:
        """How many replicates cannot be used."""
        return has_failed(self.status).sum(-1)

    def predict(self, new: Any = None, *, scale: str = "response") -> AnyArray:
        """Each replicate's mean, of shape (replicates, rows)."""
        rows = [new] if np.isscalar(new) else new
        return self._unbatched(lambda r: Refit(r._subject, r._fits).predict(rows, scale=scale))

    def __len__(self) -> int:
        return len(self.status)

    def __repr__(self) -> str:
        if is_traced(self.edf) or np.ndim(self.edf) != 1 or self.n_failed == len(self):
            return f"Replicates(status={self.status!r})"
        low, middle, high = np.nanquantile(np.asarray(self.edf), [0.025, 0.5, 0.975])
        return (
            f"Replicates({len(self)} fits, {self.n_failed} failed, "
            f"median edf {middle:.3g}, 95% in [{low:.3g}, {high:.3g}])"
        )

    def _blocks(self) -> Iterator[Block]:
        for start in range(0, len(self), bands.REPLICATES):
            yield {name: a[start : start + bands.REPLICATES] for name, a in self._fits.items()}

    def _unbatched[T](self, function: Callable[[Any], T]) -> T:
        if self.status.ndim == 1:
            return function(self)
        return each_fit(self, lambda one: one._unbatched(function))


@dataclass(frozen=True, eq=False, repr=False)
class Stream(Ensemble):
    """Replicates that are not kept. Each use fits them again, or reads them from its checkpoint.

    Iterating over it gives `Replicates`, a block at a time.
    """

    _subject: Subject
    _sampling: bands.Sampling
    _jackknife: Jackknife | None
    _engine: Engine
    _job: Job

    def __iter__(self) -> Iterator[Replicates]:
        for block in self._blocks():
            yield Replicates(self._subject, self._sampling, block, self._jackknife)

    def __repr__(self) -> str:
        return f"Stream({self._job.count} replicates, not kept)"

    def _blocks(self) -> Iterator[Block]:
        return engine.regroup(self._engine.blocks(self._job), bands.REPLICATES)


def gather(
    subject: Subject, refitter: Refitter, kind: Kind, job: Job, runner: Engine, keep: bool = True
) -> Any:
    """Run a job whose replicates vary as this `kind` of bootstrap makes them."""
    traced, sampling = is_traced(job.shared), _sampling(subject.original, kind)
    jackknife = None
    if not traced:
        jackknife = Jackknife(
            refitter, kind.units, int(kind.length), replace(runner, checkpoint=None)
        )
    if inputs.flag("keep", keep):
        return Replicates(subject, sampling, runner.collect(job), jackknife)
    if traced:
        raise InputError("keep=False cannot be used under jit, vmap or grad.")
    return Stream(subject, sampling, jackknife, runner, job)


def _sampling(original: Any, kind: Kind) -> bands.Sampling:
    left = original.n - original.edf
    if isinstance(kind, Parametric):
        df = left if isinstance(kind, Residual) else original.df_scale
        return bands.Sampling(1.0, df)
    xp = namespace(left, kind)
    units = kind.units.count / kind.length
    df = xp.minimum(units - kind.units.strata, left)
    return bands.Sampling(units / (units - kind.units.strata), df)


def _family(subject: Subject, scale: str) -> Family:
    """The family whose link leads to this scale."""
    response = inputs.choice("scale", scale, ["response", "link"]) == "response"
    return subject.original.family if response else Gaussian()


def _slope(subject: Subject, new: Any, wrt: Any, order: int, scale: str) -> Quantity:
    family, order = _family(subject, scale), inputs.integer("order", order, 1, 3)
    if family.link == "identity":
        return subject.linear(new, order, wrt)
    parts = [subject.linear(new, d, wrt) for d in range(order + 1)]
    return bands.Slope(parts, family, subject.record["coef"])
