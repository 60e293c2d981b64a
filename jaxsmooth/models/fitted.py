"""A fitted model's own figures, from which all of its inference follows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from jaxsmooth import inputs, status
from jaxsmooth.arrays import AnyArray
from jaxsmooth.fit import reduced
from jaxsmooth.models import checks, smoothing
from jaxsmooth.models.estimate import NO_ROOM, Estimate, Layout, estimate
from jaxsmooth.models.sample import Call, Sample


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The call, its rows and its estimate. Arrays by coefficient or by row are in R's order."""

    call: Call
    sample: Sample
    estimate: Estimate

    @classmethod
    def of(cls, call: Call) -> Self:
        """Fit."""
        method = "GCV" if call.method == "GCV.Cp" else call.method
        inputs.model(method, call.family, reduced.METHODS)
        sample = Sample.of(call)
        recipe, layout = sample.recipe, Layout.of(sample.recipe)
        for term in recipe.terms:
            if term.smooth and call.kind == "lm":
                raise term.variables[0].place.error("s() needs gam. In lm, use ns() or bs().")
        lam = inputs.lam(None if call.lam is None else np.asarray(call.lam), len(layout.diagonals))
        fit = estimate(sample, layout, method, lam)
        checks.warn_of_collinearity(recipe, fit)
        if fit.status != status.Status.ALIASED:
            status.report(fit.status, "data")
        return cls(call, sample, fit)

    # Coefficients

    @property
    def coef_names(self) -> list[str]:
        """The names of the design's columns."""
        return list(self.sample.recipe.names)

    @property
    def aliased(self) -> list[str]:
        """The columns, or straight-line parts of smooths, that repeat earlier columns."""
        return checks.aliased(self.sample.recipe, self.estimate)

    @cached_property
    def coef(self) -> AnyArray:
        """The coefficients. That of an aliased column is NaN, and counts as 0 in predictions."""
        return self.estimate.coef + self._unless_aliased

    @cached_property
    def se(self) -> AnyArray:
        """Standard errors."""
        return self.sigma * np.linalg.norm(self.estimate.root, axis=1) + self._unless_aliased

    @property
    def t(self) -> AnyArray:
        """t statistics."""
        return self.coef / self.se

    @property
    def p(self) -> AnyArray:
        """Two-sided p-values."""
        return 2 * special.stdtr(self.df_resid, -np.abs(self.t))

    @property
    def covariance(self) -> AnyArray:
        """The coefficients' covariance. With smooths it is the Bayesian one, mgcv's `Vp`."""
        root = self.estimate.root + self._unless_aliased[:, None]
        return self.scale * root @ root.T

    @property
    def correlation(self) -> AnyArray:
        """The coefficients' correlations."""
        return self.covariance / np.outer(self.se, self.se)

    @property
    def _unless_aliased(self) -> AnyArray:
        return np.where(self.estimate.root.any(1), 0, np.nan)

    # Rows

    @property
    def rows(self) -> AnyArray:
        """The positions in the table of the rows in use."""
        return self.sample.rows

    @cached_property
    def weights(self) -> AnyArray:
        """Each row's weight."""
        return np.ones(len(self.rows)) if self.sample.weights is None else self.sample.weights

    @cached_property
    def n(self) -> int:
        """The number of rows with positive weight."""
        return int(np.count_nonzero(self.weights))

    @property
    def fitted(self) -> AnyArray:
        """Fitted values, the offset included."""
        return self.sample.X @ self.estimate.coef + self.sample.offset

    @property
    def residuals(self) -> AnyArray:
        """The response less the fitted values."""
        return self.sample.y - self.fitted

    @property
    def leverage(self) -> AnyArray:
        """The diagonal of the hat matrix."""
        h = self.weights * np.sum((self.sample.X @ self.estimate.root) ** 2, axis=1)
        return np.where(h < 1 - NO_ROOM, h, 1)

    @property
    def loo_residuals(self) -> AnyArray:
        """Each row's error when the others predict it, at the same knots and λ. NaN if none can."""
        room = 1 - self.leverage
        return self.residuals / np.where(room > 0, room, np.nan)

    # Smoothness

    @property
    def lam(self) -> AnyArray:
        """One λ per penalised smooth: mgcv's `sp`."""
        return self.estimate.lam

    @cached_property
    def edf(self) -> float:
        """Effective degrees of freedom, the intercept included. For a linear model, its rank."""
        return float(self.estimate.freedom(self.estimate.shrinkage.diagonal()).sum())

    @property
    def term_edf(self) -> dict[str, float]:
        """Effective degrees of freedom by term."""
        return self._by_term(self.estimate.shrinkage)

    @property
    def ref_df(self) -> dict[str, float]:
        """The degrees of freedom for tests by term: tr(2F − F²), where edf is tr F."""
        return self._by_term(self.estimate.shrinkage @ self.estimate.shrinkage)

    @property
    def knots(self) -> dict[str, AnyArray]:
        """The knots of each basis, by its variable. A variable's second basis goes by its call."""
        return self._by_variable("knots")

    @property
    def boundary_knots(self) -> dict[str, AnyArray]:
        """The outer knots of each basis, keyed as `knots` is."""
        return self._by_variable("boundary_knots")

    def _by_term(self, loss: AnyArray) -> dict[str, float]:
        each, owner = self.estimate.freedom(loss.diagonal()), self.estimate.layout.owner
        terms = self.sample.recipe.terms
        return {term.label: float(each[owner == i].sum()) for i, term in enumerate(terms)}

    def _by_variable(self, name: str) -> dict[str, Any]:
        recipe, found = self.sample.recipe, {}
        for node in recipe.formula.predictors:
            state = recipe.memory.get(node.text)
            if hasattr(basis := getattr(state, "basis", state), name):
                x = node.args[0].key
                found[node.text if x in found else x] = getattr(basis, name)
        return found

    # Goodness of fit

    @property
    def status(self) -> status.Status:
        """The outcome of the fit."""
        return self.estimate.status

    @property
    def method(self) -> str:
        """The criterion behind `score`."""
        return self.call.method.removesuffix(".Cp")

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares, which is the deviance."""
        return float(self.estimate.rss)

    @property
    def df_resid(self) -> float:
        """n − edf."""
        return self.n - self.edf

    @property
    def scale(self) -> float:
        """The variance of a row of unit weight. NaN when no degree of freedom is left."""
        return self.rss / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def sigma(self) -> float:
        """The square root of `scale`."""
        return self.scale**0.5

    @property
    def score(self) -> float:
        """The criterion at `lam`, on mgcv's scale."""
        if self.method == "REML":
            return self.estimate.reml - self._log_weights / 2
        if self.method == "LOOCV":
            return float(np.nansum(self.weights * self.loo_residuals**2) / self.n)
        return self.n * self.scale / np.float64(self.df_resid)

    @property
    def loocv(self) -> float:
        """The weighted mean of the squared `loo_residuals`."""
        return float(np.average(self.loo_residuals**2, weights=self.weights))

    @cached_property
    def null_rss(self) -> float:
        """The `rss` of the offset and an intercept alone. An `lm` without one has none here."""
        if self.call.kind == "gam" and not self.sample.recipe.formula.intercept:
            y, w = self.sample.y - self.sample.offset, self.weights
            return max(float(w @ (y - np.average(y, weights=w)) ** 2), self.estimate.floor)
        effects = self.estimate.factor[int(self.sample.recipe.formula.intercept) :, -1]
        return max(float(effects @ effects), self.rss)

    @property
    def r2(self) -> float:
        """The share of `null_rss` explained. For a GAM, this is the deviance explained."""
        return 1 - self.rss / self.null_rss

    deviance_explained = r2

    @property
    def adj_r2(self) -> float:
        """Adjusted R². For a GAM it is mgcv's, which compares variances about the mean."""
        if self.call.kind == "lm":
            return 1 - self.scale / self.null_rss * (self.n - self.sample.recipe.formula.intercept)
        y, w = self.sample.y, self.weights
        rows = np.sqrt(w) * [self.residuals, y - np.average(y, weights=w)]
        left, total = (self.n * rows[:, w > 0].var(1)).clip(self.estimate.floor)
        return float(1 - left / total * (self.n - 1) * self.scale / self.rss)

    @property
    def loglik(self) -> float:
        """The log-likelihood of the response as the formula has it, at the variance rss / n."""
        return float(self._log_weights - self.n * (1 + np.log(2 * np.pi * self.rss / self.n))) / 2

    @cached_property
    def n_params(self) -> float:
        """What AIC counts: edf and the scale. Under REML, also the uncertainty in λ."""
        if self.method != "REML" or self.call.lam is not None or not len(self.lam):
            return self.edf + 1
        most = sum(self.ref_df.values()) + self.sample.recipe.formula.intercept
        return min(self.edf + smoothing.extra_edf(self.estimate, self.n, self.scale), most) + 1

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return float(np.log(self.n)) * self.n_params - 2 * self.loglik

    @property
    def extract_aic(self) -> tuple[float, float]:
        """R's `extractAIC` for a linear model: edf, and n·log(rss / n) + 2·edf."""
        return self.edf, self.n * float(np.log(self.rss / self.n)) + 2 * self.edf

    @property
    def _log_weights(self) -> float:
        return float(np.log(self.weights[self.weights > 0]).sum())
