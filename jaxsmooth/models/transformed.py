"""A response such as log(y) or sqrt(y + 1), taken back to the scale of y."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.functions import boxcox, number
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.syntax import Node
from jaxsmooth.models.scored import Scored
from jaxsmooth.status import InputError

# The points of the rule for a Box–Cox mean. Those with less weight than this are left out.
NODES, NEGLIGIBLE = 60, 1e-9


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


def _box_cox(power: float) -> Transform:
    def mean(z: AnyArray, variance: AnyArray) -> AnyArray:
        """By Gauss–Hermite quadrature. Below the transform's range, y is zero."""
        nodes, weights = special.roots_hermitenorm(NODES)
        likely = weights > NEGLIGIBLE
        inner = power * (z + np.sqrt(variance) * nodes[likely, None])
        if power < 0 and (inner <= -1).any():
            raise InputError(
                f"At the Box–Cox power {power:.3g}, some of these values are infinite."
            )
        with np.errstate(divide="ignore"):
            return np.average(np.exp(np.log1p(inner.clip(-1)) / power), 0, weights[likely])

    if not power:
        return _logarithm(np.e)
    return Transform(lambda y: boxcox(y, power), lambda y: y ** (power - 1), mean)


IDENTITY = Transform(lambda y: y, np.ones_like, lambda z, v: z)
TRANSFORMS = {
    "log": _logarithm(np.e),
    "log1p": _logarithm(np.e),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "sqrt": Transform(np.sqrt, lambda y: 0.5 / np.sqrt(y), _mean_square),
}
NAMES = (*TRANSFORMS, "boxcox")


@dataclass(frozen=True)
class Original:
    """The model's response is `transform` of `y` + `shift`, or is `y` itself."""

    model: Scored
    y: AnyArray
    transform: Transform | None = None
    shift: float = 0.0

    @classmethod
    def of(cls, m: Scored) -> "Original":
        """Recognise the transformation. An unknown one counts as a response in its own right."""
        recipe, columns = m.sample.recipe, m.sample.columns
        match recipe.formula.response:
            case Node(kind="call", value=name, args=(inner, *rest)) if (
                name in NAMES and name not in recipe.functions and m.family.linear
            ):
                transform = None if rest else TRANSFORMS.get(name)
                if name == "boxcox":
                    scope = Scope(columns, len(m.rows), recipe.functions, recipe.memory)
                    transform = _box_cox(float(scope.value(rest[0])) if rest else m.theta["power"])
                parts = inner.summands()
                match [(sign, part) for sign, part in parts if part.kind != "number"]:
                    case [("+", Node(kind="name", value=column))] if (
                        transform and column in columns
                    ):
                        shift = sum(float(f"{s}{p.value}") for s, p in parts if p.kind == "number")
                        return cls(m, number(columns[column]), transform, shift + (name == "log1p"))
                if name == "boxcox" and transform:
                    return cls(m, number(scope.variable(inner)), transform)
        return cls(m, m.sample.y)

    @property
    def fractional(self) -> bool:
        """Whether some y is no count."""
        y = self.y[self.model.weights > 0]
        return bool(((y < 0) | (y % 1 != 0)).any())

    def back(self, z: AnyArray, variance: AnyArray) -> AnyArray:
        """The mean of y; or its median, if `variance` is 0."""
        return self.require().mean(z, variance) - self.shift

    def loglik(self, counts: bool | None) -> float:
        """See `Model.original_loglik`."""
        m, transform = self.model, self.transform or IDENTITY
        if not m.family.linear:
            return m.loglik
        used = m.weights > 0
        y = self.y[used]
        if counts and self.fractional:
            raise InputError("counts=True needs a response of whole numbers, none below zero.")
        with np.errstate(divide="ignore"):
            if self.fractional or not (counts or counts is None):
                return m.loglik + float(np.log(transform.slope(y + self.shift)).sum())
            low, high = (transform.forward((y + half + self.shift).clip(0)) for half in (-0.5, 0.5))
        mean, sd = m.fitted[used], np.sqrt(m.rss / m.n / m.weights[used])
        low, high = (np.where(y > 0, low, -np.inf) - mean) / sd, (high - mean) / sd
        # Use the lower tail, in which the distribution function keeps its digits.
        low, high = special.log_ndtr(np.where(low > 0, [-high, -low], [low, high]))
        return float(np.sum(high + np.log(-np.expm1(low - high))))

    def require(self) -> Transform:
        """The transformation, which there must be."""
        if self.transform is None:
            raise InputError(
                "This needs a Gaussian response such as log(y) or sqrt(y + 1), "
                f"by one of {', '.join(NAMES)}."
            )
        return self.transform
