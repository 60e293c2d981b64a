"""Nonlinear least squares."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, Precision, each_fit, is_traced, precise, pytree
from jaxsmooth.fit import marquardt
from jaxsmooth.fit.jacobian import jacobian
from jaxsmooth.fit.search import follow
from jaxsmooth.fit.solver import Solution, Start
from jaxsmooth.fit.task import Nonlinear
from jaxsmooth.linalg.dense import scaled_inverse
from jaxsmooth.linalg.system import Terms
from jaxsmooth.status import InputError, Status, warn

#: The mean at each row, from the predictors and a vector of parameters.
type Curve = Callable[[Any, jax.Array], jax.Array]

ADVICE = {
    Status.AT_BOUND: "A parameter lies on one of its bounds, so its standard error means little.",
    Status.ALIASED: "The data do not determine every parameter: at this fit, some have no effect "
    "or can stand in for others. Try other starting values, or fix or drop a parameter.",
    Status.NOT_CONVERGED: "The fit did not converge, and may be running off to infinity. Try other "
    "starting values or ranges of them, set bounds, or use a simpler model.",
}


@pytree
class Problem:
    """Rows, and the bounds on the parameters. A row of zero weight may hold anything."""

    x: Any
    y: AnyArray
    weights: AnyArray
    lower: AnyArray
    upper: AnyArray

    def residuals(self, curve: Curve, point: jax.Array) -> jax.Array:
        """y less the curve."""
        return jnp.where(self.weights > 0, self.y - curve(self.x, point), 0)

    def near(self, curve: Curve, point: jax.Array) -> marquardt.Local:
        """Half the sum of squares, with Gauss and Newton's curvature."""
        r, J = jacobian(functools.partial(self.residuals, curve), point)
        weighted, eps = self.weights * r, jnp.finfo(r.dtype).eps
        rounding = (
            4
            * eps
            * (
                self.weights
                @ ((jnp.abs(r) + 100 * eps * jnp.abs(self.y)) * (jnp.abs(r) + jnp.abs(self.y)))
            )
        )
        return marquardt.Local(
            weighted @ r / 2, J @ weighted, J * self.weights[None] @ J.T, rounding
        )


def judge(end: marquardt.End, lower: jax.Array, upper: jax.Array) -> jax.Array:
    """The status of a descent."""
    inside, fixed = (lower < end.point) & (end.point < upper), lower == upper
    outcome = jnp.where((inside | fixed).all(), Status.OK.value, Status.AT_BOUND.value)
    determined = scaled_inverse(end.local.curvature, inside)[1]
    outcome = jnp.where(determined, outcome, Status.ALIASED.value)
    outcome = jnp.where(end.converged, outcome, Status.NOT_CONVERGED.value)
    return jnp.where(jnp.isfinite(end.local.value), outcome, Status.BAD_INPUT.value).astype(
        jnp.int32
    )


def report(status: AnyArray) -> None:
    """Turn a concrete status into an error or a warning."""
    if is_traced(status) or status == Status.OK.value:
        return
    if status == Status.BAD_INPUT.value:
        raise InputError(
            "The model is NaN or infinite at the starting values. Check its logarithms, powers and "
            "divisions, and give starting values or bounds that keep them in range."
        )
    warn(ADVICE[Status(int(status))])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
@precise
def solve(curve: Curve, problem: Problem, start: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The parameters and their status."""
    bounds = problem.lower, problem.upper
    end = marquardt.minimise(functools.partial(problem.near, curve), start, *bounds)
    return end.point, judge(end, *bounds)


@solve.defjvp
@precise
def _solve_jvp(curve: Curve, primals: Any, tangents: Any) -> Any:
    """The slope stays zero, except along parameters that move with their bounds."""
    (point, status), problem = solve(curve, *primals), primals[0]
    inside = (problem.lower < point) & (point < problem.upper)
    size = jax.lax.stop_gradient(problem.near(curve, point).curvature.diagonal())
    unit = jnp.where(size > 0, size, 1) ** -0.5

    def placed(scaled: jax.Array, problem: Problem) -> jax.Array:
        bound = jnp.where(point <= problem.lower, problem.lower, problem.upper)
        return jnp.where(inside, unit * scaled, bound)

    def slope(scaled: jax.Array, problem: Problem) -> jax.Array:
        return jax.jacfwd(
            lambda s: problem.weights @ problem.residuals(curve, placed(s, problem)) ** 2
        )(scaled)

    moves = follow(slope, point / unit, inside, (problem,), (tangents[0],))
    change = jax.jvp(placed, (point / unit, problem), (moves, tangents[0]))[1]
    return (point, status), (change, jax.custom_derivatives.zero_from_primal(status))


@pytree
class CurveTask(Nonlinear):
    """A task whose `design` holds the predictors of a `curve`. A solution is its parameters."""

    _: KW_ONLY
    start: jax.Array
    lower: jax.Array
    upper: jax.Array
    curve: Curve = field(metadata=STATIC)

    def solve(self, start: Start | None = None) -> Solution:
        """Fit, from the task's own start."""
        response, free = self.response, jnp.isnan(self.pins)
        pins = self.pins.clip(self.lower, self.upper)
        bounds = jnp.where(free, self.lower, pins), jnp.where(free, self.upper, pins)
        problem = Problem(self.design, response.spread * response.y, response.weights, *bounds)
        point, status = solve(self.curve, problem, self.start)
        rss = response.weights @ (problem.residuals(self.curve, point) / response.spread) ** 2
        edf = jnp.sum(self.lower < self.upper, dtype=rss.dtype)
        # A parameter that the rows do not determine has no place in a summary.
        status = jnp.where(
            (status == Status.ALIASED.value) & ~self.aliased, Status.NOT_CONVERGED.value, status
        )
        return Solution(point, point[:0], Terms(rss, edf), rss, status)

    def coef(self, solution: jax.Array) -> jax.Array:
        """The parameters."""
        return solution

    def eta(self, solution: jax.Array) -> jax.Array:
        """The curve at the rows, on the response's standard scale."""
        return self.curve(self.design, solution) / self.response.spread

    def ridge(self, lam: jax.Array) -> jax.Array:
        """None, but for what holds a fixed parameter."""
        return jnp.where(self.lower < self.upper, 0, jnp.inf)


@pytree
class CurveFit:
    """A fitted function, which can be called on new x.

    `params` and their standard errors `se` have the form of the start. `covariance` is that of
    their leaves, flattened. `scale` is `rss` over its degrees of freedom.
    """

    params: Any
    se: Any
    covariance: AnyArray
    rss: AnyArray
    scale: AnyArray
    status: AnyArray
    _function: Callable[[Any, Any], Any] = field(metadata=STATIC)

    def __call__(self, x_new: Any) -> AnyArray:
        """The function at `x_new`. A batch from `jax.vmap` puts its own axes first."""
        if self.status.ndim:
            return each_fit(self, lambda one: one(x_new))
        x = _arrays("x_new", x_new)
        return Precision.of(x, self.params).run(self._function, x, self.params)


def curve_fit(
    function: Callable[[Any, Any], Any],
    x: Any,
    y: Any,
    start: Any,
    *,
    weights: Any = None,
    lower: Any = None,
    upper: Any = None,
) -> CurveFit:
    """Minimise Σ w (y − function(x, params))². It works under `jit`, `vmap` and `grad`.

    `x` and `start` are arrays, or tuples or dicts of them, and are read as floats.
    `lower` and `upper` are one number or
    have the form of `start`. Whatever is differentiated must reach the JAX `function` through x.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> x, y = islands["Area"], islands["Species"]
    >>> fit = js.curve_fit(lambda x, p: p[0] * x ** p[1], x, y, [1, 1])
    >>> fit.params.round(4).tolist()
    [33.3977, 0.2986]
    """
    y = inputs.floating(inputs.vector("y", y))
    given = _arrays("x", x), y, inputs.weights(weights, len(y))
    start = _arrays("start", start)
    bounds = [
        _like(start, name, bound, default)
        for name, bound, default in [("lower", lower, -np.inf), ("upper", upper, np.inf)]
    ]
    if not is_traced(bounds) and any(
        np.any(a > b) for a, b in zip(*map(jax.tree.leaves, bounds), strict=True)
    ):
        raise InputError("lower must not exceed upper.")
    fit = Precision.of(given, start, bounds).run(_fit, *given, start, *bounds, function=function)
    report(fit.status)
    return fit


def _is_list(node: Any) -> bool:
    return isinstance(node, list)


def _arrays(name: str, tree: Any) -> Any:
    return jax.tree.map(lambda a: inputs.floating(inputs.array(name, a)), tree, is_leaf=_is_list)


def _like(start: Any, name: str, bound: Any, default: float) -> Any:
    bound = default if bound is None else bound
    try:
        return jax.tree.map(
            lambda b, part: jax.tree.map(lambda s: np.zeros(s.shape) + b, part),
            bound,
            start,
            is_leaf=_is_list,
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be one number, or have the form of start.") from error


@dataclass(frozen=True)
class _Flattened:
    """A function of parameters in any form, as a `Curve`."""

    function: Callable[[Any, Any], Any]
    unravel: Callable[[jax.Array], Any]
    rows: int

    def __call__(self, x: Any, point: jax.Array) -> jax.Array:
        values = jnp.asarray(self.function(x, self.unravel(point)))
        if values.shape not in [(), (self.rows,)]:
            raise InputError(
                f"function must give {self.rows} values, as y has, not {values.shape}."
            )
        return values


@functools.partial(jax.jit, static_argnames="function")
@precise
def _fit(
    x: Any, y: jax.Array, weights: jax.Array, start: Any, lower: Any, upper: Any, function: Any
) -> CurveFit:
    start, unravel = ravel_pytree(start)
    problem = Problem(x, y, weights, ravel_pytree(lower)[0], ravel_pytree(upper)[0])
    curve, free = _Flattened(function, unravel, len(y)), problem.lower < problem.upper
    point, status = solve(curve, problem, start)
    # The loop in `jacobian` has no reverse mode, so derivatives pass through the plain Jacobian.
    residuals = functools.partial(problem.residuals, curve)
    J, mended = jax.jacfwd(residuals)(point).T, jax.lax.stop_gradient(jacobian(residuals, point)[1])
    J, rss = jnp.where(jnp.isfinite(J), J, mended), weights @ residuals(point) ** 2
    left = jnp.sum(weights > 0, dtype=y.dtype) - free.sum(dtype=y.dtype)
    scale = rss / jnp.where(left > 0, left, jnp.nan)
    inverse, determined = scaled_inverse(J * weights[None] @ J.T, free)
    covariance = jnp.where(determined, scale * inverse, jnp.nan)
    status = jnp.where((weights >= 0).all(), status, Status.BAD_INPUT.value)
    point = jnp.where(status == Status.BAD_INPUT.value, jnp.nan, point)
    se = unravel(jnp.sqrt(covariance.diagonal()))
    return CurveFit(unravel(point), se, covariance, rss, scale, status, function)
