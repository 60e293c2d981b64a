"""Fast, differentiable smoothing on JAX."""

from jaxsmooth import bases, datasets
from jaxsmooth.fit.penalized import PenalizedFit, penalized_fit, penalized_gcv_score
from jaxsmooth.fit.score import Score
from jaxsmooth.fit.smooth import Smooth, gcv_score, smooth
from jaxsmooth.resample.bootstrap import bootstrap
from jaxsmooth.resample.cross_validation import CrossValidation, cross_validate
from jaxsmooth.resample.replicates import Interval, Replicates
from jaxsmooth.status import FitWarning, InputError, Status

__version__ = "0.1.0"

__all__ = [
    "CrossValidation",
    "FitWarning",
    "InputError",
    "Interval",
    "PenalizedFit",
    "Replicates",
    "Score",
    "Smooth",
    "Status",
    "bases",
    "bootstrap",
    "cross_validate",
    "datasets",
    "gcv_score",
    "penalized_fit",
    "penalized_gcv_score",
    "smooth",
]
