"""Estimate a Gaussian model. A linear model is the case with nothing penalised.

QR eliminates the unpenalised columns exactly. What is left, if anything, goes to the solver.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxsmooth.arrays import AnyArray, Precision, bucket, pad
from jaxsmooth.fit import reduced
from jaxsmooth.formula.recipe import Recipe
from jaxsmooth.linalg import triangular
from jaxsmooth.models.sample import Sample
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
                for penalty in term.smooth.penalties:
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


def estimate(sample: Sample, layout: Layout, method: str, lam: AnyArray | None) -> Estimate:
    """Fit at `lam`, or at the λ that `method` selects."""
    y, weights = sample.y - sample.offset, sample.weights
    n = len(y) if weights is None else int(np.count_nonzero(weights))
    R = working = factor = triangular.reduce(sample.X, y, weights, sample.recipe.formula.intercept)
    if any(term.smooth for term in sample.recipe.terms):
        working = np.column_stack([factor[:, :-1] @ layout.to_coef, factor[:, -1]])
        R = triangular.factor(working)
    lengths = np.sqrt(np.einsum("ij,ij->j", R, R))
    if not np.isfinite(lengths).all():
        raise InputError("The data hold values too large to square. Rescale them.")
    R, kept, inverse, tolerance = _eliminate(R, lengths[: layout.free], sample, layout)
    free, dropped = len(inverse), np.delete(np.arange(len(working)), kept)
    floor = max((10 * EPS * lengths[-1]) ** 2, 1e-200)
    rest = R[free:, free:].copy()
    rest[-1, -1] = max(abs(rest[-1, -1]), floor**0.5)

    # In the coordinates of `root`, the free columns are orthonormal.
    root, rss = layout.to_coef[:, kept[:free]] @ inverse, rest[-1, -1] ** 2
    status = Status.INTERPOLATING if n <= free else Status.ALIASED if len(dropped) else Status.OK
    reml = (n - free) * (1 + np.log(2 * np.pi * rss / max(n - free, 1))) / 2
    volume, none = np.log(np.abs(R.diagonal()[:free])).sum(), np.zeros((0, 0))
    fit = Estimate(
        *(root @ R[:free, -1], root, none.diagonal(), rss, reml + volume, status, layout),
        *(factor, working, tolerance, dropped, none, floor),
    )
    if not len(layout.diagonals):
        return fit
    if n <= free:
        raise InputError(f"{n} rows are too few for {free} unpenalised columns and a smooth.")
    to_coef = layout.to_coef[:, layout.free :] - root @ R[:free, free:-1]
    fit = _add_smooths(fit, sample, to_coef, rest, n - free, method, lam)
    return replace(fit, reml=fit.reml + volume)


def _add_smooths(
    fit: Estimate,
    sample: Sample,
    to_coef: AnyArray,
    rest: AnyArray,
    left: int,
    method: str,
    lam: AnyArray | None,
) -> Estimate:
    """Fit what the free columns leave: `rest`, with `left` degrees of freedom."""
    X, weights, diagonals = sample.X, sample.weights, fit.layout.diagonals
    rows, room = rest, None
    if method == "LOOCV":
        residuals = sample.y - sample.offset - X @ fit.coef
        rows, room = _each_row(X, residuals, weights, fit.root, to_coef)
    # A smooth's columns are of size 1. One of which only rounding is left must not be fitted.
    lengths, total = np.linalg.norm(rest, axis=0), len(X) if weights is None else weights.sum()
    unit = lengths[-1] / left**0.5
    rows = rows * np.append(lengths[:-1] > ROUNDING * total**0.5, 1 / unit)
    solved, half = Precision(rows.dtype, on_host=True).run(
        reduced.solve,
        *(rows, diagonals, np.float64(left), lam, room),
        method=method,
        width=int(np.count_nonzero(diagonals, axis=1).max()),
    )
    solution = unit * solved.solution
    return replace(
        fit,
        coef=fit.coef + to_coef @ solution,
        root=np.hstack([fit.root, to_coef @ half.T]),
        lam=solved.lam,
        rss=np.sum((rest[:, -1] - rest[:, :-1] @ solution) ** 2),
        reml=solved.score + left * np.log(unit) if method == "REML" else np.nan,
        status=max(fit.status, Status(solved.status)),
        shrinkage=half.T @ half * (solved.lam @ diagonals),
    )


def _eliminate(
    R: AnyArray, lengths: AnyArray, sample: Sample, layout: Layout
) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray]:
    """Drop aliased columns. Returns the factor, its columns, its free inverse, the tolerances."""
    tolerance = ALIASED * lengths
    for j in np.flatnonzero((np.abs(R.diagonal()[: len(lengths)]) <= tolerance) & (lengths > 0)):
        tolerance[j] = max(ALIASED * _variation(sample, layout.owner[j]), ROUNDING) * lengths[j]
    while True:
        smaller, kept = triangular.drop_dependent(R, tolerance)
        free = len(lengths) - (len(R) - len(kept))
        inverse = triangular.inverse(smaller[:free, :free])
        # What is left of a column may also be just the rounding in much larger earlier ones.
        noisy = 10 * EPS * lengths[kept[:free]] @ np.abs(inverse) > 1
        if not noisy.any():
            return smaller, kept, inverse, tolerance
        tolerance[kept[noisy.argmax()]] = 2 * abs(smaller.diagonal()[noisy.argmax()])


def _variation(sample: Sample, owner: int) -> float:
    """The least relative variation in a term's data: small for Unix times, which do vary."""
    reads = sample.recipe.terms[owner].reads if owner >= 0 else ()
    used = slice(None) if sample.weights is None else sample.weights > 0
    columns = [sample.columns[name][used] for name in reads if sample.kinds[name] != "labels"]
    shares = [column.std() / max(np.abs(1.0 * column).max(), 1e-300) for column in columns]
    return min((share for share in shares if share > ROUNDING), default=1.0)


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
