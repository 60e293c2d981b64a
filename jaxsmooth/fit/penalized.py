"""Penalized least squares for any design matrix and penalties."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs, status
from jaxsmooth.arrays import AnyArray, Precision, is_traced, namespace, pad, precise, pytree
from jaxsmooth.families import Family
from jaxsmooth.fit.options import Options
from jaxsmooth.fit.response import Fit, Response, Rows
from jaxsmooth.fit.score import Score
from jaxsmooth.linalg import coordinates
from jaxsmooth.linalg.coordinates import Frame
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.mixed import Mixed
from jaxsmooth.status import InputError

MAX_PENALTIES = 50
# Relative to a penalty's largest entry: loose enough for matrices computed in float32.
PENALTY_TOLERANCE = 1e-5


@pytree
class PenalizedFit(Fit):
    """A `Fit` with the `fitted` means, whose link is X @ coef + offset."""

    fitted: AnyArray


def penalized_fit(
    X: Any,
    y: Any,
    penalties: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    lam: Any = None,
    method: str = "GCV",
    family: str | Family = "gaussian",
    gamma: Any = 1.0,
) -> PenalizedFit:
    """Minimise Σ w (y − offset − Xβ)², or a family's deviance, plus Σⱼ λⱼ β'Sⱼβ.

    Parameters
    ----------
    X : (n, p) array
        The design matrix. No intercept is added.
    y, weights, offset : (n,) arrays
        A row of zero weight counts as absent.
    penalties : (p, p) array, or a sequence or stack of them
        Symmetric and positive semi-definite. With none, this is weighted least squares.
    lam : float or one per penalty, optional
        By default, and for each None, the value that minimises the criterion.

    `method`, `family` and `gamma` are those of `smooth`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> islands = js.datasets.galapagos()
    >>> basis = js.bases.thin_plate(islands["logarea"], k=10)
    >>> fit = js.penalized_fit(basis(islands["logarea"]), islands["Species"], basis.penalties)
    >>> print(fit.edf.round(3))
    3.465
    """
    options = Options.read(family, method, gamma)
    precision, n, arguments = _read(X, y, penalties, weights, offset, lam, options)
    fit = precision.run(_fit, *arguments)
    status.report(fit.status, "X")
    return replace(fit, fitted=fit.fitted[:n])


def penalized_gcv_score(
    X: Any, y: Any, penalties: Any, *, weights: Any = None, offset: Any = None
) -> Score:
    """The GCV score of `penalized_fit`, as a differentiable function of log λ."""
    precision, _, arguments = _read(
        X, y, penalties, weights, offset, None, Options.read("gaussian", "GCV")
    )
    return precision.run(_score, *arguments)


def _read(
    X: Any, y: Any, penalties: Any, weights: Any, offset: Any, lam: Any, options: Options
) -> tuple[Precision, int, tuple[Any, ...]]:
    X = inputs.array("X", X)
    if X.ndim != 2 or not X.size:
        raise InputError(
            f"X must have shape (n, p) with at least one row and column, not {X.shape}."
        )
    n, p = X.shape
    inputs.integer("The number of columns of X", p, 1, inputs.MAX_COEFFICIENTS)
    penalties = inputs.array("penalties", () if penalties is None else penalties)
    sizes = np.ones(p) if is_traced(X) else np.abs(np.asarray(X), dtype=float).max(0)
    frame, sound = _read_penalties(penalties, sizes)
    count = len(frame.penalties)
    offset = np.zeros(n) if offset is None else inputs.vector("offset", offset, n)
    rows = Rows.read(n, y, weights, lam if count or lam is not None else (), count, options)
    precision = Precision.of(X, penalties, offset, rows)
    rows = rows.padded(precision)
    X, offset = (pad(inputs.floating(a), len(rows.y)) for a in (X, offset))
    return precision, n, (X, frame, sound, offset, rows)


def _read_penalties(given: AnyArray, sizes: AnyArray) -> tuple[Frame, AnyArray]:
    """The penalties in their own coordinates, and whether they are sound."""
    p = len(sizes)
    if given.size and (given.ndim not in (2, 3) or given.shape[-2:] != (p, p)):
        raise InputError(
            f"Each of penalties must have shape {(p, p)} to match X, not {given.shape}."
        )
    count = inputs.integer("The number of penalties", given.size // p**2, 0, MAX_PENALTIES)
    stack = inputs.floating(given if is_traced(given) else np.asarray(given)).reshape(count, p, p)
    eps = float(jnp.finfo(given.dtype if given.dtype == np.float32 else stack.dtype).eps)
    if is_traced(stack):
        return _traced_frame(stack, sizes.astype(stack.dtype), eps)
    for j in np.flatnonzero(~_semi_definite(stack)):
        raise InputError(f"penalties[{j}] must be symmetric and positive semi-definite.")
    return coordinates.frame(stack, sizes, eps), np.True_


@jax.jit
@precise
def _traced_frame(stack: jax.Array, sizes: jax.Array, eps: float) -> tuple[Frame, jax.Array]:
    sound = _semi_definite(jax.lax.stop_gradient(stack)).all()
    return coordinates.frame(jnp.where(sound, stack, 0), sizes, eps), sound


def _semi_definite(stack: AnyArray) -> AnyArray:
    xp = namespace(stack)
    slack = PENALTY_TOLERANCE * xp.abs(stack).max((1, 2))
    symmetric = xp.abs(stack - stack.mT).max((1, 2)) <= slack
    return symmetric & (xp.linalg.eigvalsh(stack)[:, 0] >= -slack)


def _prepare(
    X: jax.Array, frame: Frame, sound: jax.Array, offset: jax.Array, rows: Rows
) -> tuple[Design, Response]:
    finite = jnp.isfinite(X)
    design = coordinates.from_matrices(jnp.where(finite, X, 0), frame, rows.layout)
    if rows.options.family.linear:
        rows = replace(rows, y=rows.y - offset)
    sound &= finite.all() & jnp.isfinite(offset).all()
    return design, Response.of(rows, sound, centred=False)


@jax.jit
@precise
def _fit(
    X: jax.Array, frame: Frame, sound: jax.Array, offset: jax.Array, rows: Rows
) -> PenalizedFit:
    design, response = _prepare(X, frame, sound, offset, rows)
    mixed = None
    if rows.options.likelihood:
        null_space = jnp.linalg.qr(jax.lax.stop_gradient(frame.rotation)).Q
        mixed = Mixed.of(design, null_space.T @ design.to_coef)
    solved = response.solve(design, mixed, offset=jnp.nan_to_num(offset, posinf=0, neginf=0))
    solution = response.spread * solved.solution
    fit = response.report(solved, design.to_coef @ solution, design.aliased.any())
    fitted = rows.options.family.mean(offset + design.fitted(solution))
    return PenalizedFit(**vars(fit), fitted=jnp.where(jnp.isnan(fit.edf), jnp.nan, fitted))


@jax.jit
@precise
def _score(X: jax.Array, frame: Frame, sound: jax.Array, offset: jax.Array, rows: Rows) -> Score:
    design, response = _prepare(X, frame, sound, offset, rows)
    return Score.of(design.system(response.y, response.weights), response)
