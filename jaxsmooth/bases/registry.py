"""The bases by name, and the checks that they share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, pytree
from jaxsmooth.bases import covariate
from jaxsmooth.bases._cubic_regression import build as cubic_regression
from jaxsmooth.bases._cyclic import build as cyclic
from jaxsmooth.bases._p_spline import build as p_spline
from jaxsmooth.bases._p_spline import review as review_p_spline
from jaxsmooth.bases._smoothing_spline import build as smoothing_spline
from jaxsmooth.bases._thin_plate import build as thin_plate
from jaxsmooth.bases.covariate import Covariate
from jaxsmooth.status import InputError, warn


@dataclass(frozen=True)
class Kind:
    """A basis constructor. `least_k` is None where k has no meaning; `review` may warn."""

    build: Callable[[Covariate, int], Any]
    least_k: int | None
    periodic: bool = False
    review: Callable[[str, Covariate, int], None] | None = None


KINDS = {
    "cr": Kind(cubic_regression, 3),
    "ps": Kind(p_spline, 4, review=review_p_spline),
    "tp": Kind(thin_plate, 3),
    "cc": Kind(cyclic, 4, periodic=True),
    "ss": Kind(smoothing_spline, None),
}


@pytree
class Plan:
    """A basis that has been checked but not yet built."""

    x: Covariate
    name: str = field(metadata=STATIC)
    k: int = field(metadata=STATIC)

    def build(self) -> Any:
        """The basis."""
        return KINDS[self.name].build(self.x, self.k)

    def padded(self, rows: int) -> "Plan":
        """The same basis, with filler rows."""
        return replace(self, x=self.x.padded(rows))


def plan(
    label: str, x: AnyArray, dtype: Any, name: object, k: object, period: object = None
) -> Plan:
    """Check one smooth's options against its predictor, which messages call `label`."""
    name = inputs.choice("basis", name, KINDS)
    kind = KINDS[name]
    if period is not None and not kind.periodic:
        raise InputError(f"period applies to basis='cc' only, and {label} has basis={name!r}.")
    learned = covariate.learn(label, x, dtype, kind.periodic, period)
    if kind.least_k is None:
        return Plan(learned, name, 0)
    k = inputs.integer("k", k, kind.least_k, inputs.MAX_K)
    if not is_traced(learned):
        if (enough := max(int(learned.count), kind.least_k)) < k:
            warn(
                f"{label} has only {learned.count - kind.periodic} distinct values, "
                f"so k is reduced from {k} to {enough}."
            )
            k = enough
        if kind.review:
            kind.review(label, learned, k)
    return Plan(learned, name, k)
