"""A batch of refits, and the bands that they give."""

from dataclasses import field
from typing import Any

import jax
import numpy as np
from scipy.special import ndtri

from jaxsmooth import inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, namespace, pytree
from jaxsmooth.fit import problem
from jaxsmooth.fit.smooth import Smooth
from jaxsmooth.resample.bias import CoefficientBias, KnotBias
from jaxsmooth.status import InputError, has_failed

# Bands pass over the new rows in blocks of about this many predictions.
BLOCK_ELEMENTS = 1 << 21
# In robust standard deviations: how far from the centre a replicate's curve may count.
WILDEST = 5


@pytree
class Interval:
    """A band around a fit. If it comes from replicates, `n_failed` were left out of it."""

    fit: AnyArray
    se: AnyArray
    lower: AnyArray
    upper: AnyArray
    n_failed: AnyArray = 0


@pytree
class Replicates:
    """Refits of one model. `coef`, `lam`, `edf` and `status` have the replicate axis first.

    A batch of them from `jax.vmap` puts its own axes before that.

    Attributes
    ----------
    original : Smooth
        The fit to the data as given.
    """

    original: Smooth
    lam: AnyArray
    edf: AnyArray
    status: AnyArray
    _coef: AnyArray
    _smoother: problem.Smoother
    _bias: CoefficientBias | KnotBias
    _local_noise: bool = field(metadata=STATIC)

    @property
    def coef(self) -> AnyArray:
        """Each replicate's coefficients."""
        return (
            self._coef[..., : self.original.coef.shape[-1], 0]
            if self._smoother.classical
            else self._coef
        )

    @property
    def n_failed(self) -> AnyArray:
        """How many replicates cannot be used."""
        return has_failed(self.status).sum(-1)

    def predict(self, x_new: Any) -> AnyArray:
        """Each replicate's curve, of shape (replicates, rows)."""
        if self.status.ndim > 1:
            return jax.vmap(lambda one: one.predict(x_new))(self)
        return self._smoother.evaluate(self._read(x_new), self._coef)

    def interval(self, x_new: Any, level: float = 0.95, simultaneous: bool = False) -> Interval:
        """A confidence band for the true curve: the original fit ± a multiple of `se`.

        se² is the variance over replicates plus the variance of smoothing bias. The multiple is
        the normal quantile. If `simultaneous`, it is the quantile over replicates of their largest
        standardised deviation, widened for the error in `se`, so as to cover all rows at once.
        """
        if self.status.ndim > 1:
            return jax.vmap(lambda one: one.interval(x_new, level, simultaneous))(self)
        level = inputs.level(level)
        columns = self._read(x_new)
        fit = self.original(x_new).reshape(-1)
        xp = namespace(fit)
        usable = ~has_failed(self.status)
        if not is_traced(usable) and usable.sum() < 2:
            raise InputError(f"An interval needs at least 2 usable replicates, not {usable.sum()}.")
        variances, largest = [], xp.zeros(len(self), fit.dtype)
        size = max(BLOCK_ELEMENTS // len(self), 1)
        for start in range(0, max(len(fit), 1), size):
            block = [column[start : start + size] for column in columns]
            squares = _deviations(self._smoother.evaluate(block, self._coef), usable) ** 2
            variances.append(squares.sum(0) / (usable.sum() - 1).astype(fit.dtype))
            scores = squares / xp.where(variances[-1] > 0, variances[-1], 1)[None]
            largest = xp.maximum(largest, scores.max(1, initial=0))
        multiple = float(ndtri((1 + level) / 2))
        if inputs.flag("simultaneous", simultaneous):
            multiple = xp.nanquantile(xp.where(usable, largest, np.nan), level) ** 0.5
            multiple = self._allow_for_noise(multiple.clip(float(ndtri((1 + level) / 2))))
        se = xp.sqrt(xp.concatenate(variances) + self._bias.variance(self._smoother, columns))
        return Interval(fit, se, fit - multiple * se, fit + multiple * se, self.n_failed)

    def __len__(self) -> int:
        return len(self.status)

    def __repr__(self) -> str:
        if (
            is_traced(self.edf)
            or getattr(self.edf, "ndim", None) != 1
            or self.n_failed == len(self)
        ):
            return f"Replicates(status={self.status!r})"
        low, middle, high = np.nanquantile(np.asarray(self.edf), [0.025, 0.5, 0.975])
        return (
            f"Replicates({len(self)} fits, {self.n_failed} failed, "
            f"median edf {middle:.3g}, 95% in [{low:.3g}, {high:.3g}])"
        )

    def _allow_for_noise(self, z: AnyArray) -> AnyArray:
        """From a normal quantile to Student's, to first order, for the error in `se` itself.

        Where the noise is estimated locally, each point has about n/edf rows to do it with.
        """
        edf = self.original.edf
        df = (self.original.n - edf) / (edf if self._local_noise else 1)
        return z + (z**3 + z) / (4 * df.clip(1))

    def _read(self, x_new: Any) -> list[AnyArray]:
        return [column.reshape(-1) for column in problem.read_new(x_new, self._smoother.names)]


def _deviations(curves: AnyArray, usable: AnyArray) -> AnyArray:
    """Each replicate's distance from the mean, or 0 if it failed, after pulling in wild ones.

    A resample that lacks an outlying x must extrapolate to it, and could swamp all the others.
    """
    xp, count = namespace(curves, usable), usable.sum()
    ordered = xp.sort(xp.where(usable[:, None], curves, np.inf), axis=0)
    # A sixth of a normal distribution lies about one standard deviation below its mean.
    low, high = ordered[count // 6], ordered[count - 1 - count // 6]
    reach = WILDEST * (high - low) / 2
    curves = xp.where(usable[:, None], curves - ((low + high) / 2)[None], 0)
    curves = curves.clip(-reach[None], reach[None])
    return xp.where(usable[:, None], curves - curves.sum(0)[None] / count.astype(curves.dtype), 0)
