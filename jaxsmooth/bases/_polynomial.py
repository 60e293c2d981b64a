"""Raw and orthogonal polynomials."""

from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace, precise, pytree
from jaxsmooth.bases._powers import truncated_power
from jaxsmooth.bases.unpenalised import MAX_DEGREE, Unpenalised, scale
from jaxsmooth.status import InputError

# A next polynomial shorter than this, from one of length 1, is rounding error.
SHORTEST = 1e-7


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
    if raw:
        return truncated_power(x, degree=degree)
    degree = inputs.integer("degree", degree, 1, MAX_DEGREE)
    axis, unit, ends = scale(x)
    xp = namespace(unit)
    a, b = [], [xp.sqrt(xp.asarray(len(unit), unit.dtype))]
    before, here = 0, xp.ones_like(unit) / b[0]
    for _ in range(degree):
        a.append(here @ (unit * here))
        after = (unit - a[-1]) * here - b[-1] * before
        b.append(xp.sqrt(after @ after))
        if not is_traced(after) and b[-1] < SHORTEST:
            distinct = len(np.unique(unit))
            if distinct <= degree:
                raise InputError(f"degree must be less than the {distinct} distinct values of x.")
        before, here = here, after / b[-1]
    return Orthogonal(axis, ends, ends[:0], xp.stack(a), xp.stack(b))
