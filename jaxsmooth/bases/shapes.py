"""Monotone and convex splines, as linear inequalities on evenly spaced B-splines' coefficients."""

from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.status import InputError

# The order of the differences that each shape restricts, and their sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


def constraints(shape: Any, k: int) -> AnyArray:
    """A (q, k) matrix A of full row rank, such that Aβ ≥ 0 gives the spline this shape.

    `shape` is one of `SHAPES`, or a direction and a curvature together.

    >>> constraints(["increasing", "concave"], 4).astype(int)
    array([[-1,  2, -1,  0],
           [ 0, -1,  2, -1],
           [ 0,  0, -1,  1]])
    """
    names = [inputs.choice("shape", name, SHAPES) for name in np.ravel(shape).tolist()]
    signs = dict(SHAPES[name] for name in names)
    if not names or len(signs) < len(names):
        raise InputError(
            "shape takes one of 'increasing' and 'decreasing', one of 'convex' and 'concave', "
            f"or one of each, not {names}."
        )
    identity = np.eye(inputs.integer("k", k, 4, inputs.MAX_K))
    rows = {order: np.diff(sign * identity, order, axis=0) for order, sign in signs.items()}
    if len(rows) == 1:
        return rows.popitem()[1]
    # The slope is monotone, so it has the right sign throughout if it does at its flatter end.
    return np.vstack([rows[2], rows[1][0 if signs[1] == signs[2] else -1]])
