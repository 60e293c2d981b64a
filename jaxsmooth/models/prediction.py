"""Bands around anything that is linear in the coefficients: the curve, a term or a derivative."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, Precision
from jaxsmooth.families.outcome import slope_of
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.table import Table
from jaxsmooth.interval import Interval
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.models.smoothing import KNOWN
from jaxsmooth.status import InputError, warn

# A simultaneous band's width comes from this many draws, taken in blocks of this many numbers.
DRAWS = 20_000
BLOCK_ELEMENTS = 1 << 20
# A new row may break the linear relations between aliased columns by this share of its terms.
ESTIMABLE = 1e-6
# The most numbers in one set of posterior draws.
MAX_DRAWN = 10**9


def design(m: Fitted, new: Any) -> tuple[AnyArray, AnyArray]:
    """The design and the offset, with a warning for rows that the data do not determine."""
    X, offset = m.sample.design(new)
    fit = m.estimate
    if new is not None and len(lost := fit.lost(m.sample.recipe.optional)):
        R, aliased = fit.factor[:, :-1], fit.layout.to_coef[:, lost]
        free = fit.root[:, : fit.layout.free - len(fit.dropped)]
        null = aliased - free @ np.linalg.lstsq(R @ free, R @ aliased)[0]
        typical = np.linalg.norm(m.sample.X, axis=0) / np.sqrt(len(m.rows))
        slack = ESTIMABLE * (np.abs(X) + typical) @ np.abs(null)
        if doubtful := np.count_nonzero((np.abs(X @ null) > slack).any(1)):
            warn(
                f"The data do not determine the prediction for {inputs.count(doubtful, 'row')}: it "
                f"depends on aliased columns ({', '.join(m.aliased[:3])}), which count as zero."
            )
    return X, offset


def band(
    m: Fitted,
    X: AnyArray,
    fit: AnyArray,
    level: float,
    simultaneous: bool,
    corrected: bool = False,
    noise: Any = 0.0,
) -> Interval:
    """The band of a `fit` that moves as Xβ, plus independent errors of variance `noise` · scale."""
    level, root = inputs.level(level), X @ m.root(inputs.flag("corrected", corrected))
    length = np.sqrt(np.einsum("ij,ij->i", root, root) + noise)
    se, df = m.sigma * length, min(m.df_scale, KNOWN)
    multiple = special.stdtrit(df, (1 + level) / 2)
    if inputs.flag("simultaneous", simultaneous) and len(fit) > 1 and df > 0:
        length = np.where(length > 0, length, 1)
        largest = _largest(root / length[:, None], np.sqrt(noise) / length, df)
        multiple = max(np.quantile(largest, level), multiple)
    return Interval.around(fit, se, multiple)


def on_response(m: Fitted, scale: str) -> bool:
    """Whether results on this scale have to pass through the link."""
    return inputs.choice("scale", scale, ["response", "link"]) == "response" and not m.family.linear


def difference(m: Fitted, first: Any, second: Any, smooths_only: bool) -> tuple[AnyArray, AnyArray]:
    """The design and the offset of the fit at one table less that at another."""
    (A, a), (B, b) = design(m, first), design(m, second)
    if len(A) != len(B) and 1 not in (len(A), len(B)):
        raise InputError(f"The tables must have the same rows, not {len(A)} and {len(B)}.")
    X = A - B
    if not inputs.flag("smooths_only", smooths_only):
        return X, a - b
    for term in m.sample.recipe.terms:
        X[:, term.columns] *= bool(term.smooth)
    return X, 0.0


def posterior(m: Fitted, draws: int, seed: int, corrected: bool) -> AnyArray:
    """Coefficients from the normal approximation to their posterior. Aliased ones are 0."""
    if m.estimate.layout.constraints is not None:
        raise InputError("Posterior draws would ignore the shape constraints.")
    root = m.sigma * m.root(inputs.flag("corrected", corrected))
    shape = inputs.integer("draws", draws, 1, MAX_DRAWN // max(len(root), 1)), root.shape[1]
    normal = np.random.default_rng(inputs.integer("seed", seed, 0)).standard_normal(shape)
    return m.estimate.coef + normal @ root.T


def noise(m: Fitted, new: Any, weights: Any, rows: int) -> AnyArray:
    """The variance of new observations, in units of the scale."""
    if not m.family.linear:
        raise InputError("A prediction interval needs the gaussian family and its identity link.")
    if weights is None and new is None:
        weights = m.weights
    elif weights is None and m.sample.weights is not None:
        weights = m.call.weights
        if not isinstance(weights, str) or weights not in Table(new, "new").names:
            raise InputError(
                "The fit has weights, so the noise in new rows needs theirs. Give new a column "
                "of the same name, or pass weights= to interval."
            )
    if isinstance(weights, str):
        weights = Table(m.call.data if new is None else new, "new")[weights]
    values = inputs.array("weights", 1.0 if weights is None else weights)
    values = (
        inputs.weights(np.full(rows, values) if values.ndim == 0 else values, rows) if rows else 1
    )
    with np.errstate(divide="ignore"):
        return 1 / values + _new_levels(m, new)


def _new_levels(m: Fitted, new: Any) -> AnyArray:
    """The prior variance of the random effects of levels that the fit never saw."""
    recipe, total = m.sample.recipe, 0.0
    scope = Scope(*m.sample.read_new(new), recipe.functions, recipe.memory)
    for i, term in enumerate(recipe.terms):
        if term.smooth and term.smooth.random:
            learned, by = recipe.smooths[term.variables[0]], term.smooth.by
            X = learned.by(scope, learned.columns.unseen(scope))[by and by[1]]
            total = total + 1 / m.estimate.ridge(i).clip(np.finfo(float).tiny) @ X**2
    return total


def effects(
    m: Fitted, new: Any, level: float, simultaneous: bool, corrected: bool
) -> dict[str, Interval]:
    """See `Model.effects`."""
    return {
        label: band(m, X, X @ m.estimate.coef, level, simultaneous, corrected)
        for label, X in term_designs(m, design(m, new)[0])
    }


def centres_terms(m: Fitted) -> bool:
    """Whether R takes each term about its mean. mgcv's smooths are centred already."""
    return m.sample.recipe.formula.intercept and m.call.kind != "gam"


def term_designs(m: Fitted, X: AnyArray) -> Iterator[tuple[str, AnyArray]]:
    """Each term's label, and the design with its columns alone, centred as R centres them."""
    recipe = m.sample.recipe
    m.require_terms("Effects")
    centred = X - m.sample.X.mean(0) if centres_terms(m) else X
    for term in recipe.terms:
        part = np.zeros_like(centred)
        part[:, term.columns] = centred[:, term.columns]
        yield term.label, part


def slope(
    m: Fitted, new: Any, wrt: str | None, order: int, response: bool
) -> tuple[AnyArray, AnyArray]:
    """The fit's derivative in one column, by autodiff, after its gradient in the coefficients."""
    name, (columns, rows) = numeric(m, wrt), m.sample.read_new(new)
    x = inputs.floating(inputs.vector(name, columns[name]))

    def at(x: AnyArray) -> Any:
        X, offset = m.sample.recipe.design({**columns, name: x}, rows)
        eta = X @ m.estimate.coef + offset
        if not response:
            return X, eta
        return slope_of(m.family.mean, eta)[:, None] * X, m.family.mean(eta)

    # This refuses bad values, which cannot be seen under the trace.
    m.sample.recipe.design(columns, rows)
    return differentiate(at, x, inputs.integer("order", order, 1, 3))


def numeric(m: Fitted, wrt: str | None) -> str:
    """The column to differentiate by."""
    names = [name for name, kind in m.sample.kinds.items() if kind not in ("labels", "logicals")]
    if not names:
        raise InputError("The model has no numeric predictor to differentiate by.")
    return inputs.choice("wrt", names[0] if wrt is None and len(names) == 1 else wrt, names)


def differentiate(function: Callable[[AnyArray], Any], x: AnyArray, order: int) -> Any:
    """The derivative of a function that treats each x separately."""
    for _ in range(order):
        function = functools.partial(slope_of, function)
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
