"""Random effects: a coefficient (bs = "re") or a whole curve (bs = "fs") for each level."""

import numpy as np

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths import margins
from jaxsmooth.formula.smooths.columns import Columns, Curves, Indicators, Smooth, numbers, products
from jaxsmooth.formula.smooths.options import Request
from jaxsmooth.formula.syntax import Node
from jaxsmooth.linalg.coordinates import complement


def effects(
    factors: list[Indicators], slopes: tuple[Node, ...], scope: Scope
) -> tuple[Columns, Smooth, AnyArray]:
    """The interaction of the variables, under a ridge penalty. The first factor changes fastest."""
    x = [numbers(scope, node) for node in slopes]
    for node, values in zip(slopes, x, strict=True):
        if not factors and (values % 1 == 0).all():
            raise node.place.error(
                f"{node.text} holds whole numbers, and would get one slope and not an effect for "
                f"each group. Write factor({node.text}), or scale({node.text}) for a slope."
            )
        if not values.any():
            raise node.place.error(f"{node.text} is zero in every row.")
    columns = Columns((*(Curves((node,), _itself) for node in slopes), *reversed(factors)))
    X, size = columns(scope), np.abs(np.prod(x, axis=0)).max()
    smooth = Smooth(
        np.eye(len(X)), np.full((1, len(X)), size**2), group=not slopes or None, random=True
    )
    return columns, smooth, X


def curves(factor: Indicators, request: Request, scope: Scope) -> tuple[Columns, Smooth, AnyArray]:
    """One penalty on the roughness of all curves, then one on their slopes and on their levels."""
    margin = margins.build(request, [numbers(scope, node) for node in request.variables])
    margin = margin.combine(_natural(margin))
    free, size = margin.nullity, np.abs(margin.X).sum(0).max()
    one_level = np.repeat(np.eye(1 + free), [len(margin.X) - free] + [1] * free, axis=1)
    penalties = size**2 * np.tile(one_level, len(factor.levels))
    columns = Columns((factor, Curves(request.variables, margin.functions)))
    smooth = Smooth(
        np.eye(penalties.shape[1]), penalties, covariates=request.variables, random=True
    )
    return columns, smooth, products([factor(scope), margin.X])


def _natural(margin: margins.Margin) -> AnyArray:
    """Functions orthogonal over the rows: equally rough ones, then lines, the constant last.

    Each of the two sets has a mean square of 1.
    """
    (values, vectors), free = margin.spectrum(), margin.nullity
    gram = margin.X @ margin.X.T / margin.X.shape[1]
    lines, rough = vectors[:, :free], vectors[:, free:] / np.sqrt(values[free:])
    lines = lines @ np.linalg.inv(np.linalg.cholesky(lines.T @ gram @ lines)).T
    constant = lines.T @ margin.X.mean(1)
    lines = lines @ np.column_stack([complement(constant[:, None]), constant])
    rough = rough - lines @ (lines.T @ gram @ rough)
    sizes, directions = np.linalg.eigh(rough.T @ gram @ rough)
    return np.hstack([rough @ directions / np.sqrt(sizes.mean()), lines])


def _itself(x: AnyArray) -> AnyArray:
    return x[:, None]
