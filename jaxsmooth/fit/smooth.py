"""Fit a smooth curve, or a sum of them."""

import functools
from dataclasses import field, replace
from typing import Any

import jax

from jaxsmooth import inputs, status
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, namespace, precise, pytree
from jaxsmooth.bases.spline import Spline
from jaxsmooth.fit import problem
from jaxsmooth.fit.problem import Names, Problem, Request
from jaxsmooth.fit.response import METHODS, Fit
from jaxsmooth.fit.score import Score


@pytree
class Smooth(Fit):
    """A `Fit` that can be called on new x. Beyond the data it continues linearly or periodically.

    A batch of fits from `jax.vmap` can be called too, and puts its batch axes first.
    """

    _curves: tuple[Spline, ...]
    _names: Names = field(metadata=STATIC)

    @classmethod
    def of(cls, problem: Problem, fit: Fit) -> "Smooth":
        """Attach the curves to a fit."""
        smoother = problem.smoother
        whole = cls(**vars(fit), _curves=smoother.curves(fit.coef), _names=smoother.names)
        return replace(whole, coef=fit.coef[:, 0]) if smoother.classical else whole

    def __call__(self, x_new: Any) -> AnyArray:
        """The fitted function at `x_new`."""
        first, *others = self._terms(x_new, 0)
        return sum(others, first)

    def derivative(self, x_new: Any, order: int = 1) -> AnyArray:
        """The derivative of order 1 to 3; for an additive model, one column per predictor."""
        terms = self._terms(x_new, inputs.integer("order", order, 1, 3))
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
    family: str = "gaussian",
    period: Any = None,
) -> Smooth:
    """Minimise Σ w (y − f(x))² + λ·roughness(f) over a spline f.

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
        By default, the values that minimise the criterion.
    method : {"GCV", "LOOCV"}
        The criterion: generalised or exact leave-one-out cross-validation.
    period : float or (start, end), or one per column, optional
        The cycle of a `"cc"` smooth.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> fit = js.smooth(islands["logarea"], islands["Species"], basis="tp", k=10)
    >>> print(f"{fit.edf:.3f} {fit.score:.1f} {fit.scale:.1f}")
    3.465 4062.7 3577.3
    """
    inputs.model(method, family, METHODS)
    precision, request = problem.read(x, y, weights, lam, basis, k, period)
    fit = precision.run(_fit, request, method=method)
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


@functools.partial(jax.jit, static_argnames="method")
@precise
def _fit(request: Request, method: str) -> Smooth:
    built = Problem.of(request)
    return Smooth.of(built, built.report(built.response.solve(built.design, method)))


@jax.jit
@precise
def _score(request: Request) -> Score:
    built = Problem.of(request)
    return Score.of(built.design.system(built.response.y, built.response.weights), built.response)
