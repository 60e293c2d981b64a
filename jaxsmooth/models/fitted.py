"""A fitted model's own figures, from which all of its inference follows."""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from jaxsmooth import families, status
from jaxsmooth.arrays import AnyArray
from jaxsmooth.families import Family
from jaxsmooth.fit.options import Options
from jaxsmooth.models import box_cox, checks, iterated, least_squares, nonlinear, uncertainty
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
        if sample.recipe.nonlinear:
            solve = functools.partial(_estimate, call, options, layout)
            fitted = cls(call, options, *nonlinear.estimate(call, options, sample, layout, solve))
        else:
            fitted = cls.to(call, options, sample, layout)
        # `nls` has reported already, as has each seg() term.
        if call.kind != "nls":
            checks.warn_of_collinearity(sample.recipe, fitted.estimate)
            if fitted.status >= status.Status.INTERPOLATING:
                status.report(fitted.status, "data")
        return fitted

    @classmethod
    def to(cls, call: Call, options: Options, sample: Sample, layout: Layout) -> Self:
        """Fit to a sample, without warnings."""
        return cls(call, options, sample, *_estimate(call, options, layout, sample))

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

    def require_terms(self, subject: str) -> None:
        """Refuse what needs a sum of terms, if the model is none."""
        if self.call.kind == "nls":
            raise status.InputError(f"{subject} by term need a model from lm, glm or gam.")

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
        recipe = self.sample.recipe
        return (
            self.estimate.coef
            + recipe.anchor
            + np.where(np.isnan(recipe.held), self._unless_aliased, 0)
        )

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
        """Two-sided p-values. They are NaN for a knot and a change at it: see `break_test`."""
        p = 2 * special.stdtr(self.df_scale, -np.abs(self.t))
        for term, broken in self.sample.recipe.broken.items():
            slopes = broken.form.count + 1 if broken.form.fixed else broken.form.degree
            p[term.columns][slopes:] = np.nan
        return p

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

    # Outcome and scale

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


def _estimate(
    call: Call, options: Options, layout: Layout, sample: Sample
) -> tuple[Estimate, iterated.Rowwise | None]:
    if options.family.linear:
        return least_squares.estimate(sample, layout, options), None
    return iterated.estimate(sample, layout, options, glm=call.kind == "glm")
