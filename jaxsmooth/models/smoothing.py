"""Inference that is particular to penalised smooths."""

import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.recipe import Term
from jaxsmooth.linalg import triangular
from jaxsmooth.models.estimate import EPS, Estimate

PATH_STEP, PATH_POINTS = 0.05, 800
# The precision of the prior on log λ that keeps the second correction to the covariance bounded.
PRIOR_PRECISION = 0.1
PERMUTED_ROWS = 10_000_000


def test(
    fit: Estimate, term: Term, rank: float, scale: float, df_resid: float
) -> tuple[float, float, float]:
    """Whether a smooth is zero: the rank used, F and p. `rank` is its reference df."""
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
        # 1005): all components count, each with the frequentist share of its variance.
        spread = fit.factor[:, :-1] @ fit.root @ directions[:usable].T
        shares = np.linalg.svd(spread, compute_uv=False) ** 2
        return usable, z @ z / usable, tail(shares, z @ z, max(round(df_resid), 1))
    return _truncated(z, min(rank, usable), df_resid)


def _truncated(z: AnyArray, rank: float, df_resid: float) -> tuple[float, float, float]:
    """Wood's (2013, Biometrika 100, 221) Wald test on the leading `rank` components.

    A fraction ν of the last one enters with a cross term that gives it the variance of a χ².
    """
    k, nu = int(max(rank, 1)), max(rank, 1) % 1
    if nu == 0:
        return rank, z[:k] @ z[:k] / k, special.fdtrc(k, df_resid, z[:k] @ z[:k] / k)
    base, cross = z[:k] @ z[:k] + nu * z[k] ** 2, np.sqrt(2 * nu * (1 - nu)) * z[k - 1] * z[k]
    weights = np.append(np.ones(k - 1), (1 + nu + np.sqrt(1 - nu**2) * np.array([1, -1])) / 2)
    # The sign of the cross term is arbitrary, so p is the mean over both.
    p = np.mean([tail(weights, base + sign * cross, max(round(df_resid), 1)) for sign in (1, -1)])
    return rank, (base + cross) / rank, float(p)


def tail(weights: AnyArray, statistic: float, df: int) -> float:
    """P(Σ wᵢχ²₁ > statistic · χ²/df), to a small relative error however far out it is.

    It is the integral of M(s)/s up the complex plane, where M generates the moments of the
    difference. The path crosses the real axis at the saddle, and bends so that it decays quickly.
    """
    w = np.append(weights, -statistic / df) / weights.max()
    counts = np.append(np.ones_like(weights), df)

    def log_integrand(s: AnyArray) -> AnyArray:
        return -np.log1p(-2 * np.outer(s, w)) @ counts / 2 - np.log(s)

    candidates = special.expit(np.linspace(-10, 10, 201)) / 2
    saddle = candidates[log_integrand(candidates).argmin()]
    width = (2 * counts @ (w / (1 - 2 * saddle * w)) ** 2 + saddle**-2) ** -0.5
    u, bend = PATH_STEP * (np.arange(PATH_POINTS) + 0.5), (3 + len(weights)) ** -0.5
    path = saddle + width * (bend * (np.cosh(u) - 1) + 1j * np.sinh(u))
    steps = PATH_STEP * width * (bend * np.sinh(u) + 1j * np.cosh(u))
    return float(np.clip((np.exp(log_integrand(path)) @ steps).imag / np.pi, 0, 1))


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
    inner -= np.tensordot(S, S, ((1, 2), (1, 2)))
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
