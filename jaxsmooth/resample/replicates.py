"""A batch of refits, and the bands that they give."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace, pytree
from jaxsmooth.fit import problem
from jaxsmooth.fit.smooth import Smooth
from jaxsmooth.resample.bias import CoefficientBias, KnotBias
from jaxsmooth.status import InputError, has_failed

# Bands pass over the replicates in blocks of about this many predictions.
BLOCK_ELEMENTS = 1 << 21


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
        return self._smoother.evaluate(self._read(x_new), self._coef)

    def interval(self, x_new: Any, level: float = 0.95, simultaneous: bool = False) -> Interval:
        """A confidence band for the true curve: the original fit ± a multiple of `se`.

        se² is the variance over replicates plus the variance of smoothing bias. The multiple is
        the normal quantile. If `simultaneous`, it is the quantile over replicates of their largest
        standardised deviation, so that the band covers all rows at once.
        """
        level = inputs.level(level)
        columns = self._read(x_new)
        fit = self.original(x_new).reshape(-1)
        xp = namespace(fit)
        usable = ~has_failed(self.status)
        if not is_traced(usable) and usable.sum() < 2:
            raise InputError(f"An interval needs at least 2 usable replicates, not {usable.sum()}.")
        count = usable.sum().astype(fit.dtype)
        sums = sum(xp.stack([d.sum(0), (d * d).sum(0)]) for d in self._deviations(columns, fit))
        mean, square = xp.asarray(sums) / count
        variance = (square - mean**2).clip(0) * count / (count - 1)
        multiple = float(ndtri((1 + level) / 2))
        if simultaneous and len(fit):
            spread = xp.sqrt(xp.where(variance > 0, variance, np.inf))
            largest = xp.concatenate(
                [
                    (abs(d - mean[None]) / spread[None]).max(1)
                    for d in self._deviations(columns, fit)
                ]
            )
            multiple = xp.nanquantile(xp.where(usable, largest, np.nan), level).clip(multiple)
        se = xp.sqrt(variance + self._bias.variance(self._smoother, columns))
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

    def _read(self, x_new: Any) -> list[AnyArray]:
        return [column.reshape(-1) for column in problem.read_new(x_new, self._smoother.names)]

    def _deviations(self, columns: Sequence[AnyArray], fit: AnyArray) -> Iterator[AnyArray]:
        """Blocks of replicate curves less the original. A failed replicate's row is zero."""
        size = max(BLOCK_ELEMENTS // max(len(fit), 1), 1)
        for start in range(0, len(self), size):
            block = slice(start, start + size)
            curves = self._smoother.evaluate(columns, self._coef[block])
            yield namespace(curves).where(
                has_failed(self.status[block])[:, None], 0, curves - fit[None]
            )
