"""How well a model fits: its criterion, the variation it explains, and its likelihood."""

from functools import cached_property

import numpy as np

from jaxsmooth import families
from jaxsmooth.models import responses
from jaxsmooth.models.criteria import Criteria
from jaxsmooth.models.fitted import Fitted


class Scored(Fitted, Criteria):
    """A fitted model with the figures by which models are compared."""

    @property
    def score(self) -> float:
        """The criterion at `lam`, on mgcv's scale."""
        if self.method == "LOOCV":
            return float(np.nansum(self.weights * self.loo_residuals**2) / self.n)
        if self.method == "UBRE":
            return float((self.deviance + 2 * self.options.gamma * self.edf) / self.n - 1)
        if self.method == "GCV":
            left = self.n - self.options.gamma * self.edf
            return float(self.n * self.deviance / left**2) if left > 0 else np.nan
        return float(self.estimate.score)

    @property
    def loocv(self) -> float:
        """The weighted mean of the squared `loo_residuals`."""
        return float(np.average(self.loo_residuals**2, weights=self.weights))

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of the offset and any intercept. `gam` and `nls` always have one."""
        if self.rowwise:
            return float(self.rowwise.null_deviance)
        if self.call.kind in ("gam", "nls") and not self.sample.recipe.formula.intercept:
            y, w = self.sample.y - self.sample.offset * (self.call.kind == "gam"), self.weights
            return max(float(w @ (y - np.average(y, weights=w)) ** 2), self.estimate.floor)
        effects = self.estimate.factor[int(self.sample.recipe.formula.intercept) :, -1]
        return max(float(effects @ effects), self.rss)

    @property
    def r2(self) -> float:
        """The share of `null_deviance` that is explained."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else np.nan

    deviance_explained = r2

    @property
    def adj_r2(self) -> float:
        """Adjusted R². For a GAM it is mgcv's, which compares variances about the mean."""
        if self.df_resid <= 0:
            return np.nan
        if self.call.kind in ("lm", "glm") and not self.rowwise:
            rows = self.n - self.sample.recipe.formula.intercept
            return 1 - self.scale / self.null_deviance * rows
        y, w = self.sample.y, self.weights
        rows = np.sqrt(w) * [self.residuals, y - np.average(y, weights=w)]
        left, total = (self.n * rows[:, w > 0].var(1)).clip(
            1e-200 if self.rowwise else self.estimate.floor
        )
        return float(1 - left / total * (self.n - 1) / self.df_resid)

    @property
    def loglik(self) -> float:
        """The log-likelihood of the response as the formula has it. NaN for a quasi family."""
        if self.rowwise is None:
            spread = 1 + np.log(2 * np.pi * self.rss / self.n)
            return float(self.sample.log_weights - self.n * spread) / 2
        if isinstance(self.family, families.Quasi):
            return np.nan
        return float(self.rowwise.loglik) + responses.repeats(
            self.sample.y, self.weights, self.sample.trials
        )

    @cached_property
    def n_params(self) -> float:
        """What AIC counts: `corrected_edf`, and any scale, `theta` or place of a jump."""
        return (
            self.corrected_edf
            + self.family.scaled
            + len(self.family.free)
            + (self.sample.power is not None)
            + sum(b.form.count * b.form.jump for b in self.sample.recipe.broken.values())
        )

    @cached_property
    def corrected_edf(self) -> float:
        """edf, with what the uncertainty in λ adds under REML or ML."""
        if not self.options.likelihood or not self.estimate.layout.chosen.any():
            return self.edf
        most = sum(self.ref_df.values()) + self.sample.recipe.formula.intercept
        return min(float(np.sum((self.estimate.factor[:, :-1] @ self.root(True)) ** 2)), most)

    @property
    def extract_aic(self) -> tuple[float, float]:
        """R's `extractAIC`: edf, and for a linear model n·log(rss / n) + 2·edf."""
        if self.rowwise or self.call.kind == "glm":
            return self.edf, self.aic
        return self.edf, self.n * float(np.log(self.rss / self.n)) + 2 * self.edf
