"""Inference that is particular to penalised smooths."""

from collections.abc import Sequence

import numpy as np
from scipy import spatial, special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.recipe import Term
from jaxsmooth.linalg import triangular
from jaxsmooth.models.estimate import EPS, Estimate

PATH_STEP, PATH_POINTS = 0.05, 800
# So many degrees of freedom stand for a known scale.
KNOWN = 1e15
PERMUTED_ROWS = 10_000_000


def test(
    fit: Estimate, terms: Sequence[Term], index: int, rank: float, scale: float, df_resid: float
) -> tuple[float, float, float]:
    """Whether a smooth is zero: the rank used, F and p. `rank` is its reference df."""
    term = terms[index]
    root, R = fit.root[term.columns], triangular.factor(fit.factor[:, term.columns])
    # The principal components of the smooth's fitted values, and its standard score on each.
    axes, lengths, directions = np.linalg.svd(R @ root, full_matrices=False)
    usable = int(np.count_nonzero(lengths > lengths[0] * EPS**0.45))
    if not usable or np.isnan(scale):
        return rank, np.nan, np.nan
    axes = axes[:, :usable] * np.where(axes[:1, :usable] < 0, -1, 1)
    z = axes.T @ (R @ fit.coef[term.columns]) / (lengths[:usable] * scale**0.5)
    if term.smooth and term.smooth.penalties.shape[1] == len(root):
        # With no unpenalised part, it is tested as a random effect (Wood, 2013, Biometrika 100,
        # 1005): all components count, each with the frequentist share of its variance. That comes
        # from the noise, and from the other random effects as their prior has them.
        sources = [fit.factor[:, :-1] @ fit.root] + [
            np.sqrt(fit.ridge(i))[:, None] * fit.root[other.columns]
            for i, other in enumerate(terms)
            if i != index and other.smooth and other.smooth.random
        ]
        spread = np.vstack(sources) @ directions[:usable].T
        shares = np.linalg.svd(spread, compute_uv=False) ** 2
        return usable, z @ z / usable, tail(shares, z @ z, df_resid)
    return _truncated(z, min(rank, usable), df_resid)


def _truncated(z: AnyArray, rank: float, df_resid: float) -> tuple[float, float, float]:
    """Wood's (2013, Biometrika 100, 221) Wald test on the leading `rank` components.

    A fraction ν of the last one enters with a cross term that gives it the variance of a χ².
    """
    k, nu = int(max(rank, 1)), max(rank, 1) % 1
    if nu == 0:
        return rank, z[:k] @ z[:k] / k, f_tail(z[:k] @ z[:k] / k, k, df_resid)
    base, cross = z[:k] @ z[:k] + nu * z[k] ** 2, np.sqrt(2 * nu * (1 - nu)) * z[k - 1] * z[k]
    weights = np.append(np.ones(k - 1), (1 + nu + np.sqrt(1 - nu**2) * np.array([1, -1])) / 2)
    # The sign of the cross term is arbitrary, so p is the mean over both.
    p = np.mean([tail(weights, base + sign * cross, df_resid) for sign in (1, -1)])
    return rank, (base + cross) / rank, float(p)


def f_tail(f: AnyArray, df: AnyArray, df_scale: float) -> AnyArray:
    """P(F > f), which is a χ² probability when the scale is known."""
    return special.chdtrc(df, df * f) if df_scale == np.inf else special.fdtrc(df, df_scale, f)


def tail(weights: AnyArray, statistic: float, df: float) -> float:
    """P(Σ wᵢχ²₁ > statistic · χ²/df), to a small relative error however far out it is.

    It is the integral of M(s)/s up the complex plane, where M generates the moments of the
    difference. The path crosses the real axis at the saddle, and bends so that it decays quickly.
    """
    df = np.clip(np.round(df), 1, KNOWN)
    w = np.append(weights, -statistic / df) / weights.max()
    counts = np.append(np.ones_like(weights), df)

    def log_integrand(s: AnyArray) -> AnyArray:
        return -special.log1p(-2 * np.outer(s, w)) @ counts / 2 - np.log(s)

    candidates = special.expit(np.linspace(-10, 10, 201)) / 2
    saddle = candidates[log_integrand(candidates).argmin()]
    width = (2 * counts @ (w / (1 - 2 * saddle * w)) ** 2 + saddle**-2) ** -0.5
    u, bend = PATH_STEP * (np.arange(PATH_POINTS) + 0.5), (3 + len(weights)) ** -0.5
    path = saddle + width * (bend * (np.cosh(u) - 1) + 1j * np.sinh(u))
    steps = PATH_STEP * width * (bend * np.sinh(u) + 1j * np.cosh(u))
    return float(np.clip((np.exp(log_integrand(path)) @ steps).imag / np.pi, 0, 1))


def k_index(x: AnyArray, residuals: AnyArray, seed: int) -> tuple[float, float]:
    """The variance between neighbouring residuals over that of all, and a permutation p-value.

    Well below 1, it means that the smooth has left a pattern, and k may be too small. With several
    columns of x, each row has its three nearest as neighbours.
    """
    if x.shape[1] == 1:
        order = np.argsort(x[:, 0], stable=True)
        rows, others = order[1:], order[:-1]
    else:
        x = x / np.maximum(np.ptp(x, axis=0), np.finfo(float).tiny)
        others = spatial.KDTree(x).query(x, min(4, len(x)))[1]
        distinct = others != np.arange(len(x))[:, None]
        rows, others = np.nonzero(distinct)[0], others[distinct]
    size = 2 * max(np.mean(residuals**2), np.finfo(float).tiny)

    def index(values: AnyArray) -> float:
        return np.mean((values[rows] - values[others]) ** 2) / size

    observed, rng = index(residuals), np.random.default_rng(seed)
    draws = range(np.clip(PERMUTED_ROWS // len(rows), 100, 2000))
    return observed, float(np.mean([index(rng.permutation(residuals)) <= observed for _ in draws]))
