"""Thin plate regression splines of d variables and of any order m (Wood, 2003), in NumPy.

The full spline is a polynomial of degree below m plus Σ δᵢ η(|x − xᵢ|), with δ orthogonal to those
polynomials. The basis keeps the δ that the k dominant eigenvectors of E = η(|xᵢ − xⱼ|) span.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas

from jaxsmooth.arrays import AnyArray, namespace
from jaxsmooth.bases._thin_plate import MAX_KNOTS
from jaxsmooth.linalg.coordinates import complement
from jaxsmooth.status import InputError

# Distances are taken in blocks of this many numbers: on the host, few enough to stay in cache.
HOST_BLOCK = 1 << 16
TRACED_BLOCK = 1 << 22
# Squared distances stay above this share of the knots' spread, so that derivatives are finite.
NEAREST = 1e-30
# A penalty's eigenvalue below this share of the size of E has too few digits left.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Radial:
    """Thin plate splines. `coef` has a row for each of the `knots`, then for each monomial.

    The knots, of shape (count, d), are measured from `centre`.
    """

    centre: AnyArray
    knots: AnyArray
    m: int
    coef: AnyArray

    def __call__(self, *x: AnyArray) -> AnyArray:
        """The columns, given a vector for each variable."""
        xp, count = namespace(x), len(self.knots)
        points = xp.stack(x, axis=1) - self.centre[None]
        bends = [block @ self.coef[:count] for block in _kernel(points, self.knots, self.m)]
        return xp.concatenate(bends) + _monomials(points, self.m) @ self.coef[count:]

    def combine(self, coef: AnyArray) -> "Radial":
        """Linear combinations of these splines."""
        return replace(self, coef=self.coef @ coef)


def nullity(d: int, m: int) -> int:
    """The number of monomials in d variables of degree below m."""
    return math.comb(m + d - 1, d)


def sites(points: AnyArray) -> AnyArray:
    """The distinct rows in sorted order, thinned by a fixed draw to at most `MAX_KNOTS`."""
    points = points[np.lexsort(points.T[::-1])]
    points = points[np.append(True, (points[1:] != points[:-1]).any(1))]
    if len(points) <= MAX_KNOTS:
        return points
    lots = np.random.default_rng(0).random(len(points))
    return points[np.sort(np.argpartition(lots, MAX_KNOTS)[:MAX_KNOTS])]


def build(centre: AnyArray, knots: AnyArray, k: int, m: int) -> tuple[Radial, AnyArray]:
    """The k functions, of which the monomials are the last, and the root of their penalty."""
    knots = knots - centre
    T = _monomials(knots, m)
    free = T.shape[1]
    if np.linalg.matrix_rank(T / np.abs(T).max(0).clip(1e-300)) < free:
        raise InputError(
            "One variable is constant, takes too few values or follows from the others, so the "
            "points cannot carry a thin plate spline."
        )
    E = np.concatenate([*_kernel(knots, knots, m)])
    vectors = np.eye(k) if k == len(knots) else _dominant(E, k)
    # Any basis of the constraints' null space would do. This one leads to mgcv's scale for λ.
    delta = vectors @ complement((vectors.T @ T)[::-1])[::-1, ::-1]
    values, directions = np.linalg.eigh(delta.T @ E @ delta)
    if values[0] < ROUNDING * np.abs(E[0]).sum():
        raise InputError(
            "Rounding would decide this thin plate spline, since some distances dwarf the others. "
            "Put the variables on one scale, lower k or m, or use te()."
        )
    root = np.sqrt(values)[:, None] * directions.T
    coef = np.vstack([np.pad(delta, ((0, 0), (0, free))), np.eye(free, k, k - free)])
    return Radial(centre, knots, m, coef), np.pad(root, ((0, 0), (0, free)))


def _dominant(E: AnyArray, k: int) -> AnyArray:
    """The k eigenvectors that are largest in magnitude, by falling eigenvalue."""
    if len(E) < 5 * k:
        values, vectors = np.linalg.eigh(E)
        return vectors[:, np.sort(np.argsort(-np.abs(values))[:k])[::-1]]
    # This import is slow, and most models never need it.
    from scipy.sparse.linalg import LinearOperator, eigsh

    size = np.abs(E[0]).max() or 1.0
    product = LinearOperator(E.shape, lambda v: blas.dsymv(1 / size, E.T, v), dtype=float)
    values, vectors = eigsh(product, k, v0=np.random.default_rng(0).random(len(E)), tol=1e-11)
    return vectors[:, np.argsort(-values)]


def _kernel(points: AnyArray, knots: AnyArray, m: int) -> Iterator[AnyArray]:
    """Blocks of rows of η, up to a positive factor: ±r^(2m − d), times log r where d is even."""
    xp, (half, odd) = namespace(points), divmod(2 * m - knots.shape[1], 2)
    lengths = np.sum(knots**2, axis=1)
    # One product gives |x − knot|² = |x|² − 2 x·knot + |knot|².
    left = xp.column_stack([points, xp.sum(points**2, axis=1), xp.ones(len(points))])
    right = np.vstack([-2 * knots.T, np.ones(len(knots)), lengths])
    step, floor = (HOST_BLOCK if xp is np else TRACED_BLOCK) // len(knots), NEAREST * lengths.max()
    for start in range(0, max(len(points), 1), step):
        squares = xp.clip(left[start : start + step] @ right, floor, np.inf)
        block = xp.sqrt(squares) if odd else xp.log(squares)
        for _ in range(half):
            block *= squares
        yield block if half % 2 else -block


def _monomials(points: AnyArray, m: int) -> AnyArray:
    """The monomials of degree below m, with the first variable's power changing fastest."""
    xp, d = namespace(points), points.shape[1]
    factors = [xp.ones(len(points)), *(points[:, j] for j in range(d))]
    picks = sorted(itertools.combinations_with_replacement(range(d, -1, -1), m - 1))
    return xp.stack([math.prod((factors[j] for j in p), start=factors[0]) for p in picks], axis=1)
