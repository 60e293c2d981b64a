"""Inference that is particular to penalised smooths."""

import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.linalg import triangular
from jaxsmooth.models.estimate import EPS, Estimate

ANGLES, RADII = 256, 32
# The precision of the prior on log λ that keeps the second correction to the covariance bounded.
PRIOR_PRECISION = 0.1
PERMUTED_ROWS = 10_000_000


def test(
    fit: Estimate, columns: slice, rank: float, scale: float, df_resid: float
) -> tuple[float, float, float]:
    """Whether a smooth is zero (Wood, 2013, Biometrika 100, 221): the rank used, F and p.

    The Wald statistic keeps the `rank` leading principal components of the fitted values. A
    fraction ν of the last one enters with a cross term that gives it the variance of a χ².
    """
    R = triangular.factor(fit.factor[:, columns])
    axes, lengths, _ = np.linalg.svd(R @ fit.root[columns], full_matrices=False)
    usable = np.count_nonzero(lengths > lengths[0] * EPS**0.45)
    if not usable or np.isnan(scale):
        return rank, np.nan, np.nan
    rank = min(rank, usable)
    whole, nu = divmod(max(rank, 1), 1)
    k, axes = int(whole), axes[:, :usable] * np.where(axes[:1, :usable] < 0, -1, 1)
    z = axes.T @ (R @ fit.coef[columns]) / (lengths[:usable] * scale**0.5)
    if nu == 0:
        f = z[:k] @ z[:k] / k
        return rank, f, special.fdtrc(k, df_resid, f)
    base, cross = z[:k] @ z[:k] + nu * z[k] ** 2, np.sqrt(2 * nu * (1 - nu)) * z[k - 1] * z[k]
    # The sign of the cross term is arbitrary, so p is the mean over both.
    p = np.mean([_tail(base + sign * cross, k, nu, max(round(df_resid), 1)) for sign in (1, -1)])
    return rank, (base + cross) / rank, float(p)


def _tail(statistic: float, k: int, nu: float, df: int) -> float:
    """P(χ²ₖ₋₁ + aχ²₁ + bχ²₁ > statistic · χ²/df), where a, b = (1 + ν ± √(1 − ν²)) / 2.

    Given the direction of the k + 1 normal variables, that is the tail of an F distribution.
    """
    cosine = np.cos(np.pi * (np.arange(ANGLES) + 0.5) / ANGLES)
    plane = (1 + nu + np.sqrt(1 - nu**2) * cosine) / 2
    # The share of the squared length that lies in the last plane is Beta(1, (k − 1)/2).
    nodes, mass = special.roots_jacobi(RADII, (k - 3) / 2, 0) if k > 1 else np.ones((2, 1))
    weight = 1 + np.outer((1 + nodes) / 2, plane - 1)
    return mass @ special.fdtrc(k + 1, df, statistic / weight / (k + 1)).mean(1) / mass.sum()


def extra_edf(fit: Estimate, n: int, scale: float) -> float:
    """What the uncertainty in a REML estimate of λ adds to edf (Wood, Pya and Säfken, 2016).

    λ moves the coefficients, and also the inverse Cholesky factor of their precision.
    """
    layout, R = fit.layout, fit.factor[:, :-1]
    ridges = fit.lam[:, None] * layout.diagonals
    rotation = layout.to_coef[:, layout.free :]
    # Each penalty, and its pull on the coefficients, where their covariance is the identity.
    image, b = rotation.T @ fit.root, rotation.T @ fit.coef
    S, pull, roughness = image.T @ (ridges[:, :, None] * image), ridges * b @ image, ridges @ b**2

    # The Hessian of the criterion in log λ and the log of the scale.
    left = n - (layout.free - len(fit.dropped))
    phi = (fit.rss + roughness.sum()) / left
    inner = np.diag(roughness / phi + np.trace(S, axis1=1, axis2=2)) - 2 * pull @ pull.T / phi
    inner -= np.tensordot(S, S, [(1, 2), (1, 2)])
    edge = -roughness[:, None] / phi
    bends, axes = np.linalg.eigh(np.block([[inner, edge], [edge.T, np.full((1, 1), left)]]) / 2)
    axes = axes[:-1]
    moves = R @ fit.root @ pull.T @ axes[:, bends > 0] / np.sqrt(bends[bends > 0] * scale)

    # The triangular root of the covariance is `fit.root` turned by an orthogonal matrix.
    turn = np.linalg.qr(fit.root[fit.root.any(1)][::-1].T).Q[:, ::-1]
    turned = turn.T @ np.tensordot((axes / np.sqrt(bends.clip(0) + PRIOR_PRECISION)).T, S, 1) @ turn
    wobbles = R @ fit.root @ turn @ (np.triu(turned) + np.triu(turned, 1)) / 2
    return float(np.sum(moves**2) + np.sum(wobbles**2))


def k_index(x: AnyArray, residuals: AnyArray, seed: int) -> tuple[float, float]:
    """The variance between neighbouring residuals over that of all, and a permutation p-value.

    Well below 1, it means that the smooth has left a pattern, and k may be too small.
    """

    def index(ordered: AnyArray) -> float:
        return np.mean(np.diff(ordered) ** 2) / 2 / max(np.mean(ordered**2), np.finfo(float).tiny)

    observed, rng = index(residuals[np.argsort(x, stable=True)]), np.random.default_rng(seed)
    draws = range(np.clip(PERMUTED_ROWS // len(x), 100, 2000))
    return observed, float(np.mean([index(rng.permutation(residuals)) <= observed for _ in draws]))
