"""Fit a smooth curve, or a sum of them."""

import functools
import math
from dataclasses import field, replace
from typing import Any

import jax

from jaxsmooth import inputs, status
from jaxsmooth.arrays import (
    STATIC,
    AnyArray,
    Precision,
    each_fit,
    is_traced,
    namespace,
    precise,
    pytree,
)
from jaxsmooth.bases.spline import Spline
from jaxsmooth.families import Family
from jaxsmooth.families.outcome import slope_of
from jaxsmooth.fit import problem
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.posterior import Posterior
from jaxsmooth.fit.problem import Names, Problem, Request
from jaxsmooth.fit.response import Fit
from jaxsmooth.fit.score import Score
from jaxsmooth.fit.solver import Solution
from jaxsmooth.interval import Interval, normal_multiple, student
from jaxsmooth.status import InputError


@pytree
class Smooth(Fit):
    """A `Fit` that can be called on new x. Beyond the data it continues linearly or periodically.

    A batch of fits from `jax.vmap` can be called too, and puts its batch axes first.
    """

    _curves: tuple[Spline, ...]
    _posterior: Posterior | None
    _names: Names = field(metadata=STATIC)
    family: Family = field(metadata=STATIC)

    @classmethod
    def of(cls, problem: Problem, solved: Solution, se: bool) -> "Smooth":
        """The fit that a solution stands for, with what `interval` needs if `se`."""
        smoother, fit = problem.smoother, problem.task.report(solved)
        posterior = Posterior.of(problem, solved) if se else None
        parts: Any = smoother.curves(fit.coef), posterior, smoother.names, problem.task.family
        whole = cls(*vars(fit).values(), *parts)
        return replace(whole, coef=fit.coef[:, 0]) if smoother.classical else whole

    def __call__(self, x_new: Any) -> AnyArray:
        """The fitted mean at `x_new`."""
        return self.family.mean(self.linear_predictor(x_new))

    def linear_predictor(self, x_new: Any) -> AnyArray:
        """The sum of the smooths, which is the fit on the scale of the link."""
        first, *others = self._terms(x_new, 0)
        return sum(others, first)

    def derivative(self, x_new: Any, order: int = 1) -> AnyArray:
        """The mean's derivative of order 1 to 3; for an additive model, a column per predictor."""
        terms = self._terms(x_new, order := inputs.integer("order", order, 1, 3))
        if self.family.link != "identity":
            lower = [self._terms(x_new, d) for d in range(1, order)]
            eta = self.linear_predictor(x_new)
            terms = [
                Precision.of(eta).run(through_link, eta, slopes, family=self.family)
                for slopes in zip(*lower, terms, strict=True)
            ]
        return terms[0] if len(terms) == 1 else namespace(terms).stack(terms, axis=-1)

    def interval(self, x_new: Any, level: float = 0.95) -> Interval:
        """The pointwise Bayesian band for the mean, of a fit made with `se=True`."""
        if self._posterior is None:
            raise InputError("interval needs a fit made with se=True.")
        if self.status.ndim:
            return each_fit(self, lambda one: one.interval(x_new, level))
        columns = problem.read_new(x_new, self._names)
        fit = self.linear_predictor(x_new)
        variance = self._posterior.linear([x.reshape(-1) for x in columns]).variance()
        multiple = student(normal_multiple(level), self.df_scale).astype(fit.dtype)
        se = (variance**0.5).reshape(fit.shape)
        return Interval.around(fit, se, multiple).through_link(self.family)

    @property
    def df_scale(self) -> AnyArray:
        """The degrees of freedom behind the scale, which are infinite if it is known."""
        return self.n.astype(self.edf.dtype) - self.edf + (0 if self.family.scaled else math.inf)

    def _terms(self, x_new: Any, order: int) -> list[AnyArray]:
        columns = problem.read_new(x_new, self._names)

        def evaluate(curves: tuple[Spline, ...]) -> list[AnyArray]:
            if curves[0].breaks.ndim > 1:
                return each_fit(curves, evaluate)
            return [curve(x, order) for curve, x in zip(curves, columns, strict=True)]

        return evaluate(self._curves)


def smooth(
    x: Any,
    y: Any,
    *,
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
    se: bool = False,
) -> Smooth:
    """Minimise Σ w (y − f(x))², or a family's deviance, plus λ·roughness(f) over a spline f.

    The whole fit, from placing knots to selecting λ, works under `jit`, `vmap` and `grad`.

    Parameters
    ----------
    x : (n,) or (n, d) array, or a data frame
        Numbers, dates or durations. With d columns, f is a sum of d smooths.
    y, weights : (n,) arrays
        A row of zero weight helps to place the knots, and otherwise counts as absent.
    basis : {"cr", "ps", "tp", "cc", "ss"}, or one per column
        See `jaxsmooth.bases`.
    k : int, or one per column
        The size of the basis, as in mgcv. `"ss"` ignores it.
    lam : float, or one per column, optional
        By default, and for each None, the value that minimises the criterion.
    method : {"GCV", "REML", "ML", "fREML", "LOOCV"}
        The criterion. GCV means UBRE if the scale is known, and REML if the family has parameters
        to estimate.
    family : name, or an object from `jaxsmooth.families`
    period : float or (start, end), or one per column, optional
        The cycle of a `"cc"` smooth.
    gamma : float
        The criterion's charge per degree of freedom. Above 1 it gives smoother fits.
    select : bool
        Give each smooth's straight line a λ too, after its own, so that it can vanish.
    shape : {"increasing", "decreasing", "convex", "concave"}, a pair, or one per column, optional
        A constraint on a `"ps"` smooth.
    se : bool
        Keep the coefficients' covariance, which `interval` needs.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> fit = js.smooth(islands["logarea"], islands["Species"], basis="tp", k=10)
    >>> print(f"{fit.edf:.3f} {fit.score:.1f} {fit.scale:.1f}")
    3.465 4062.7 3577.3
    """
    precision, request = problem.read(
        *(x, y, weights, lam, basis, k, period),
        options=Options.read(family, method, gamma),
        select=inputs.flag("select", select),
        shape=shape,
    )
    fit = precision.run(fit_request, request, se=inputs.flag("se", se))
    status.report(fit.status, "x")
    return replace(fit, coef=trim(fit.coef, request))


def gcv_score(
    x: Any, y: Any, *, basis: Any = "cr", k: Any = 20, weights: Any = None, period: Any = None
) -> Score:
    """The GCV score of `smooth`, as a differentiable function of log λ.

    Examples
    --------
    >>> import numpy as np, jaxsmooth as js
    >>> x, y = js.datasets.gu_wahba(200, terms=2)[:2]
    >>> score, fit = js.gcv_score(x, y), js.smooth(x, y)
    >>> bool(np.isclose(score(np.log(fit.lam)), fit.score))
    True
    """
    precision, request = problem.read(x, y, weights, None, basis, k, period)
    return precision.run(_score, request)


def trim(coef: AnyArray, request: Request) -> AnyArray:
    """Drop the values at a smoothing spline's idle knots, when their number is known."""
    plan = request.plans[0]
    return (
        coef[..., : int(plan.x.count)]
        if plan.name == "ss" and not is_traced(plan.x.count)
        else coef
    )


@functools.partial(jax.jit, static_argnames="family")
def through_link(eta: jax.Array, slopes: tuple[jax.Array, ...], family: Family) -> jax.Array:
    """The mean's derivative, from those of η up to the same order."""

    def mean(t: jax.Array) -> jax.Array:
        moves = (slope * t**d / math.factorial(d) for d, slope in enumerate(slopes, 1))
        return family.mean(sum(moves, eta))

    return functools.reduce(lambda f, _: functools.partial(slope_of, f), slopes, mean)(0 * eta)


@functools.partial(jax.jit, static_argnames="se")
@precise
def fit_request(request: Request, se: bool) -> Smooth:
    """The kernel of `smooth`."""
    built = Problem.of(request)
    return Smooth.of(built, built.task.solve(), se)


@jax.jit
@precise
def _score(request: Request) -> Score:
    task = Problem.of(request).task
    return Score.of(task.design.system(task.response.y, task.response.weights), task.response)
