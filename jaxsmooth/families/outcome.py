"""A response with its family, as functions of the linear predictor η, row by row."""

from collections.abc import Callable
from dataclasses import field

import jax
import jax.numpy as jnp

from jaxsmooth.arrays import STATIC, pytree
from jaxsmooth.families.family import Family, Theta
from jaxsmooth.families.links import Mean

Curve = Callable[[jax.Array], jax.Array]

MAX_STEPS = 60
# Fletcher's correction may raise the Pearson scale this many times.
LARGEST_CORRECTION = 10


@pytree
class Outcome:
    """Rows of zero weight hold a copy of another row's y, and are read at the link's `typical`.

    In a resample, each row stands for some number of `copies`, which its weight includes.
    """

    y: jax.Array
    weights: jax.Array
    typical: jax.Array
    family: Family = field(metadata=STATIC)
    copies: jax.Array | None = None

    @classmethod
    def of(
        cls, family: Family, y: jax.Array, weights: jax.Array, copies: jax.Array | None = None
    ) -> "Outcome":
        """Make the idle rows harmless."""
        if copies is None:  # Resamples keep y as it is, and so share all that depends on y alone.
            y = jnp.where(weights > 0, y, y[jnp.argmax(weights)])
        link, start = family.functions.forward, family.start(y, weights)
        tame = start if family.robust else y
        means = [weights @ values / weights.sum() for values in (tame, start, jnp.abs(tame) + 0.5)]
        options = link(jax.lax.stop_gradient(jnp.stack(means)))
        valid = jnp.isfinite(options) & family.admits(jnp.stack(means))
        return cls(y, weights, options[jnp.argmax(valid)], family, copies)

    @property
    def n(self) -> jax.Array:
        """The number of rows with positive weight."""
        return self._total(jnp.ones_like(self.y))

    @property
    def start(self) -> jax.Array:
        """A first guess at η."""
        eta = self.family.functions.forward(self.family.start(self.y, self.weights))
        return jnp.where(jnp.isfinite(eta), eta, self.typical)

    def mean(self, eta: jax.Array) -> Mean:
        """μ."""
        return self.family.functions.mean(self._safe(eta))

    def deviance(self, eta: jax.Array, theta: Theta) -> jax.Array:
        """The weighted deviance, which is NaN where η is out of range."""
        return self.weights * self.family.deviance(self.y, self.mean(eta), theta)

    def expand(self, eta: jax.Array, theta: Theta) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The deviance, the score in η and the observed information, at unit scale."""
        deviance, slope, bend = expand(lambda eta: self.deviance(eta, theta), eta)
        return deviance, -slope / 2, bend / 2

    def information(self, eta: jax.Array, theta: Theta) -> jax.Array:
        """Fisher's weights. A family that does not give them gets the size of the observed ones."""
        log = self.family.log_information(self.mean(eta), theta)
        if log is None:
            return jnp.abs(self.expand(eta, theta)[2])
        return self.weights * jnp.exp(log + 2 * self.family.functions.log_slope(self._safe(eta)))

    def saturated(self, scale: jax.Array, theta: Theta) -> jax.Array:
        """The log-likelihood at zero deviance."""
        own = self.weights if self.copies is None else self.weights / self.copies
        own = jnp.where(self.weights > 0, own, 1)
        return self._total(self.family.saturated(self.y, own, scale, theta))

    def pearson(self, eta: jax.Array, theta: Theta) -> jax.Array:
        """Pearson residuals, or NaN if the family has no variance function."""
        mean = self.mean(eta)
        variance = self.family.log_variance(mean, theta)
        if variance is None:
            return jnp.full_like(eta, jnp.nan)
        error = self.y - mean.value
        return jnp.sqrt(self.weights) * error * jnp.exp(jnp.where(error == 0, 0, -variance / 2))

    def scale(self, eta: jax.Array, theta: Theta, edf: jax.Array, corrected: bool) -> jax.Array:
        """The Pearson estimate of the scale, `corrected` for skewness as by Fletcher (2012)."""
        if not self.family.scaled:
            return jnp.ones_like(edf)
        eps = jnp.finfo(eta.dtype).eps
        rounding = self.information(eta, theta) @ (eps * self._safe(eta)) ** 2
        scale = (jnp.sum(self.pearson(eta, theta) ** 2) + rounding) / (self.n - edf)
        scale = jnp.where(scale == 0, eps**2, scale)
        if not corrected:
            return scale
        mu = self.mean(eta).value
        _, skew = jax.jvp(
            lambda mu: self.family.log_variance(Mean.of(mu), theta), (mu,), (self.y - mu,)
        )
        shift = self._total(jnp.where(jnp.isfinite(skew), skew, 0)) / self.n
        return scale / jnp.maximum(1 + shift, 1 / LARGEST_CORRECTION)

    def least_deviance(self, theta: Theta) -> jax.Array:
        """What `deviance` comes to when each row has a mean of its own."""
        if self.family.peaks_at_y:
            return jnp.zeros_like(self.y)
        return lowest(lambda eta: self.deviance(eta, theta), self.start)

    def null_deviance(self, offset: jax.Array, theta: Theta) -> jax.Array:
        """The sum of `deviance` under an intercept alone."""
        start = self.typical - self.weights @ offset / self.weights.sum()
        return lowest(lambda level: self.deviance(level + offset, theta).sum(), start)

    def _total(self, values: jax.Array) -> jax.Array:
        values = values if self.copies is None else self.copies * values
        return jnp.where(self.weights > 0, values, 0).sum()

    def _safe(self, eta: jax.Array) -> jax.Array:
        return jnp.where(self.weights > 0, eta, self.typical)


def slope_of(curve: Curve, x: jax.Array) -> jax.Array:
    """The derivative of a function that treats each element separately."""
    return jax.jvp(curve, (x,), (jnp.ones_like(x),))[1]


def expand(curve: Curve, x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The value and two derivatives of such a function."""
    ones = jnp.ones_like(x)
    (value, slope), (_, bend) = jax.jvp(lambda x: jax.jvp(curve, (x,), (ones,)), (x,), (ones,))
    return value, slope, bend


def lowest(curve: Curve, start: jax.Array) -> jax.Array:
    """The minimum of each element of such a function, by damped Newton steps."""
    State = tuple[jax.Array, jax.Array, jax.Array, jax.Array, int | jax.Array]
    tolerance = float(jnp.finfo(start.dtype).eps) ** 0.75

    def advance(state: State) -> State:
        x, best, step, gain, passes = state
        value, slope, bend = expand(curve, x + step)
        better, newton = value < best, jnp.nan_to_num(-slope / jnp.abs(bend), posinf=1, neginf=-1)
        x, best = jnp.where(better, x + step, x), jnp.where(better, value, best)
        gain = jnp.where(better, -slope * newton, gain / 4)
        return x, best, jnp.where(better, newton, step / 4), gain, passes + 1

    def going(state: State) -> jax.Array:
        return (state[3] >= tolerance * (1 + jnp.abs(state[1]))).any() & (state[4] < MAX_STEPS)

    endless = jnp.full_like(start, jnp.inf)
    state: State = start, endless, 0 * start, endless, 0
    return jax.lax.while_loop(going, advance, state)[1]
