"""Independent answers: R's stored results, and penalized least squares in plain NumPy."""

import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def stored(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text("utf-8"))


def direct(X, y, penalties, lam, weights=None):
    """One fit, by the textbook formulas."""
    w = np.ones(len(y)) if weights is None else weights
    gram = X.T @ (w[:, None] * X)
    inverse = np.linalg.inv(gram + np.tensordot(np.atleast_1d(lam), np.asarray(penalties), 1))
    coef = inverse @ X.T @ (w * y)
    n, edf, rss = np.count_nonzero(w), np.trace(inverse @ gram), w @ (y - X @ coef) ** 2
    score = n * rss / (n - edf) ** 2
    return SimpleNamespace(coef=coef, edf=edf, rss=rss, score=score, inverse=inverse, gram=gram)


def lowest_score(X, y, penalties, weights=None):
    """The smallest GCV score on a fine grid of one λ."""
    return min(direct(X, y, penalties, lam, weights).score for lam in np.logspace(-5, 9, 400))


def exhaustive_knots(x, y, count, least):
    """The least sum of squares of a broken line through distinct x, and its knots (Hudson, 1966).

    Each segment holds `least` rows. A knot lies at either end of its gap, or where the separately
    fitted lines cross within it.
    """
    x, y, n = np.sort(x), y[np.argsort(x)], len(x)
    line = np.linalg.qr(np.column_stack([np.ones(n), x])).Q
    columns = np.hstack([np.maximum(x[:, None] - x, 0), x[:, None] > x, y[:, None]])
    columns -= line @ (line.T @ columns)
    gram, best = columns.T @ columns, (np.inf, None)
    spare = np.array(
        [*itertools.combinations_with_replacement(range(n - least * (count + 1) + 1), count)]
    )
    gaps = spare + least * np.arange(1, count + 1) - 1
    for where in map(np.array, itertools.product(["left", "right", "within"], repeat=count)):
        at, within = gaps + (where == "right"), where == "within"
        index = np.hstack([at, n + at[:, within]])
        pull = gram[index, -1]
        coef = np.linalg.solve(gram[index[:, :, None], index[:, None]], pull[..., None])[..., 0]
        knots = x[at]
        knots[:, within] -= coef[:, count:] / coef[:, :count][:, within]
        allowed = ((x[gaps] <= knots) & (knots <= x[gaps + 1])).all(1)
        rss = np.where(allowed, gram[-1, -1] - np.sum(coef * pull, 1), np.inf)
        best = min(best, (rss.min(), knots[rss.argmin()]), key=lambda pair: pair[0])
    return best
