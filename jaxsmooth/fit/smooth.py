"""Fit a smooth curve, or a sum of them."""

import functools
import math
from dataclasses import field, replace
from typing import Any

import jax

from jaxsmooth import inputs, status
from jaxsmooth.arrays import STATIC, AnyArray, Precision, is_traced, namespace, precise, pytree
from jaxsmooth.bases.spline import Spline
from jaxsmooth.families import Family
from jaxsmooth.families.outcome import slope_of
from jaxsmooth.fit import problem
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.problem import Names, Problem, Request
from jaxsmooth.fit.response import Fit
from jaxsmooth.fit.score import Score


@pytree
class Smooth(Fit):
    """A `Fit` that can be called on new x. Beyond the data it continues linearly or periodically.

    A batch of fits from `jax.vmap` can be called too, and puts its batch axes first.
    """

    _curves: tuple[Spline, ...]
    _names: Names = field(metadata=STATIC)
    family: Family = field(metadata=STATIC)

    @classmethod
    def of(cls, problem: Problem, fit: Fit) -> "Smooth":
        """Attach the curves to a fit."""
        smoother = problem.smoother
        curves, family = smoother.curves(fit.coef), problem.response.options.family
        whole = cls(**vars(fit), _curves=curves, _names=smoother.names, family=family)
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
                Precision.of(eta).run(_through_link, eta, slopes, family=self.family)
                for slopes in zip(*lower, terms, strict=True)
            ]
        return terms[0] if len(terms) == 1 else namespace(terms).stack(terms, axis=-1)

    def _terms(self, x_new: Any, order: int) -> list[AnyArray]:
        columns = problem.read_new(x_new, self._names)

        def evaluate(curves: tuple[Spline, ...]) -> list[AnyArray]:
            if curves[0].breaks.ndim > 1:
                return jax.vmap(evaluate)(curves)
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
    fit = precision.run(_fit, request)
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
def _through_link(eta: jax.Array, slopes: tuple[jax.Array, ...], family: Family) -> jax.Array:
    """The mean's derivative, from those of η up to the same order."""

    def mean(t: jax.Array) -> jax.Array:
        moves = (slope * t**d / math.factorial(d) for d, slope in enumerate(slopes, 1))
        return family.mean(sum(moves, eta))

    return functools.reduce(lambda f, _: functools.partial(slope_of, f), slopes, mean)(0 * eta)


@jax.jit
@precise
def _fit(request: Request) -> Smooth:
    built = Problem.of(request)
    return Smooth.of(built, built.report(built.solve()))


@jax.jit
@precise
def _score(request: Request) -> Score:
    built = Problem.of(request)
    return Score.of(built.design.system(built.response.y, built.response.weights), built.response)
