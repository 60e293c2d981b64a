"""Rows of NumPy data reduced to a triangular factor, which keeps every digit that QR keeps."""

import numpy as np
from scipy.linalg import lapack, qr_delete

from jaxsmooth.arrays import AnyArray

BLOCK_ROWS = 2048
PANEL_COLUMNS = 16


def reduce(
    X: AnyArray,
    y: AnyArray,
    weights: AnyArray | None,
    intercept: bool,
    groups: tuple[slice, AnyArray] | None = None,
) -> AnyArray:
    """The square upper triangular R with R'R = [X y]' W [X y].

    With an `intercept` in column 0, one row is taken from all, so that offsets cost no digits.
    `groups` gives a place where X holds indicators, and which of them each row has.
    """
    if groups:
        return _by_group(X, y, np.ones(len(y)) if weights is None else weights, *groups)
    size = X.shape[1] + 1
    R, origin = np.zeros((size, size), order="F"), np.zeros(size)
    if intercept:
        row = 0 if weights is None else weights.argmax()
        origin[1:-1], origin[-1] = X[row, 1:], y[row]
    for start in range(0, len(y), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        block = np.empty((size, len(y[rows])))
        np.subtract(X[rows].T, origin[:-1, None], out=block[:-1])
        block[-1] = y[rows] - origin[-1]
        if weights is not None:
            block *= np.sqrt(weights[rows])
        R = _absorb(R, block.T)
    R[0] += R[0, 0] * origin
    return R


def factor(matrix: AnyArray) -> AnyArray:
    """The square upper triangular factor of any matrix."""
    size = matrix.shape[1]
    return _absorb(np.zeros((size, size), order="F"), np.array(matrix, order="F"))


def with_ridge(R: AnyArray, roots: AnyArray) -> AnyArray:
    """The factor of R'R + diag(roots²)."""
    if not len(R):
        return R
    return lapack.dtpqrt(len(R), min(PANEL_COLUMNS, len(R)), R, np.diag(roots))[0]


def drop_dependent(R: AnyArray, tolerance: AnyArray) -> tuple[AnyArray, AnyArray]:
    """From the left, drop each column that has no more than its `tolerance` beyond those before.

    Only the first len(tolerance) columns may go. Returns the new factor and the columns that stay.
    """
    kept = np.arange(len(R))
    while len(short := np.flatnonzero(np.abs(R.diagonal()[: len(tolerance)]) <= tolerance)):
        R = qr_delete(np.eye(len(R)), R, short[0], which="col", check_finite=False)[1][:-1]
        kept, tolerance = np.delete(kept, short[0]), np.delete(tolerance, short[0])
    return R, kept


def inverse(R: AnyArray) -> AnyArray:
    """The inverse of an upper triangular matrix, by columns, so that R times it is accurate."""
    return lapack.dtrtrs(R, np.eye(len(R)))[0] if len(R) else R


def _by_group(
    X: AnyArray, y: AnyArray, weights: AnyArray, place: slice, group: AnyArray
) -> AnyArray:
    """One row for each group's means, and a few for the variation within groups."""
    size, levels = X.shape[1] + 1, place.stop - place.start
    own = np.delete(np.arange(size), place)
    rows, totals = np.column_stack([X[:, own[:-1]], y]), np.bincount(group, weights, levels)
    means = np.array([np.bincount(group, weights * column, levels) for column in rows.T]).T
    means = means / np.where(totals > 0, totals, 1)[:, None]
    between, R = np.zeros((levels, size), order="F"), np.zeros((size, size), order="F")
    between[:, own], between[:, place] = means, np.eye(levels)
    R[np.ix_(own, own)] = factor(np.sqrt(weights)[:, None] * (rows - means[group]))
    return _absorb(R, np.sqrt(totals)[:, None] * between)


def _absorb(R: AnyArray, rows: AnyArray) -> AnyArray:
    panel = min(PANEL_COLUMNS, len(R))
    return lapack.dtpqrt(0, panel, R, rows, overwrite_a=True, overwrite_b=True)[0]
