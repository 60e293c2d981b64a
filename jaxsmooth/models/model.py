"""The one result type of `lm`, `glm`, `gam` and `nls`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula import algebra
from jaxsmooth.interval import Interval
from jaxsmooth.models import breaks, comparison, diagnostics, prediction, profile, selection, tables
from jaxsmooth.models.resampling import Resampled
from jaxsmooth.models.sample import WEIGHTS
from jaxsmooth.models.scored import Scored
from jaxsmooth.models.transformed import Original
from jaxsmooth.report.summary import Check, Summary
from jaxsmooth.report.table import Table
from jaxsmooth.status import InputError


class Model(Resampled):
    """A fitted formula model. `Fitted` and `Scored` have its figures, and `Resampled` its refits.

    Wherever `new` appears, it is a table with the predictors' columns, or None for the fitted rows.
    """

    @property
    def formula(self) -> str:
        """The formula's text."""
        return self.call.formula

    def __repr__(self) -> str:
        return f"<{self.call.kind}: {self.formula}, n={self.n}, edf={self.edf:.4g}>"

    def summary(self) -> Summary:
        """Coefficients, tests of smooths and overall figures, to print or to read as data."""
        return tables.summary(self)

    def anova(self, *others: Scored) -> Table:
        """Type II tests: each term, whole, after all terms that do not contain it.

        Given `others`, test the nested sequence of this model and those instead.
        """
        return comparison.anova(self, *others) if others else tables.type_2(self)

    def influence(self) -> Table:
        """By row: leverage, standardized and studentized residuals, and Cook's distance."""
        return diagnostics.influence(self)

    def vif(self) -> Table:
        """Generalised variance inflation by term. `se_factor` is vif^(1 / (2·df))."""
        return diagnostics.vif(self)

    def check(self, seed: int = 0) -> Check:
        """Convergence, rank, and a test of each k. Raise k if p is low and edf near `columns`."""
        return diagnostics.check(self, inputs.integer("seed", seed, 0))

    def concurvity(self) -> Table:
        """How much of each smooth the other terms can reproduce, from 0 to 1, as in mgcv."""
        return diagnostics.concurvity(self)

    def quantile_residuals(self, seed: int = 0) -> AnyArray:
        """Residuals that are standard normal if the model is right. Counts are jittered."""
        return diagnostics.quantile_residuals(self, inputs.integer("seed", seed, 0))

    def design_matrix(self, new: Any = None) -> AnyArray:
        """The columns that `coef_names` names."""
        return self.sample.design(new)[0].copy()

    def predict(
        self, new: Any = None, *, scale: str = "response", original: str | None = None
    ) -> AnyArray:
        """The mean, or with scale="link" the linear predictor.

        For a response such as log(y), `original` asks for the "median" or the "mean" of y.
        """
        X, offset = prediction.design(self, new)
        fit = X @ self.estimate.coef + offset
        if original is None:
            return self.family.mean(fit) if prediction.on_response(self, scale) else fit
        Original.of(self).require()
        mean = inputs.choice("original", original, ["median", "mean"]) == "mean"
        noise = prediction.noise(self, new, None, len(fit)) if mean else 0
        return Original.of(self).back(fit, noise * self.rss / self.n)

    def interval(
        self,
        new: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        kind: str = "confidence",
        weights: Any = None,
        scale: str = "response",
        corrected: bool = False,
    ) -> Interval:
        """A "confidence" band for the mean, or a "prediction" band for new rows with `weights`.

        On the link's scale it is the fit ± a t or normal quantile times `se`, widened if
        `simultaneous` to cover all rows, and if `corrected` for the uncertainty in λ.
        """
        X, offset = prediction.design(self, new)
        future = inputs.choice("kind", kind, ["confidence", "prediction"]) == "prediction"
        noise = prediction.noise(self, new, weights, len(X)) if future else 0
        fit = X @ self.estimate.coef + offset
        band = prediction.band(self, X, fit, level, simultaneous, corrected, noise)
        return band.through_link(self.family) if prediction.on_response(self, scale) else band

    def coef_interval(self, level: float = 0.95, kind: str = "wald") -> Interval:
        """Confidence intervals: "wald", or "profile" for knots and the parameters of `nls`."""
        if inputs.choice("kind", kind, ["wald", "profile"]) == "profile":
            return profile.intervals(self, level)
        return prediction.band(self, np.diag(1 + self._unless_aliased), self.coef, level, False)

    def knot_interval(self, level: float = 0.95, kind: str = "profile") -> dict[str, Interval]:
        """Those of each seg() term's knots, by its variable."""
        found, every = breaks.terms(self), self.coef_interval(level, kind)
        parts = every.fit, every.se, every.lower, every.upper
        return {
            x: Interval(*(a[term.columns][broken.form.width :] for a in parts))
            for x, (term, broken) in found.items()
        }

    @property
    def slopes(self) -> dict[str, AnyArray]:
        """Each segment's slope, or its mean slope, by the variable of each seg() term."""
        return {x: interval.fit for x, interval in self.slope_interval().items()}

    def slope_interval(self, level: float = 0.95) -> dict[str, Interval]:
        """Wald intervals for the `slopes`."""
        found = {}
        for x, (term, broken) in breaks.terms(self).items():
            X = np.zeros((broken.form.count + 1, len(self.coef)))
            X[:, term.columns] = broken.slopes()
            found[x] = prediction.band(self, X, X @ self.estimate.coef, level, False)
        return found

    def break_test(self) -> Table:
        """For each seg() term, a test of no break that allows for the search over its place."""
        return breaks.test(self)

    def choose_knots(
        self, most: int | None = None, by: str = "bic", *, variable: str | None = None, **cv: Any
    ) -> selection.Choice:
        """Fit from no knots to the `most`, by default the model's own, and choose by "bic" or "cv".

        `variable` says which seg() term, if there are several. `cv` is as for `cross_validate`.
        """
        return selection.choose_knots(self, most, by, variable, cv)

    def effects(
        self,
        new: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        corrected: bool = False,
    ) -> dict[str, Interval]:
        """Each term's contribution and its band, as R's `predict(type = "terms")` has them."""
        return prediction.effects(self, new, level, simultaneous, corrected)

    def difference(
        self,
        first: Any,
        second: Any,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        smooths_only: bool = False,
        corrected: bool = False,
    ) -> Interval:
        """The linear predictor at the table `first` less that at `second`, with its band.

        `smooths_only` leaves out the other terms, such as the groups' own means.
        """
        X, offset = prediction.difference(self, first, second, smooths_only)
        return prediction.band(
            self, X, X @ self.estimate.coef + offset, level, simultaneous, corrected
        )

    def derivative(
        self,
        new: Any = None,
        wrt: str | None = None,
        *,
        order: int = 1,
        level: float = 0.95,
        simultaneous: bool = False,
        scale: str = "response",
        corrected: bool = False,
    ) -> Interval:
        """The exact derivative of the fit in the column `wrt`, through all terms, with its band.

        `wrt` may be left out when only one predictor is numeric.
        """
        X, fit = prediction.slope(self, new, wrt, order, prediction.on_response(self, scale))
        return prediction.band(self, X, fit, level, simultaneous, corrected)

    def posterior(
        self,
        draws: int = 1000,
        new: Any = None,
        *,
        seed: int = 0,
        scale: str = "response",
        corrected: bool = False,
    ) -> AnyArray:
        """Draws of the coefficients, one per row; or of the fit at a table, if `new` is one."""
        coef = prediction.posterior(self, draws, seed, corrected)
        if new is None:
            return coef + (self.coef - self.estimate.coef)
        X, offset = prediction.design(self, new)
        fit = coef @ X.T + offset
        return self.family.mean(fit) if prediction.on_response(self, scale) else fit

    def original_loglik(self, counts: bool | None = None) -> float:
        """For a response such as log(y), the log-likelihood of y itself.

        For `counts`, by default any y of whole numbers, that is the probability of rounding to y.
        Otherwise it is the density, by the Jacobian.
        """
        original = Original.of(self)
        original.require()
        return original.loglik(counts)

    def update(self, formula: str | None = None, **changes: Any) -> Self:
        """Fit again with other arguments. A dot in `formula` is that side of the old one."""
        options = ["data", "weights", "missing", "contrasts", "functions"]
        options += ["family"] * (self.call.kind != "lm")
        options += ["method", "lam", "gamma", "select", "knots"] * (self.call.kind == "gam")
        search = [*vars(self.call.search)] * (self.call.kind == "nls")
        for name in changes:
            inputs.choice("An argument of update", name, options + search)
        if own := {name: changes.pop(name) for name in search if name in changes}:
            changes["search"] = replace(self.call.search, **own)
        return self._refit(formula, **changes)

    def drop_rows(self, rows: Any) -> Self:
        """Fit again without some rows: their positions in the table from 0, or a mask over it."""
        chosen, total = np.atleast_1d(inputs.array("rows", rows)), self.sample.total
        if chosen.dtype == bool:
            chosen = np.flatnonzero(inputs.vector("rows", chosen, total))
        positions = [inputs.integer("rows", row, 0, total - 1) for row in chosen.tolist()]
        return self._refit(None, excluded=(*self.call.excluded, *positions))

    def _refit(self, formula: str | None, **changes: Any) -> Self:
        old, read = self.sample.recipe.formula, dict(self.call.read)
        if "weights" in changes:
            read.pop(WEIGHTS, None)
        if "data" in changes:
            if WEIGHTS in read:
                raise InputError("The weights were an array for the old data. Pass weights= too.")
            changes["excluded"], read = (), {}
        text = self.formula
        if self.call.kind == "nls":
            text, formula = algebra.substituted(text, formula) if formula else text, None
        elif formula is not None or "data" in changes:
            text = algebra.updated(old, ". ~ ." if formula is None else formula)
        if formula is not None:
            changes = self._still_used(algebra.expand(text, ())) | changes
        return self.of(replace(self.call, formula=text, read=read, **changes))

    def _still_used(self, formula: algebra.Formula) -> dict[str, Any]:
        """The options that are dicts, less the entries for what this formula no longer has."""
        nodes, texts = formula.predictors, {node.text for node in formula.predictors}
        smooths = filter(algebra.is_smooth, nodes)
        keys = {
            "contrasts": {node.key for node in nodes},
            "knots": {v.key for node in smooths for v in algebra.arguments(node)[0]},
            "lam": {t.label for t in self.sample.recipe.terms if t.variables[0].text in texts},
        }
        return {
            name: {key: value for key, value in option.items() if key in left}
            for name, left in keys.items()
            if isinstance(option := getattr(self.call, name), Mapping)
        }
