"""Fast, differentiable smoothing on JAX."""

from jaxsmooth import bases, datasets, families
from jaxsmooth.fit.penalized import PenalizedFit, penalized_fit, penalized_gcv_score
from jaxsmooth.fit.score import Score
from jaxsmooth.fit.smooth import Smooth, gcv_score, smooth
from jaxsmooth.formula.syntax import FormulaError
from jaxsmooth.models.comparison import anova, compare
from jaxsmooth.models.fitting import gam, glm, lm
from jaxsmooth.models.model import Model
from jaxsmooth.report.summary import Summary
from jaxsmooth.report.table import Table
from jaxsmooth.resample.bootstrap import bootstrap
from jaxsmooth.resample.cross_validation import CrossValidation, cross_validate
from jaxsmooth.resample.replicates import Interval, Replicates
from jaxsmooth.status import FitWarning, InputError, Status

__version__ = "0.1.0"

__all__ = [
    "CrossValidation",
    "FitWarning",
    "FormulaError",
    "InputError",
    "Interval",
    "Model",
    "PenalizedFit",
    "Replicates",
    "Score",
    "Smooth",
    "Status",
    "Summary",
    "Table",
    "anova",
    "bases",
    "bootstrap",
    "compare",
    "cross_validate",
    "datasets",
    "families",
    "gam",
    "gcv_score",
    "glm",
    "lm",
    "penalized_fit",
    "penalized_gcv_score",
    "smooth",
]
