"""A model's bootstrap, refits, simulations, cross-validation and permutation tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Unpack, overload

import jax
import numpy as np

from jaxsmooth import families, inputs
from jaxsmooth.arrays import HOST, AnyArray, bucket, is_traced, pad
from jaxsmooth.families import Family
from jaxsmooth.models import permutation, subject
from jaxsmooth.models.scored import Scored
from jaxsmooth.models.subject import Subject, column
from jaxsmooth.resample import cross_validation, draws, kinds, refit
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.cross_validation import CrossValidation, Loss
from jaxsmooth.resample.engine import MAX_REPLICATES, Apply, Cost, Engine, Job, Run
from jaxsmooth.resample.folds import Folds
from jaxsmooth.resample.permutation import PermutationTest
from jaxsmooth.resample.replicates import Replicates, Stream, gather
from jaxsmooth.resample.units import Units
from jaxsmooth.status import InputError


class Resampled(Scored):
    """A model that can be fitted many times over, on its own basis.

    Every refit selects its own λ, unless the model was given one, and estimates the family's
    parameters again. `run` takes `chunk_size`, `memory`, `devices`, `progress` and `checkpoint`.
    A `seed` is an int or a JAX key. Labels and times are column names or arrays.
    """

    @overload
    def bootstrap(
        self, replicates: int = ..., *, keep: Literal[False], **others: Any
    ) -> Stream: ...
    @overload
    def bootstrap(self, replicates: int = ..., **others: Any) -> Replicates: ...
    def bootstrap(  # type: ignore[misc]
        self,
        replicates: int = 2000,
        *,
        kind: str = "pairs",
        seed: Any = 0,
        cluster: Any = None,
        strata: Any = None,
        block: int | None = None,
        time: Any = None,
        lam: Any = None,
        keep: bool = True,
        **run: Unpack[Run],
    ) -> Replicates | Stream:
        """Refit to resampled data. Replicate i depends only on the seed, i and the data.

        Parameters
        ----------
        kind : str
            "pairs", "cluster", "stratified", "bayesian", "block", "residual", "wild" or
            "parametric".
        cluster, strata : labels, optional
            Rows that are drawn together, and rows that are drawn among themselves.
        block, time : int and times, optional
            The length of a block, by default the cube root of the number of times; and the rows'
            order, by default that of the table.
        lam : optional
            Hold λ at these values, as in `gam`. `lam=m.lam` holds the model's own.
        keep : bool
            If false, return a `Stream`, which holds no replicates.

        Examples
        --------
        >>> import jaxsmooth as js
        >>> m = js.lm("log(Species) ~ log(Area)", js.datasets.galapagos())
        >>> m.bootstrap(1000).coef_interval(kind="bca").lower.round(1)
        array([2.5, 0.3])
        """
        m, engine = self._holding(lam), Engine.read(run)
        kinds.check(kind, m.family, cluster=cluster, strata=strata, block=block, time=time)
        count = inputs.integer("replicates", replicates, 1, MAX_REPLICATES)
        cluster, strata = column(m, "cluster", cluster), column(m, "strata", strata)
        refitter, time = subject.refitter(m), column(m, "time", time)
        drawn = kinds.read(kind, refitter, draws.read_seed(seed), cluster, strata, block, time)
        if cluster is not None and m.call.kind != "nls":
            _require_shared_effects(m, drawn.units)
        job = refitter.job(kinds.draw_each, drawn, count, [drawn.changing], warm=True)
        job = refit.shaken(job, drawn.seed, subject.random_root(m))
        return gather(Subject.of(m), refitter, drawn, job, engine, keep)

    def refit(
        self,
        *,
        y: Any = None,
        weights: Any = None,
        counts: Any = None,
        lam: Any = None,
        **run: Unpack[Run],
    ) -> Replicates:
        """Refit to each row of `y`, of `weights` or of `counts`, all of shape (replicates, rows).

        `y` is the response as the formula has it; for a binomial one, the share of successes.
        `weights` replace the model's. `counts` repeat its rows, as a bootstrap does.
        """
        m, engine = self._holding(lam), Engine.read(run)
        given = _read_batches(m, y=y, weights=weights, counts=counts)
        refitter, count = subject.refitter(m), len(next(iter(given.values())))
        job = replace(
            refitter.job(refit.given_each, None, count, given, "counts" in given), given=given
        )
        like = kinds.Parametric if given.keys() == {"y"} else kinds.Pairs
        units = Units.read(refitter.weights, refitter.rows)
        return gather(Subject.of(m), refitter, like(None, units, np.int32(1)), job, engine)

    def simulate(self, replicates: int = 1000, *, seed: Any = 0, **run: Unpack[Run]) -> AnyArray:
        """Responses from the fitted distribution, of shape (replicates, rows), as `refit` takes.

        They are those of the parametric bootstrap. A row of zero weight gets its mean.
        """
        count = inputs.integer("replicates", replicates, 1, MAX_REPLICATES)
        kinds.require_drawable(self.family, self.weights)
        if np.isnan(self.scale):
            raise InputError("The model leaves no degrees of freedom from which to know its noise.")
        size, theta = bucket(len(self.rows)), self.rowwise.theta if self.rowwise else {}
        numbers = jax.tree.map(np.float64, (self.scale, theta))
        shared = draws.read_seed(seed), pad(self.fitted, size), pad(self.weights, size), *numbers
        job = Job(
            _Simulate(self.family),
            shared,
            count,
            Cost(400 * size, size),
            HOST,
            lambda: (subject.Identity(self)(), shared[0], "simulate"),
        )
        return Engine.read(run).collect(job)["y"][:, : len(self.rows)]

    def cross_validate(
        self,
        folds: int = 10,
        repeats: int = 1,
        *,
        seed: Any = 0,
        groups: Any = None,
        strata: Any = None,
        time: Any = None,
        loss: Loss = "deviance",
        **run: Unpack[Run],
    ) -> CrossValidation:
        """Estimate the prediction error. No fit sees the y of the rows that it predicts.

        Parameters
        ----------
        folds, repeats : int
            The rows are split at random into `folds` parts, `repeats` times over. The same seed and
            rows give the same folds, whatever the model.
        groups, strata : labels, optional
            Rows that share a fold, and rows that are spread evenly over the folds.
        time : times, optional
            Cut time into folds + 1 spans instead, and predict each from those before it.
        loss : {"deviance", "squared", "absolute"}, or a JAX function of y and the mean
            Where the family has estimated parameters, the deviance is −2 log likelihood.
        """
        engine, refitter = Engine.read(run), subject.refitter(self)
        by = column(self, "groups", groups), column(self, "strata", strata)
        seed, time = draws.read_seed(seed), column(self, "time", time)
        plan = Folds.read(refitter, folds, repeats, seed, *by, time)
        return cross_validation.cross_validate(refitter, *plan, loss, engine)

    def permutation_test(
        self,
        terms: str | Sequence[str] | None = None,
        permutations: int = 999,
        *,
        seed: Any = 0,
        cluster: Any = None,
        strata: Any = None,
        statistic: Any = None,
        **run: Unpack[Run],
    ) -> PermutationTest:
        """Test that some terms, by default all, have no effect, by shuffling their rows together.

        Rows swap only within `strata`, and each `cluster` swaps as one. The `statistic` is a
        function of a `Refit` that is large against the null. By default it is the log-likelihood
        less edf; or beside random effects, the marginal likelihood.
        """
        count = inputs.integer("permutations", permutations, 1, MAX_REPLICATES - 1)
        seed, engine = draws.read_seed(seed), Engine.read(run)
        return permutation.test(self, terms, count, seed, cluster, strata, statistic, engine)

    def _holding(self, lam: Any) -> "Resampled":
        if lam is None:
            return self
        if not len(self.lam):
            raise InputError("lam needs a model with penalties.")
        return self.of(replace(self.call, lam=lam))


@dataclass(frozen=True)
class _Simulate:
    family: Family

    def __call__(self, apply: Apply, shared: Any, numbers: AnyArray) -> Block:
        return apply(_Draw(self.family), shared, numbers)


@dataclass(frozen=True)
class _Draw:
    family: Family

    def __call__(self, shared: Any, numbers: jax.Array) -> Block:
        seed, *fit = shared
        keys = jax.vmap(draws.key_for, (None, 0))(seed, numbers)
        return {"y": jax.vmap(lambda key: kinds.simulate(self.family, key, *fit))(keys)}


def _read_batches(m: Scored, **arguments: Any) -> dict[str, AnyArray]:
    """Check the arguments of `refit`."""
    given = {}
    for name, values in arguments.items():
        if values is None:
            continue
        if is_traced(values):
            raise InputError(
                "A formula model cannot be refitted under jit. Use js.smooth with vmap."
            )
        if np.ndim(values) not in (1, 2) or not np.size(values):
            raise InputError(f"{name} must have shape (replicates, rows), not {np.shape(values)}.")
        values = np.atleast_2d(np.asanyarray(values))
        used = subject.fitted_rows(m, f"Each replicate of {name}", values.shape[1])
        given[name] = inputs.array(name, values[:, used]).astype(float, copy=False)
        if name != "y" and (negative := np.count_nonzero(given[name] < 0)):
            raise InputError(f"{name} has {inputs.count(negative, 'negative value')}.")
    if not given or ("counts" in given and len(given) > 1):
        raise InputError("refit takes y, weights or both; or else counts.")
    if len({len(values) for values in given.values()}) > 1:
        raise InputError("y and weights must have the same number of replicates.")
    if "weights" in given and m.sample.trials is not None:
        given["weights"] = given["weights"] * m.sample.trials
    if not m.family.linear:
        rows = {"y": m.sample.y, "weights": m.weights} | given
        families.check_response(m.family, "y", *np.broadcast_arrays(rows["y"], rows["weights"]))
    return given


def _require_shared_effects(m: Scored, units: Units) -> None:
    """Refuse a cluster bootstrap of a model that gives each cluster effects of its own."""
    unit = units.to_rows(np.arange(units.slots), -1)[: len(m.rows)]
    for term in m.sample.recipe.terms:
        touched = (unit[(x != 0) & (unit >= 0)] for x in m.sample.X[:, term.columns].T)
        own = sum(len(found) > 0 and not np.ptp(found) for found in touched)
        if own >= max(units.count - 1, 2):
            raise InputError(
                f"{term.label} gives each cluster effects of its own, which a cluster that is "
                "drawn twice or never cannot keep. Drop that term, or leave out cluster=: every "
                "kind of bootstrap allows for random effects."
            )
