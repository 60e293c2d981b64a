"""Piecewise polynomials: the form in which every basis and every fitted curve is stored."""

import itertools
import math
from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, Precision, is_traced, namespace, precise, pytree
from jaxsmooth.bases.axis import Axis
from jaxsmooth.linalg.loops import map_rows

# Up to this many breaks, comparing with all of them beats bisection.
FEW_BREAKS = 48
HOST_BLOCK = 4096


@pytree
class Spline:
    """One or many splines on shared breaks. Their `ends` are linear, periodic or polynomial.

    `taylor[j, d]` multiplies (u − breaks[j])^d from `breaks[j]` on. Further axes index the splines.
    """

    axis: Axis
    breaks: AnyArray
    taylor: AnyArray
    ends: str = field(default="linear", metadata=STATIC)

    def __call__(self, x: AnyArray, order: int = 0) -> AnyArray:
        """Values or derivatives at `x`, an array that `inputs.array` has read."""
        precision = Precision.of(x) if isinstance(x, jax.Array) else Precision.of(self.taylor)
        unit = self.axis(x)
        if precision.on_host:
            return self.in_blocks(unit, order)
        return _at(precision.cast(self), precision.cast(unit), order)

    def at(self, unit: AnyArray, order: int = 0) -> AnyArray:
        """Values at unit coordinates, or derivatives in the predictor's own units."""
        xp = namespace(unit, self.taylor)
        if self.ends == "periodic":
            unit = unit % 1
        piece = locate(self.breaks, unit)
        t = (unit - self.breaks[piece]).reshape(unit.shape + (1,) * (self.taylor.ndim - 2))
        # A linear end continues only the first piece's linear part. The last is linear already.
        linear, degree = self.ends == "linear", self.taylor.shape[1] - 1
        result = (math.perm(degree, order) * self.taylor[:, degree]).take(piece, 0, mode="clip")
        for d in reversed(range(order, degree)):
            result *= xp.where(t < 0, 0, t) if linear and d == 1 else t
            result += (math.perm(d, order) * self.taylor[:, d]).take(piece, 0, mode="clip")
        if linear and order > 1:
            result = xp.where(t < 0, 0, result)
        return result / self.axis.length**order if order else result

    def in_blocks(self, unit: AnyArray, order: int = 0) -> AnyArray:
        """`at`, with long NumPy vectors taken in blocks that stay in cache."""
        if unit.ndim != 1 or len(unit) <= HOST_BLOCK or namespace(unit, self) is jnp:
            return self.at(unit, order)
        result = np.empty(unit.shape + self.taylor.shape[2:])
        for start in range(0, len(unit), HOST_BLOCK):
            result[start : start + HOST_BLOCK] = self.at(unit[start : start + HOST_BLOCK], order)
        return result

    def mean(self, unit: AnyArray) -> AnyArray:
        """Each spline's mean over NumPy coordinates within the breaks, from moments per piece."""
        piece = locate(self.breaks, unit)
        t = unit - self.breaks[piece]
        powers = [None, *itertools.accumulate([t] * (self.taylor.shape[1] - 1), np.multiply)]
        moments = np.stack(
            [np.bincount(piece, power, len(self.breaks)) for power in powers], axis=1
        )
        return np.tensordot(moments, self.taylor, 2) / len(unit)

    def combine(self, coef: AnyArray) -> "Spline":
        """Linear combinations of these splines."""
        return replace(self, taylor=self.taylor @ coef)


_at = jax.jit(Spline.at, static_argnums=2)


@pytree
class Basis:
    """A spline basis with its roughness penalty.

    Attributes
    ----------
    functions : Spline
        The k basis functions.
    root : (rank, k) array or taller
        The penalty is root' root.
    null_space : (k, nullity) array
        Coefficients of the unpenalised functions. The first column gives the constant 1.
    knot_count : int
        How many of the breaks are knots; the rest are padding.
    to_mgcv : (k, k) array, optional
        The coefficients of mgcv's columns, up to sign, where they are not the basis's own.
    """

    functions: Spline
    root: AnyArray
    null_space: AnyArray
    knot_count: AnyArray
    to_mgcv: AnyArray = None

    def __call__(self, x: Any, order: int = 0) -> AnyArray:
        """The design matrix at `x`, of shape (*x.shape, k), or its derivative of some order."""
        return self.functions(
            inputs.array("x", x, times=True), inputs.integer("order", order, 0, 3)
        )

    @property
    @precise
    def penalties(self) -> AnyArray:
        """The penalty matrices, of shape (1, k, k), scaled as mgcv scales them."""
        return (self.root.T @ self.root)[None]

    @property
    def knots(self) -> AnyArray:
        """The knots, in the units of x."""
        return knots_of(self.functions.axis, self.functions.breaks, self.knot_count)

    def curve(self, coef: AnyArray) -> Spline:
        """The spline with these coefficients."""
        return self.functions.combine(coef)

    @precise
    def evaluate(self, x: AnyArray, coef: AnyArray, order: int = 0) -> AnyArray:
        """Values or derivatives, of shape (len(coef), len(x)), for a batch of coefficients."""
        design = self.functions(x, order)
        return coef.astype(design.dtype, copy=False) @ design.T


def locate(breaks: AnyArray, unit: AnyArray) -> AnyArray:
    """The last break at or before each point, or the first break."""
    if namespace(breaks, unit) is np:
        return np.searchsorted(breaks[1:], unit, side="right")
    method = "compare_all" if len(breaks) <= FEW_BREAKS else "scan_unrolled"
    return jnp.searchsorted(breaks[1:], unit, side="right", method=method)


def knots_of(axis: Axis, breaks: AnyArray, count: AnyArray) -> AnyArray:
    """Breaks in the predictor's units, without their padding when its length is known."""
    return axis.invert(breaks if is_traced(count) else breaks[: int(count)])


def taylor_form(breaks: jax.Array, values: jax.Array, curvature: jax.Array) -> jax.Array:
    """The Taylor form of splines given by their values and second derivatives at the breaks."""
    h = jnp.diff(breaks)[:, None]
    left, right = curvature[:-1], curvature[1:]
    slope = jnp.diff(values, axis=0) / h - h * (2 * left + right) / 6
    inner = jnp.stack([values[:-1], slope, left / 2, (right - left) / (6 * h)], axis=1)
    end_slope = slope[-1] + h[-1] * (left[-1] + right[-1]) / 2
    zero = jnp.zeros_like(end_slope)
    return jnp.concatenate([inner, jnp.stack([values[-1], end_slope, zero, zero])[None]])


def roughness_root(breaks: jax.Array, curvature: jax.Array) -> jax.Array:
    """A matrix E with |Eβ|² = ∫ f″² du, since f″ is linear between breaks."""
    weight = jnp.sqrt(jnp.diff(breaks))[:, None]
    left, right = curvature[:-1], curvature[1:]
    return jnp.concatenate([weight * (left + right) / 2, weight * (right - left) / math.sqrt(12)])


def mgcv_scale(
    root: jax.Array, design: Callable[[jax.Array], jax.Array], unit: jax.Array
) -> jax.Array:
    """The factor on `root` that makes ‖S‖₁ equal ‖X‖∞², so that λ equals mgcv's `sp`."""
    sizes = map_rows(lambda u: jnp.abs(design(u)) @ jnp.ones_like(root[0]), unit)
    return sizes.max() / jnp.sqrt(jnp.abs(root.T @ root).sum(0).max())


def line(breaks: jax.Array) -> jax.Array:
    """The constant and a centred straight line, at the breaks."""
    return jnp.stack([jnp.ones_like(breaks), breaks - breaks.mean()], axis=1)
