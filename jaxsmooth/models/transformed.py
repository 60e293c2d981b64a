"""A response such as log(y) or sqrt(y + 1), taken back to the scale of y."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.functions import number
from jaxsmooth.formula.syntax import Node
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.status import InputError


class Transform(NamedTuple):
    """z = forward(y), its slope, and the mean of y when z is normal with a mean and a variance."""

    forward: Callable[[AnyArray], AnyArray]
    slope: Callable[[AnyArray], AnyArray]
    mean: Callable[[AnyArray, AnyArray], AnyArray]


def _logarithm(base: float) -> Transform:
    c = np.log(base)
    return Transform(
        lambda y: np.log(y) / c, lambda y: 1 / (c * y), lambda z, v: np.exp(c * z + c * c * v / 2)
    )


def _mean_square(z: AnyArray, variance: AnyArray) -> AnyArray:
    """E[max(Z, 0)²]: a negative root stands for zero."""
    sd = np.sqrt(variance)
    ratio = z / np.maximum(sd, 1e-100)
    return (z**2 + variance) * special.ndtr(ratio) + z * sd * np.exp(-(ratio**2) / 2) / np.sqrt(
        2 * np.pi
    )


TRANSFORMS = {
    "log": _logarithm(np.e),
    "log1p": _logarithm(np.e),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "sqrt": Transform(np.sqrt, lambda y: 0.5 / np.sqrt(y), _mean_square),
}


@dataclass(frozen=True)
class Original:
    """The model's response is `transform` of `y` + `shift`, or is `y` itself."""

    model: Fitted
    y: AnyArray
    transform: Transform | None = None
    shift: float = 0.0

    @classmethod
    def of(cls, m: Fitted) -> "Original":
        """Recognise the transformation. An unknown one counts as a response in its own right."""
        match m.sample.recipe.formula.response:
            case Node(kind="call", value=name, args=(inner,)) if (
                name in TRANSFORMS and name not in m.sample.recipe.functions
            ):
                parts = inner.summands()
                variables = [(sign, part) for sign, part in parts if part.kind != "number"]
                match variables:
                    case [("+", Node(kind="name", value=column))] if column in m.sample.columns:
                        shift = sum(float(f"{s}{p.value}") for s, p in parts if p.kind == "number")
                        y = number(m.sample.columns[column])
                        return cls(m, y, TRANSFORMS[name], shift + (name == "log1p"))
        return cls(m, m.sample.y)

    def back(self, z: AnyArray, variance: AnyArray) -> AnyArray:
        """The mean of y; or its median, if `variance` is 0."""
        return self._require().mean(z, variance) - self.shift

    def loglik(self, counts: bool | None) -> float:
        """See `Model.original_loglik`."""
        m, transform = self.model, self._require()
        used = m.weights > 0
        y = self.y[used]
        whole = bool(((y >= 0) & (y % 1 == 0)).all())
        if counts and not whole:
            raise InputError("counts=True needs a response of whole numbers, none below zero.")
        with np.errstate(divide="ignore"):
            if not (whole if counts is None else counts):
                return m.loglik + float(np.log(transform.slope(y + self.shift)).sum())
            low, high = (transform.forward((y + half + self.shift).clip(0)) for half in (-0.5, 0.5))
        mean, sd = m.fitted[used], np.sqrt(m.rss / m.n / m.weights[used])
        low, high = (np.where(y > 0, low, -np.inf) - mean) / sd, (high - mean) / sd
        # Use the lower tail, in which the distribution function keeps its digits.
        low, high = special.log_ndtr(np.where(low > 0, [-high, -low], [low, high]))
        return float(np.sum(high + np.log(-np.expm1(low - high))))

    def _require(self) -> Transform:
        if self.transform is None:
            raise InputError(
                "This needs a response such as log(y) or sqrt(y + 1), "
                f"by one of {', '.join(TRANSFORMS)}."
            )
        return self.transform
