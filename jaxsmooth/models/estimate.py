"""A fit as inference needs it, from the weighted least-squares problem that it solves.

QR eliminates the unpenalised columns exactly. A linear model has nothing else.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxsmooth.arrays import AnyArray
from jaxsmooth.linalg import triangular
from jaxsmooth.models.layout import Layout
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
class Estimate:
    """A fit, with what inference needs. Nothing here grows with n.

    Attributes
    ----------
    coef : (p,) array
        Zero where aliased.
    root : (p, rank) array
        The coefficients' covariance is scale · root root'. It is Bayesian where penalised.
    score : float
        The criterion's value, where it does not follow from the other figures.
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
    score: float
    status: Status
    layout: Layout
    factor: AnyArray
    working: AnyArray
    tolerance: AnyArray
    dropped: AnyArray
    shrinkage: AnyArray
    floor: float

    @property
    def edf(self) -> float:
        """Effective degrees of freedom."""
        return float(self.freedom(self.shrinkage.diagonal()).sum())

    def freedom(self, loss: AnyArray) -> AnyArray:
        """Each working column's degrees of freedom, given what each penalised one loses."""
        result = np.concatenate([np.ones(self.layout.free), 1 - loss])
        result[self.dropped] = 0
        return result

    def lost(self, optional: AnyArray) -> AnyArray:
        """The working columns that were dropped, but for those of `optional` coefficients."""
        return self.dropped[~self.layout.to_coef[optional][:, self.dropped].any(0)]

    def ridge(self, term: int) -> AnyArray:
        """The penalty on each penalised working column of a term: its precision at unit scale."""
        layout = self.layout
        return (self.lam @ layout.diagonals)[layout.owner[layout.free :] == term]

    def misfit(self, columns: AnyArray) -> tuple[float, int]:
        """The penalised sum of squares and the rank, with only these working columns."""
        layout = self.layout
        ridge = np.sqrt(self.lam @ layout.diagonals)
        prior = np.eye(len(ridge), len(self.working), layout.free) * ridge[:, None]
        R = triangular.factor(np.vstack([prior, self.working])[:, np.append(columns, True)])
        R, kept = triangular.drop_dependent(R, self.tolerance[columns[: layout.free]])
        return R[-1, -1] ** 2, len(kept) - 1


@dataclass(frozen=True)
class Elimination:
    """The `fit` of the free columns alone, and what they leave of the others.

    In the coordinates of `fit.root`, the free columns are orthonormal. `taken` is each penalised
    column's part along them, and `to_coef` gives the remainders. `rest` is a triangular factor of
    those and of y. `log_volume` is the log determinant of the free columns' factor.
    """

    fit: Estimate
    taken: AnyArray
    to_coef: AnyArray
    rest: AnyArray
    log_volume: float

    @classmethod
    def of(cls, sample: Sample, layout: Layout, dropped: AnyArray = None) -> "Elimination":
        """Reduce the rows. Aliased columns are found, unless those `dropped` are known."""
        y, weights, recipe = sample.y - sample.offset, sample.weights, sample.recipe
        groups = (layout.group, layout.groups(sample.X)) if layout.levels else None
        R = working = factor = triangular.reduce(
            sample.X, y, weights, recipe.formula.intercept, groups
        )
        if any(term.smooth for term in recipe.terms):
            working = np.column_stack([factor[:, :-1] @ layout.to_coef, factor[:, -1]])
            R = triangular.factor(working)
        lengths = np.sqrt(np.einsum("ij,ij->j", R, R))
        if not np.isfinite(lengths).all():
            raise InputError("The data hold values too large to square. Rescale them.")
        R, kept, inverse, tolerance = _eliminate(R, lengths[: layout.free], sample, layout, dropped)
        free, dropped = len(inverse), np.delete(np.arange(len(working)), kept)
        floor = max((10 * EPS * lengths[-1]) ** 2, 1e-200)
        rest = R[free:, free:].copy()
        rest[-1, -1] = max(abs(rest[-1, -1]), floor**0.5)
        root, none = layout.to_coef[:, kept[:free]] @ inverse, np.zeros((0, 0))
        fit = Estimate(
            coef=root @ R[:free, -1],
            root=root,
            lam=none.diagonal(),
            rss=rest[-1, -1] ** 2,
            score=np.nan,
            status=Status.ALIASED if len(dropped) else Status.OK,
            layout=layout,
            factor=factor,
            working=working,
            tolerance=tolerance,
            dropped=dropped,
            shrinkage=none,
            floor=floor,
        )
        taken = R[:free, free:-1]
        to_coef = layout.to_coef[:, layout.free :] - root @ taken
        return cls(fit, taken, to_coef, rest, np.log(np.abs(R.diagonal()[:free])).sum())

    @property
    def rank(self) -> int:
        """The number of free columns that are not aliased."""
        return len(self.taken)

    def visible(self, total_weight: float) -> AnyArray:
        """Which penalised columns, being of size 1, have more than rounding left."""
        return np.linalg.norm(self.rest[:, :-1], axis=0) > ROUNDING * total_weight**0.5

    def at(self, lam: AnyArray, coef: AnyArray, status: AnyArray, score: AnyArray) -> Estimate:
        """The estimate with this λ and these coefficients."""
        fit, ridge = self.fit, lam @ self.fit.layout.diagonals
        half = triangular.inverse(triangular.with_ridge(self.rest[:-1, :-1], np.sqrt(ridge)))
        return replace(
            fit,
            coef=coef,
            root=np.hstack([fit.root, self.to_coef @ half]),
            lam=lam,
            rss=max(np.sum((fit.factor[:, -1] - fit.factor[:, :-1] @ coef) ** 2), fit.floor),
            score=score,
            status=max(fit.status, Status(status)),
            shrinkage=half @ half.T * ridge,
        )


def _eliminate(
    R: AnyArray, lengths: AnyArray, sample: Sample, layout: Layout, dropped: AnyArray
) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray]:
    """Drop aliased columns. Returns the factor, its columns, its free inverse, the tolerances."""
    tolerance = ALIASED * lengths
    if dropped is not None:
        R, kept = triangular.drop_dependent(
            R, np.where(np.isin(range(len(lengths)), dropped), np.inf, -1)
        )
        free = len(lengths) - len(dropped)
        return R, kept, triangular.inverse(R[:free, :free]), tolerance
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
