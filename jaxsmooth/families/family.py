"""What a family is: a log-likelihood, from which autodiff gets the rest."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace
from jaxsmooth.families.links import LINKS, UNIT_LINKS, Link, Mean
from jaxsmooth.status import InputError

# A family's extra parameters, by name.
Theta = dict[str, Any]


class Parameter(NamedTuple):
    """An extra parameter between two limits, which is searched for on the whole real line."""

    name: str
    least: float = 0.0
    most: float = math.inf

    def from_line(self, t: AnyArray) -> AnyArray:
        """Its value at a point of the line."""
        xp = namespace(t)
        if self.most == math.inf:
            return self.least + xp.exp(t)
        return self.least + (self.most - self.least) / (1 + xp.exp(-t))

    def slope(self, t: AnyArray) -> AnyArray:
        """The derivative of `from_line`."""
        rise = self.from_line(t) - self.least
        return rise * (1 - rise / (self.most - self.least))

    def to_line(self, value: AnyArray) -> AnyArray:
        """The inverse of `from_line`."""
        room = 1 if self.most == math.inf else self.most - value
        return namespace(value).log((value - self.least) / room)


@dataclass(frozen=True)
class Family:
    """A row with prior weight w has the log-likelihood `saturated` − w·`deviance` / (2·scale).

    A subclass has a field for each of its `parameters`, which is None to have it estimated.
    """

    link: str = "identity"

    name: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    #: Whether the scale is estimated. Otherwise it is 1.
    scaled: ClassVar[bool] = False
    #: The link under which observed and expected information agree.
    canonical: ClassVar[str | None] = None
    #: What `admits` asks of the response.
    expects: ClassVar[str] = "finite"
    discrete: ClassVar[bool] = False
    #: Whether the mean lies between 0 and 1.
    proportion: ClassVar[bool] = False
    #: Whether `deviance` is least, and zero, at μ = y.
    peaks_at_y: ClassVar[bool] = True
    #: Whether covariances need the observed information, that of the parameters included.
    observed: ClassVar[bool] = False
    #: Whether y may hold outliers so wild that its mean is no guide.
    robust: ClassVar[bool] = False
    #: Whether `sample` can give a row the variance that its prior weight stands for.
    draws_weighted: ClassVar[bool] = True

    def __post_init__(self) -> None:
        unit = () if self.proportion else UNIT_LINKS
        inputs.choice("link", self.link, [name for name in LINKS if name not in unit])
        for name, least, most in self.parameters:
            value = getattr(self, name, None)
            if value is None:
                continue
            array = inputs.array(name, value)
            if is_traced(array) or array.shape or not (array > 0 and least <= array <= most):
                limits = f"from {least} to {most}" if least else "above 0"
                raise InputError(f"{name} must be one fixed number {limits}, not {value!r}.")
            object.__setattr__(self, name, float(array))

    @property
    def functions(self) -> Link:
        """The link's functions."""
        return LINKS[self.link]

    @property
    def free(self) -> tuple[Parameter, ...]:
        """The parameters to estimate."""
        return tuple(p for p in self.parameters if getattr(self, p.name, None) is None)

    @property
    def linear(self) -> bool:
        """Whether fitting is least squares."""
        return False

    def values(self, line: AnyArray) -> Theta:
        """All parameters, given the `free` ones on the line."""
        xp = namespace(line)
        values = {p.name: p.from_line(line[i]) for i, p in enumerate(self.free)}
        return {
            name: values[name] if name in values else xp.asarray(getattr(self, name), line.dtype)
            for name, *_ in self.parameters
        }

    def mean(self, eta: AnyArray) -> AnyArray:
        """μ at any η. Past the end of the link's range, it stays at the edge of its own."""
        if self.linear:
            return eta
        xp, positive = namespace(eta), not self.admits(np.float64(-1))
        if self.link in ("sqrt", "1/mu^2") or (positive and self.link in ("identity", "inverse")):
            eta = xp.maximum(eta, 0)
        with np.errstate(all="ignore"):
            mu = self.functions.mean(eta).value
        return xp.minimum(mu, 1) if self.proportion and self.link not in UNIT_LINKS else mu

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        """Each row's deviance at unit weight."""
        raise NotImplementedError

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        """Each row's log-likelihood where its deviance is zero. By default, a quasi-likelihood."""
        return jnp.log(w / scale) / 2

    def log_variance(self, mu: Mean, theta: Theta) -> jax.Array | None:
        """The logarithm of y's variance at unit scale and weight, if it is known."""
        return None

    def log_information(self, mu: Mean, theta: Theta) -> jax.Array | None:
        """The logarithm of the expected information about μ, if it is known."""
        variance = self.log_variance(mu, theta)
        return None if variance is None else -variance

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        """A first guess at each row's mean."""
        return y

    def guess(self, y: jax.Array, mu: Mean, share: jax.Array) -> Theta:
        """A first guess at the parameters. Each row's `share` of the weight sums to 1."""
        return {}

    def admits(self, y: AnyArray) -> AnyArray:
        """Which values the response may take."""
        return namespace(y).isfinite(y)

    def cdf(self, y: AnyArray, mu: AnyArray, w: AnyArray, scale: float, theta: Theta) -> AnyArray:
        """P(Y < y) and P(Y ≤ y), in NumPy."""
        raise InputError(f"The {self.name} family has no distribution function.")

    def sample(
        self, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
    ) -> jax.Array:
        """Draw a response for each row."""
        raise InputError(f"The {self.name} family has no distribution to draw from.")


@dataclass(frozen=True)
class ByDensity(Family):
    """A family given by `log_density`, whose deviance is measured from the mean at `start`."""

    peaks_at_y = False

    def log_density(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        """Each row's log-likelihood at unit weight."""
        raise NotImplementedError

    def deviance(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        """Twice the loss in log-likelihood."""
        return 2 * (self._reference(y, theta) - self.log_density(y, mu, theta))

    def saturated(self, y: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta) -> jax.Array:
        """A weight multiplies the log-likelihood."""
        return w * self._reference(y, theta)

    def _reference(self, y: jax.Array, theta: Theta) -> jax.Array:
        return self.log_density(y, Mean.of(self.start(y, jnp.ones_like(y))), theta)
