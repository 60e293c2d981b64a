"""The map from a predictor, in whatever units it comes, to the unit interval."""

from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, pytree
from jaxsmooth.status import InputError

# Clearing these bits of a float64 leaves a number that float32 holds exactly.
LOW_BITS = (1 << 29) - 1
KINDS = {"M": "dates", "m": "durations"}


@pytree
class Axis:
    """u = (x − origin) / length, with dates and durations counted in seconds.

    The origin is kept as a sum of two parts, so that Unix times survive float32.
    """

    high: AnyArray
    low: AnyArray
    length: AnyArray
    kind: str = field(default="numbers", metadata=STATIC)

    @classmethod
    def spanning(cls, start: AnyArray, end: AnyArray) -> "Axis":
        """The axis that sends `start` to 0 and `end` to 1."""
        (high, low), (end_high, end_low) = split(start), split(end)
        return cls(high, low, (end_high - high) + (end_low - low), kind_of(start))

    def __call__(self, x: AnyArray) -> AnyArray:
        """Unit coordinates."""
        if not isinstance(x, jax.Array) and kind_of(x) != self.kind:
            raise InputError(
                f"The predictor was fitted as {self.kind}, but these values are {kind_of(x)}."
            )
        high, low = split(x)
        if isinstance(high, jax.Array):
            origin, rest, length = (
                jnp.asarray(a, high.dtype) for a in (self.high, self.low, self.length)
            )
            return ((high - origin) + (low - rest)) / length
        return ((high - self.high) + (low - self.low)) / self.length

    def invert(self, unit: AnyArray) -> AnyArray:
        """Back to the predictor's units."""
        return self.high + (self.low + self.length * unit)


def kind_of(x: AnyArray) -> str:
    """Whether `x` holds numbers, dates or durations."""
    return KINDS.get(x.dtype.kind, "numbers")


def split(x: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Two floats whose sum is `x`, to more digits than one holds. The first fits float32."""
    if isinstance(x, jax.Array) and x.dtype.kind in "iu" and x.dtype.itemsize >= 4:
        return inputs.floating(x - x % 2048), inputs.floating(x % 2048)
    if isinstance(x, jax.Array):
        x = inputs.floating(x)
        return x, jnp.zeros((), x.dtype)
    x, rest = np.asarray(x), np.float64(0)
    if x.dtype.kind in KINDS:
        whole = x.astype(f"{x.dtype.kind}8[s]")
        if np.datetime_data(x.dtype)[0] not in "YM":
            rest = (x - whole) / np.timedelta64(1, "s")
        x = whole.astype(np.int64)
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        last = x % 2048
        x, rest = x - last, rest + last
    x = np.asarray(x, np.float64)
    high = (x.view(np.int64) & ~LOW_BITS).view(np.float64)
    return high, (x - high) + rest
