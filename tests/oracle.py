"""Independent answers: R's stored results, and penalized least squares in plain NumPy."""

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
