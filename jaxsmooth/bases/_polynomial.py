"""Raw and orthogonal polynomials."""

from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace, precise, pytree
from jaxsmooth.bases._powers import truncated_power
from jaxsmooth.bases.unpenalised import MAX_DEGREE, Unpenalised, scale
from jaxsmooth.status import InputError

# The polynomials must be orthogonal to within this power of the rounding error.
OVERLAP_POWER = 1 / 3


@pytree
class Orthogonal(Unpenalised):
    """The recurrence  bⱼ₊₁ pⱼ₊₁ = (u − aⱼ) pⱼ − bⱼ pⱼ₋₁,  from p₀ = 1/b₀."""

    a: AnyArray
    b: AnyArray

    def at(self, unit: AnyArray) -> AnyArray:
        """Degrees 1 and up."""
        p = [0, 1 / self.b[0]]
        for j in range(len(self.a)):
            p.append(((unit - self.a[j]) * p[-1] - self.b[j] * p[-2]) / self.b[j + 1])
        return namespace(p).stack(p[2:]).T


@precise
def poly(x: Any, degree: int = 1, *, raw: bool = False) -> Unpenalised:
    """R's `poly`: polynomials that are orthonormal over x and sum to zero, or `raw` powers."""
    if inputs.flag("raw", raw):
        return truncated_power(x, degree=degree)
    degree = inputs.integer("degree", degree, 1, MAX_DEGREE)
    axis, unit, ends = scale(x)
    xp = namespace(unit)
    a, b = [], [xp.sqrt(xp.asarray(len(unit), unit.dtype))]
    p = [xp.zeros_like(unit), xp.ones_like(unit) / b[0]]
    with np.errstate(all="ignore"):
        for _ in range(degree):
            a.append(p[-1] @ (unit * p[-1]))
            after = (unit - a[-1]) * p[-1] - b[-1] * p[-2]
            b.append(xp.sqrt(after @ after))
            p.append(after / b[-1])
        overlap = xp.abs(xp.stack([earlier @ p[-1] for earlier in p[1:-1]])).max()
    if not is_traced(overlap) and not overlap < np.finfo(unit.dtype).eps ** OVERLAP_POWER:
        raise InputError(
            f"degree {degree} is too high: x has few distinct values, or some far from the rest."
        )
    return Orthogonal(axis, ends, ends[:0], xp.stack(a), xp.stack(b))
