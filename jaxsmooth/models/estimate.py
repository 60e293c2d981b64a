"""Estimate a Gaussian model. A linear model is the case with nothing penalised.

QR eliminates the unpenalised columns exactly. What is left, if anything, goes to the solver.
"""

from dataclasses import dataclass

import numpy as np

from jaxsmooth.arrays import AnyArray, Precision, bucket, pad
from jaxsmooth.fit import reduced
from jaxsmooth.formula.recipe import Recipe
from jaxsmooth.linalg import triangular
from jaxsmooth.status import InputError, Status

# As in R, a column is aliased when earlier ones leave less than this share of it.
ALIASED = 1e-7
# Variation below this share of a column's length is taken for rounding.
ROUNDING = 1e-12
# A row with leverage this near 1 is fitted by columns of its own.
NO_ROOM = 1e-10
EPS = np.finfo(float).eps


@dataclass(frozen=True)
class Layout:
    """Working coordinates: `free` unpenalised columns, then columns with diagonal penalties.

    `owner` is each working column's term, or −1 for the intercept.
    """

    to_coef: AnyArray
    owner: AnyArray
    free: int
    diagonals: AnyArray

    @classmethod
    def of(cls, recipe: Recipe) -> "Layout":
        """Rotate each smooth, and move its penalised columns to the end."""
        size = len(recipe.names)
        to_coef, owner, rows = np.eye(size), np.full(size, -1), []
        for i, term in enumerate(recipe.terms):
            owner[term.columns] = i
            if term.smooth:
                to_coef[term.columns, term.columns] = term.smooth.rotation
            if term.smooth and len(penalty := term.smooth.penalty):
                rows.append(np.zeros(size))
                rows[-1][term.columns][-len(penalty) :] = penalty
        if not rows:
            return cls(to_coef, owner, size, np.zeros((0, 0)))
        penalised = np.any(rows, axis=0)
        order, free = np.argsort(penalised, stable=True), size - int(penalised.sum())
        return cls(to_coef[:, order], owner[order], free, np.array(rows)[:, order[free:]])


@dataclass(frozen=True)
class Estimate:
    """A fit, with what inference needs. Nothing here grows with n.

    Attributes
    ----------
    coef : (p,) array
        Zero where aliased.
    root : (p, rank) array
        The coefficients' covariance is scale · root root'. It is Bayesian where penalised.
    factor, working : (p + 1, p + 1) arrays
        Square roots of [X y]'W[X y], in the model's columns and in the layout's.
    tolerance, dropped : arrays
        For each free column, the length up to which it is aliased; and those that are.
    shrinkage : array
        A⁻¹ Σ λⱼSⱼ on the penalised columns.
    floor : float
        The rounding error in a sum of squares, below which none is reported.
    """

    coef: AnyArray
    root: AnyArray
    lam: AnyArray
    rss: float
    reml: float
    status: Status
    layout: Layout
    factor: AnyArray
    working: AnyArray
    tolerance: AnyArray
    dropped: AnyArray
    shrinkage: AnyArray
    floor: float

    def freedom(self, loss: AnyArray) -> AnyArray:
        """Each working column's degrees of freedom, given what each penalised one loses."""
        result = np.concatenate([np.ones(self.layout.free), 1 - loss])
        result[self.dropped] = 0
        return result

    def misfit(self, columns: AnyArray) -> tuple[float, int]:
        """The penalised sum of squares and the rank, with only these working columns."""
        layout = self.layout
        ridge = np.sqrt(self.lam @ layout.diagonals)
        prior = np.eye(len(ridge), len(self.working), layout.free) * ridge[:, None]
        R = triangular.factor(np.vstack([prior, self.working])[:, np.append(columns, True)])
        R, kept = triangular.drop_dependent(R, self.tolerance[columns[: layout.free]])
        return R[-1, -1] ** 2, len(kept) - 1


def estimate(
    recipe: Recipe,
    layout: Layout,
    X: AnyArray,
    y: AnyArray,
    weights: AnyArray | None,
    method: str,
    lam: AnyArray | None,
) -> Estimate:
    """Fit y by X, at `lam` or at the λ that `method` selects."""
    n = len(y) if weights is None else np.count_nonzero(weights)
    R = working = factor = triangular.reduce(X, y, weights, recipe.formula.intercept)
    if any(term.smooth for term in recipe.terms):
        working = np.column_stack([factor[:, :-1] @ layout.to_coef, factor[:, -1]])
        R = triangular.factor(working)
    squares = np.einsum("ij,ij->j", R, R)
    if not np.isfinite(squares).all():
        raise InputError("The data hold values too large to square. Rescale them.")
    tolerance = _tolerance(np.sqrt(squares[: layout.free]), R, X, layout, weights)
    R, kept = triangular.drop_dependent(R, tolerance)
    dropped = np.delete(np.arange(len(working)), kept)
    free = layout.free - len(dropped)
    floor = max((10 * EPS) ** 2 * squares[-1], 1e-200)

    # In these coordinates the free columns are orthonormal, and the others orthogonal to them.
    root = layout.to_coef[:, kept[:free]] @ triangular.inverse(R[:free, :free])
    coef, rest = root @ R[:free, -1], R[free:, free:].copy()
    rest[-1, -1] = np.sqrt(max(rest[-1, -1] ** 2, floor))
    rss, reml, status, shrinkage = rest[-1, -1] ** 2, np.nan, Status.OK, np.zeros((0, 0))
    if len(layout.diagonals):
        if n <= free:
            raise InputError(f"{n} rows are too few for {free} unpenalised columns and a smooth.")
        to_coef = layout.to_coef[:, layout.free :] - root @ R[:free, free:-1]
        # A smooth's columns are of size 1. One of which only rounding is left must not be fitted.
        total = n if weights is None else weights.sum()
        real = np.append(np.linalg.norm(rest[:, :-1], axis=0) > ROUNDING * np.sqrt(total), True)
        rows, room = rest, None
        if method == "LOOCV":
            rows, room = _each_row(X, y - X @ coef, weights, root, to_coef)
        unit = np.linalg.norm(rest[:, -1]) / np.sqrt(n)
        rows = real * np.column_stack([rows[:, :-1], rows[:, -1] / unit])
        solved, half = Precision(rows.dtype, on_host=True).run(
            reduced.solve,
            *(rows, layout.diagonals, np.float64(n - free), lam, room),
            method=method,
            width=int(np.count_nonzero(layout.diagonals, axis=1).max()),
        )
        lam, status, solution = solved.lam, Status(solved.status), unit * solved.solution
        coef, root = coef + to_coef @ solution, np.hstack([root, to_coef @ half.T])
        rss = np.sum((rest[:, -1] - rest[:, :-1] @ solution) ** 2)
        shrinkage = half.T @ half * (lam @ layout.diagonals)
        if method == "REML":
            reml = (
                solved.score + (n - free) * np.log(unit) + np.log(np.abs(R.diagonal()[:free])).sum()
            )
    elif n <= free:
        status = Status.INTERPOLATING
    if len(dropped) and status == Status.OK:
        status = Status.ALIASED
    lam = np.zeros(0) if lam is None else lam
    return Estimate(
        coef,
        root,
        lam,
        rss,
        reml,
        status,
        layout,
        factor,
        working,
        tolerance,
        dropped,
        shrinkage,
        floor,
    )


def _tolerance(
    lengths: AnyArray, R: AnyArray, X: AnyArray, layout: Layout, weights: AnyArray | None
) -> AnyArray:
    """R's rule, but on a column's variation where it is not zero: Unix times are no constant."""
    tolerance = ALIASED * lengths
    for j in np.flatnonzero((np.abs(R.diagonal()[: len(lengths)]) <= tolerance) & (lengths > 0)):
        sources = np.flatnonzero(layout.to_coef[:, j])
        column = X[:, sources] @ layout.to_coef[sources, j]
        values = column[(column != 0) & (True if weights is None else weights > 0)]
        if (variation := values.std() / np.abs(values).max()) > ROUNDING:
            tolerance[j] = max(ALIASED * variation, ROUNDING) * lengths[j]
    return tolerance


def _each_row(
    X: AnyArray, residuals: AnyArray, weights: AnyArray | None, root: AnyArray, to_coef: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """The weighted rows with the free columns eliminated, and 1 less their leverage on those."""
    scaled = np.column_stack([X @ root, X @ to_coef, residuals])
    if weights is not None:
        scaled *= np.sqrt(weights)[:, None]
    free, rows = np.split(scaled, [root.shape[1]], axis=1)
    room, size = 1 - np.sum(free**2, axis=1), bucket(len(rows))
    # A row with no room has no residual at any λ, so it has no say.
    return pad(rows, size), pad(np.where(room > NO_ROOM, room, 1), size, 1)
