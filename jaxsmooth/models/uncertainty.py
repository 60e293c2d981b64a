"""What the uncertainty in λ adds to the covariance (Wood, Pya and Säfken, 2016)."""

import numpy as np

from jaxsmooth.arrays import AnyArray
from jaxsmooth.models.estimate import Estimate

# The precision of the prior on log λ that keeps the second correction bounded.
PRIOR_PRECISION = 0.1


def corrected_root(
    fit: Estimate, n: int, deviance: float, scale: float, gamma: float, profiled: bool
) -> AnyArray:
    """λ moves the coefficients, and also the inverse Cholesky factor of their precision.

    The spread of log λ is that under REML for the working model, with the scale `profiled` or not.
    """
    layout = fit.layout
    ridges = fit.lam[:, None] * layout.diagonals
    # Each penalty, and its pull on the coefficients, where their covariance is the identity.
    working = np.linalg.solve(layout.to_coef, np.column_stack([fit.root, fit.coef]))[layout.free :]
    image, b = working[:, :-1], working[:, -1]
    left, phi = n / gamma - (layout.free - len(fit.dropped)), gamma * scale
    if profiled:
        phi = (deviance + ridges.sum(0) @ b**2) / left
    ridges = ridges[layout.chosen]
    S = np.array([image[ridge > 0].T * ridge[ridge > 0] @ image[ridge > 0] for ridge in ridges])
    pull, roughness = ridges * b @ image, ridges @ b**2

    # The Hessian of the criterion in log λ and the log of the scale.
    inner = np.diag(roughness / phi) - 2 * pull @ pull.T / phi
    shares = ridges / np.maximum(fit.lam @ layout.diagonals, np.finfo(float).tiny)
    inner += np.diag(np.trace(S, axis1=1, axis2=2) - shares.sum(1)) + shares @ shares.T
    inner -= np.tensordot(S, S, ((1, 2), (1, 2)))
    edge = -profiled * roughness[:, None] / phi
    bends, axes = np.linalg.eigh(np.block([[inner, edge], [edge.T, np.full((1, 1), left)]]) / 2)
    axes = axes[:-1]
    moves = pull.T @ axes[:, bends > 0] / np.sqrt(bends[bends > 0] * scale)

    # The triangular root of the covariance is `fit.root` turned by an orthogonal matrix.
    turn = np.linalg.qr(fit.root[fit.root.any(1)][::-1].T).Q[:, ::-1]
    turned = np.tensordot((axes / np.sqrt(bends.clip(0) + PRIOR_PRECISION)).T, turn.T @ S @ turn, 1)
    wobbles = np.hstack(np.triu(turned) + np.triu(turned, 1)) / 2
    total = np.eye(len(moves)) + moves @ moves.T + turn @ (wobbles @ wobbles.T) @ turn.T
    return fit.root @ np.linalg.cholesky(total)
