"""A fitted model's own figures, from which all of its inference follows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from jaxsmooth import families, status
from jaxsmooth.arrays import AnyArray
from jaxsmooth.families import Family
from jaxsmooth.fit.options import Options
from jaxsmooth.models import box_cox, checks, iterated, least_squares, responses, uncertainty
from jaxsmooth.models.estimate import NO_ROOM, Estimate
from jaxsmooth.models.layout import Layout
from jaxsmooth.models.sample import Call, Sample


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The call, its rows and its estimate. Arrays by coefficient or by row are in R's order.

    `rowwise` is None for least squares, whose figures all follow from the estimate.
    """

    call: Call
    options: Options
    sample: Sample
    estimate: Estimate
    rowwise: iterated.Rowwise | None

    @classmethod
    def of(cls, call: Call) -> Self:
        """Fit."""
        family = families.read(call.family)
        method = "ML" if call.kind == "glm" and family.free else call.method
        options = Options.read(family, method, np.asarray(call.gamma))
        sample = Sample.of(call, family)
        for term in sample.recipe.terms:
            if term.smooth and call.kind != "gam":
                node = term.variables[0]
                raise node.place.error(
                    f"{node.value}() needs gam. In {call.kind}, use ns() or bs()."
                )
        layout = Layout.of(sample.recipe, call.lam)
        if box_cox.asked(sample):
            sample = box_cox.transform(sample, layout, options)
        fitted = cls.to(call, options, sample, layout)
        checks.warn_of_collinearity(sample.recipe, fitted.estimate)
        if fitted.status != status.Status.ALIASED:
            status.report(fitted.status, "data")
        return fitted

    @classmethod
    def to(cls, call: Call, options: Options, sample: Sample, layout: Layout) -> Self:
        """Fit to a sample, without warnings."""
        if options.family.linear:
            return cls(call, options, sample, least_squares.estimate(sample, layout, options), None)
        fit, rowwise = iterated.estimate(sample, layout, options, glm=call.kind == "glm")
        return cls(call, options, sample, fit, rowwise)

    @property
    def family(self) -> Family:
        """The response's family and link."""
        return self.options.family

    @property
    def theta(self) -> dict[str, float]:
        """The family's extra parameters, or the estimated power of a Box–Cox response."""
        if self.rowwise:
            return dict(self.rowwise.theta)
        return {} if self.sample.power is None else {"power": self.sample.power}

    @property
    def theta_se(self) -> dict[str, float]:
        """The standard errors of the family's estimated parameters."""
        return dict(self.rowwise.theta_se) if self.rowwise else {}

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
        """t statistics, or z statistics if the scale is known."""
        return self.coef / self.se

    @property
    def p(self) -> AnyArray:
        """Two-sided p-values."""
        return 2 * special.stdtr(self.df_scale, -np.abs(self.t))

    @property
    def covariance(self) -> AnyArray:
        """The coefficients' covariance. With smooths it is the Bayesian one, mgcv's `Vp`."""
        root = self.estimate.root + self._unless_aliased[:, None]
        return self.scale * root @ root.T

    @property
    def corrected_covariance(self) -> AnyArray:
        """The covariance with the uncertainty in λ added, mgcv's `Vc`. It needs REML or ML."""
        root = self.root(corrected=True) + self._unless_aliased[:, None]
        return self.scale * root @ root.T

    def root(self, corrected: bool = False) -> AnyArray:
        """A matrix R with scale · R R' the covariance, `corrected` or not. Aliased rows are 0."""
        if not corrected or not self.estimate.layout.chosen.any():
            return self.estimate.root
        if not self.options.likelihood:
            raise status.InputError("The correction for uncertainty in λ needs method='REML'.")
        return self._corrected_root

    @cached_property
    def _corrected_root(self) -> AnyArray:
        profiled = self.family.scaled and not self.family.free
        return uncertainty.corrected_root(
            self.estimate, self.n, self.deviance, self.scale, self.options.gamma, profiled
        )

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
        """Each row's prior weight, times any binomial trials."""
        return np.ones(len(self.rows)) if self.sample.weights is None else self.sample.weights

    @cached_property
    def n(self) -> int:
        """The number of rows with positive weight."""
        return self.sample.n

    @property
    def linear_predictor(self) -> AnyArray:
        """The fit on the scale of the link, the offset included."""
        return self.sample.X @ self.estimate.coef + self.sample.offset

    @property
    def fitted(self) -> AnyArray:
        """The fitted means."""
        return self.family.mean(self.linear_predictor)

    @property
    def residuals(self) -> AnyArray:
        """The response less the fitted means."""
        return self.sample.y - self.fitted

    @property
    def pearson_residuals(self) -> AnyArray:
        """The residuals over their standard deviations at unit scale."""
        return (
            self.rowwise.pearson.copy() if self.rowwise else np.sqrt(self.weights) * self.residuals
        )

    @property
    def deviance_residuals(self) -> AnyArray:
        """The signed square roots of each row's deviance."""
        if self.rowwise:
            return np.sign(self.residuals) * np.sqrt(self.rowwise.deviance)
        return self.pearson_residuals

    @property
    def leverage(self) -> AnyArray:
        """The diagonal of the hat matrix."""
        weights = self.rowwise.weights if self.rowwise else self.weights
        h = weights * np.sum((self.sample.X @ self.estimate.root) ** 2, axis=1)
        return np.where(h < 1 - NO_ROOM, h, 1)

    @property
    def loo_residuals(self) -> AnyArray:
        """Each row's error when the others predict it, at the same knots and λ. NaN if none can."""
        if self.rowwise or self.estimate.layout.constraints is not None:
            raise status.InputError("Exact leave-one-out errors need plain least squares.")
        room = 1 - self.leverage
        return self.residuals / np.where(room > 0, room, np.nan)

    # Smoothness

    @property
    def lam(self) -> AnyArray:
        """One λ per penalty: mgcv's `sp`."""
        return self.estimate.lam

    @property
    def penalties(self) -> AnyArray:
        """The matrix that each λ multiplies, in the columns of the design."""
        layout = self.estimate.layout
        rows = np.linalg.inv(layout.to_coef)[layout.free :]
        return rows.T * layout.diagonals[:, None] @ rows

    @cached_property
    def edf(self) -> float:
        """Effective degrees of freedom, the intercept included. For a linear model, its rank."""
        return self.estimate.edf

    @property
    def term_edf(self) -> dict[str, float]:
        """Effective degrees of freedom by term."""
        return self._by_term(self.estimate.shrinkage.diagonal())

    @property
    def ref_df(self) -> dict[str, float]:
        """The degrees of freedom for tests by term: tr(2F − F²), where edf is tr F."""
        return self._by_term(np.sum(self.estimate.shrinkage * self.estimate.shrinkage.T, 1))

    @property
    def knots(self) -> dict[str, AnyArray]:
        """The knots of each basis, by its variable. A variable's second basis goes by its call."""
        return self._by_variable("knots")

    @property
    def boundary_knots(self) -> dict[str, AnyArray]:
        """The outer knots of each basis, keyed as `knots` is."""
        return self._by_variable("boundary_knots")

    def _by_term(self, loss: AnyArray) -> dict[str, float]:
        each, owner = self.estimate.freedom(loss), self.estimate.layout.owner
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
        return (
            "UBRE"
            if self.options.method == "GCV" and not self.family.scaled
            else self.options.method
        )

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares."""
        return float(self.weights @ self.residuals**2 if self.rowwise else self.estimate.rss)

    @property
    def deviance(self) -> float:
        """The deviance, which is `rss` for the Gaussian family."""
        return float(self.rowwise.deviance.sum()) if self.rowwise else self.rss

    @property
    def df_resid(self) -> float:
        """n − edf."""
        return self.n - self.edf

    @property
    def df_scale(self) -> float:
        """The degrees of freedom behind the scale, which are infinite if it is known."""
        return self.df_resid if self.family.scaled else np.inf

    @property
    def scale(self) -> float:
        """The variance of a row of unit weight, or the family's dispersion. NaN with no df left."""
        if self.df_scale <= 0:
            return np.nan
        return float(self.rowwise.scale) if self.rowwise else self.rss / self.df_resid

    @property
    def sigma(self) -> float:
        """The square root of `scale`."""
        return self.scale**0.5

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
        """The deviance of the offset and any intercept. For a `gam` there is always one."""
        if self.rowwise:
            return float(self.rowwise.null_deviance)
        if self.call.kind == "gam" and not self.sample.recipe.formula.intercept:
            y, w = self.sample.y - self.sample.offset, self.weights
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
        if self.call.kind != "gam" and not self.rowwise:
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
        """What AIC counts: `corrected_edf`, and any scale and `theta` that were estimated."""
        return (
            self.corrected_edf
            + self.family.scaled
            + len(self.family.free)
            + (self.sample.power is not None)
        )

    @cached_property
    def corrected_edf(self) -> float:
        """edf, with what the uncertainty in λ adds under REML or ML."""
        if not self.options.likelihood or not self.estimate.layout.chosen.any():
            return self.edf
        most = sum(self.ref_df.values()) + self.sample.recipe.formula.intercept
        return min(float(np.sum((self.estimate.factor[:, :-1] @ self.root(True)) ** 2)), most)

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
        """R's `extractAIC`: edf, and for a linear model n·log(rss / n) + 2·edf."""
        if self.rowwise or self.call.kind == "glm":
            return self.edf, self.aic
        return self.edf, self.n * float(np.log(self.rss / self.n)) + 2 * self.edf
