"""What the criterion and the λ search need from a factorisation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp


class Terms(NamedTuple):
    """The weighted residual sum of squares and the effective degrees of freedom at one λ."""

    rss: jax.Array
    edf: jax.Array


class Evidence(NamedTuple):
    """The minimised objective, and log|A| less the log of the penalty's nonzero eigenvalues."""

    minimum: jax.Array
    log_ratio: jax.Array


class Span(NamedTuple):
    """Values of log λ, each of shape (penalties,), across which the fit goes from rough to flat."""

    rough: jax.Array
    middle: jax.Array
    flat: jax.Array


class Landscape[T](Protocol):
    """A problem as the λ search sees it: the terms that a criterion needs, at any λ."""

    @property
    def reach(self) -> float:
        """How far log λ may rise from the middle of the span before rounding takes over."""

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], T]:
        """Exact terms as a function of λⱼ, with the others held at `lam`."""

    def near(self, lam: jax.Array) -> Callable[[jax.Array], T]:
        """Terms as a function of λ, exact to second order around `lam`."""


@dataclass(frozen=True)
class Exact[T]:
    """The landscape of a function of λ that has no shortcut.

    Unless it is `cheap`, a scan takes one trial at a time, since each may pass over all rows.
    """

    function: Callable[[jax.Array], T]
    reach: float
    cheap: bool = False

    def along(self, lam: jax.Array, j: jax.Array) -> Callable[[jax.Array], T]:
        """The function, of λⱼ alone."""
        return lambda other: self.function(jnp.where(jnp.arange(len(lam)) == j, other, lam))

    def near(self, lam: jax.Array) -> Callable[[jax.Array], T]:
        """The function itself."""
        return self.function


class System(Protocol):
    """Minimise Σ w (y − f)² + Σ λⱼ penaltyⱼ(f), for one y and one w."""

    @property
    def noise(self) -> jax.Array:
        """The size of the rounding error in a residual sum of squares."""

    @property
    def identified(self) -> jax.Array:
        """Whether the weighted rows determine the unpenalised part."""

    def lowest(self) -> jax.Array:
        """The log λ below which rounding would decide the fit."""

    def resolves(self, lam: jax.Array) -> jax.Array:
        """Whether the fit at this λ stands clear of rounding."""

    def span(self) -> Span:
        """Where λ matters."""

    def terms(self, lam: jax.Array) -> Terms:
        """Exact terms, differentiable in λ and in the data."""

    def solve(self, lam: jax.Array) -> jax.Array:
        """The minimiser."""

    def landscape(self) -> Landscape[Terms]:
        """The cheapest form in which to try many λ."""


def reach(dtype: jnp.dtype) -> float:
    """The change in log λ that magnifies a rounding error to an eighth."""
    return -math.log(8 * jnp.finfo(dtype).eps)


def terms_by_autodiff(
    factorise: Callable[[jax.Array], tuple[jax.Array, jax.Array]], lam: jax.Array, size: jax.Array
) -> Terms:
    """Differentiate one factorisation, which returns the minimised objective P and log|A|.

    With A = X'WX + λS of order `size`:  rss = P − dP/dlog λ  and  edf = size − dlog|A|/dlog λ.
    """
    (objective, _), (penalty, shrinkage) = jax.jvp(factorise, (lam,), (lam,))
    return Terms(objective - penalty, size - shrinkage)


@jax.custom_jvp
def reciprocal(x: jax.Array) -> jax.Array:
    """1/x, whose derivatives of every order reuse the one division and cannot overflow early."""
    return jnp.reciprocal(x)


@reciprocal.defjvp
def _reciprocal_jvp(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    result = reciprocal(*primals)
    return result, -(tangents[0] * result) * result


@jax.custom_jvp
def log_pivot(x: jax.Array, inverse: jax.Array) -> jax.Array:
    """log x, differentiated through the reciprocal that a factorisation has already formed."""
    return jnp.log(x)


log_pivot.defjvps(lambda tangent, _, x, inverse: tangent * inverse, None)
