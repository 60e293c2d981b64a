"""Bands around anything that is linear in the coefficients: the curve, a term or a derivative."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, Precision
from jaxsmooth.formula.table import Table
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.resample.replicates import Interval
from jaxsmooth.status import InputError, warn

# A simultaneous band's width comes from this many draws, taken in blocks of this many numbers.
DRAWS = 20_000
BLOCK_ELEMENTS = 1 << 20
# A new row may break the linear relations between aliased columns by this share of its terms.
ESTIMABLE = 1e-6


def design(m: Fitted, new: Any) -> tuple[AnyArray, AnyArray]:
    """The design and the offset, with a warning for rows that the data do not determine."""
    X, offset = m.sample.design(new)
    fit = m.estimate
    if new is not None and len(fit.dropped):
        R, aliased = fit.factor[:, :-1], fit.layout.to_coef[:, fit.dropped]
        null = aliased - fit.root @ ((R @ fit.root).T @ (R @ aliased))
        typical = np.linalg.norm(R, axis=0) / np.sqrt(m.weights.sum())
        slack = ESTIMABLE * (np.abs(X) + typical) @ np.abs(null)
        if doubtful := np.count_nonzero((np.abs(X @ null) > slack).any(1)):
            warn(
                f"The data do not determine the prediction for {inputs.count(doubtful, 'row')}: it "
                f"depends on aliased columns ({', '.join(m.aliased[:3])}), which count as zero."
            )
    return X, offset


def band(
    m: Fitted, X: AnyArray, offset: Any, level: float, simultaneous: bool, noise: Any = 0.0
) -> Interval:
    """The band of Xβ + offset, plus independent errors with the variance `noise` · scale."""
    level, root = inputs.level(level), X @ m.estimate.root
    length = np.sqrt(np.einsum("ij,ij->i", root, root) + noise)
    fit, se = X @ m.estimate.coef + offset, m.sigma * length
    multiple = special.stdtrit(m.df_resid, (1 + level) / 2)
    if inputs.flag("simultaneous", simultaneous) and len(fit) > 1 and m.df_resid > 0:
        length = np.where(length > 0, length, 1)
        largest = _largest(root / length[:, None], np.sqrt(noise) / length, m.df_resid)
        multiple = max(np.quantile(largest, level), multiple)
    return Interval(fit, se, fit - multiple * se, fit + multiple * se)


def noise(m: Fitted, new: Any, weights: Any, rows: int) -> AnyArray:
    """The variance of new observations, in units of the scale."""
    if weights is None and new is None:
        weights = m.weights
    elif weights is None and m.sample.weights is not None:
        weights = m.call.weights
        if not isinstance(weights, str) or weights not in Table(new, "new").names:
            raise InputError("The fit has weights, so a prediction interval needs weights= too.")
    if isinstance(weights, str):
        weights = Table(m.call.data if new is None else new, "new")[weights]
    values = inputs.array("weights", 1.0 if weights is None else weights)
    values = (
        inputs.weights(np.full(rows, values) if values.ndim == 0 else values, rows) if rows else 1
    )
    with np.errstate(divide="ignore"):
        return 1 / values


def effects(m: Fitted, new: Any, level: float, simultaneous: bool) -> dict[str, Interval]:
    """See `Model.effects`."""
    X, recipe, result = design(m, new)[0], m.sample.recipe, {}
    centred = X - m.sample.X.mean(0) if recipe.formula.intercept and m.call.kind == "lm" else X
    for term in recipe.terms:
        part = np.zeros_like(centred)
        part[:, term.columns] = centred[:, term.columns]
        result[term.label] = band(m, part, 0, level, simultaneous)
    return result


def slope(m: Fitted, new: Any, wrt: str | None, order: int) -> tuple[AnyArray, AnyArray]:
    """The derivative of the design and of the offset in one column, by autodiff of the formula."""
    kinds, (columns, rows) = m.sample.kinds, m.sample.read_new(new)
    numeric = [name for name, kind in kinds.items() if kind not in ("labels", "logicals")]
    if not numeric:
        raise InputError("The model has no numeric predictor to differentiate by.")
    name = inputs.choice("wrt", numeric[0] if wrt is None and len(numeric) == 1 else wrt, numeric)
    x = inputs.floating(inputs.vector(name, columns[name]))

    def at(x: AnyArray) -> Any:
        return m.sample.recipe.design({**columns, name: x}, rows)

    def differentiate(function: Callable[[AnyArray], Any]) -> Callable[[AnyArray], Any]:
        return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]

    at(x)  # Refuses bad values, which cannot be seen under the trace.
    function: Callable[[AnyArray], Any] = at
    for _ in range(inputs.integer("order", order, 1, 3)):
        function = differentiate(function)
    return Precision.of(x).run(function, x)


def _largest(root: AnyArray, noise: AnyArray, df: float) -> AnyArray:
    """Draws of the largest absolute t statistic over the rows. The seed is fixed."""
    rng, found = np.random.default_rng(0), []
    normal, size = rng.standard_normal((DRAWS, root.shape[1])), max(BLOCK_ELEMENTS // len(root), 1)
    for start in range(0, DRAWS, size):
        errors = normal[start : start + size] @ root.T
        if noise.any():
            errors += np.nan_to_num(noise) * rng.standard_normal(errors.shape)
        found.append(np.abs(errors).max(1))
    return np.concatenate(found) / np.sqrt(rng.chisquare(df, DRAWS) / df)
