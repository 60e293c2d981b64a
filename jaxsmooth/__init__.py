"""Fast, differentiable smoothing on JAX."""

from jaxsmooth import bases, datasets, families
from jaxsmooth.fit.curves import CurveFit, curve_fit
from jaxsmooth.fit.penalized import PenalizedFit, penalized_fit, penalized_gcv_score
from jaxsmooth.fit.score import Score
from jaxsmooth.fit.smooth import Smooth, gcv_score, smooth
from jaxsmooth.formula.syntax import FormulaError
from jaxsmooth.interval import Interval
from jaxsmooth.knots.segmented import Segmented, segmented
from jaxsmooth.models.comparison import anova, compare
from jaxsmooth.models.fitting import gam, glm, lm, nls
from jaxsmooth.models.likelihood import MaximumLikelihood, mle
from jaxsmooth.models.model import Model
from jaxsmooth.models.selection import compare_cv
from jaxsmooth.report.summary import Summary
from jaxsmooth.report.table import Table
from jaxsmooth.resample.cross_validation import CrossValidation
from jaxsmooth.resample.many import smooth_many
from jaxsmooth.resample.permutation import PermutationTest
from jaxsmooth.resample.replicates import Refit, Replicates, Stream
from jaxsmooth.resample.smooths import bootstrap, cross_validate
from jaxsmooth.resample.statistic import Statistic
from jaxsmooth.status import FitWarning, InputError, Status
from jaxsmooth.studies.performance import Performance, Study
from jaxsmooth.studies.runner import study

__version__ = "0.1.0"

__all__ = [
    "CrossValidation",
    "CurveFit",
    "FitWarning",
    "FormulaError",
    "InputError",
    "Interval",
    "MaximumLikelihood",
    "Model",
    "PenalizedFit",
    "Performance",
    "PermutationTest",
    "Refit",
    "Replicates",
    "Score",
    "Segmented",
    "Smooth",
    "Statistic",
    "Status",
    "Stream",
    "Study",
    "Summary",
    "Table",
    "anova",
    "bases",
    "bootstrap",
    "compare",
    "compare_cv",
    "cross_validate",
    "curve_fit",
    "datasets",
    "families",
    "gam",
    "gcv_score",
    "glm",
    "lm",
    "mle",
    "nls",
    "penalized_fit",
    "penalized_gcv_score",
    "segmented",
    "smooth",
    "smooth_many",
    "study",
]
