"""`lm`, `glm` and `gam`."""

from collections.abc import Mapping
from typing import Any

from jaxsmooth.families import Family
from jaxsmooth.formula.functions import Function
from jaxsmooth.models.model import Model
from jaxsmooth.models.sample import Call


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    missing: str = "raise",
    contrasts: str | Mapping[str, str] = "treatment",
    functions: Mapping[str, Function] | None = None,
) -> Model:
    """Fit a linear model, as R's `lm` does.

    Parameters
    ----------
    formula : str
        In R's language. It is parsed, and never executed.
    data : dict of columns, or a pandas, Polars or Arrow table
    weights : column name or (n,) array, optional
        Inverse variances, up to a factor.
    missing : {"raise", "drop"}
        What to do with rows that have a missing or infinite value in a column in use.
    contrasts : {"treatment", "sum", "helmert", "poly"}, or a dict of them by factor
    functions : dict, optional
        Further functions that the formula may call. Each must treat every row separately.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> m = js.lm("Species ~ ns(logarea, 3)", js.datasets.galapagos())
    >>> print(m.coef.round(3).tolist(), round(m.aic, 2))
    [1.468, 47.79, 276.125, 381.743] 324.96
    """
    return Model.of(Call("lm", formula, data, weights, missing, contrasts, functions))


def glm(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    weights: Any = None,
    missing: str = "raise",
    contrasts: str | Mapping[str, str] = "treatment",
    functions: Mapping[str, Function] | None = None,
) -> Model:
    """Fit a generalized linear model by maximum likelihood, a family's own parameters included.

    Parameters
    ----------
    family : name, or an object from `jaxsmooth.families`
        A binomial response is 0 and 1, two labels, `cbind(successes, failures)`, or a proportion
        with the trials as `weights`.

    Other arguments are those of `lm`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> m = js.glm("Species ~ log(Area)", js.datasets.galapagos(), family="nb")
    >>> print(round(m.aic, 2), round(m.theta["theta"], 3))
    273.99 2.634
    """
    return Model.of(Call("glm", formula, data, weights, missing, contrasts, functions, family))


def gam(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    weights: Any = None,
    method: str = "GCV",
    lam: Any = None,
    gamma: float = 1.0,
    select: bool = False,
    knots: Mapping[str, Any] | None = None,
    missing: str = "raise",
    contrasts: str | Mapping[str, str] = "treatment",
    functions: Mapping[str, Function] | None = None,
) -> Model:
    """Fit an additive model with smooth terms `s()`, `te()` and `ti()`, as mgcv's `gam` does.

    Parameters
    ----------
    method : {"GCV", "REML", "ML", "fREML", "LOOCV"}
        The criterion that selects λ. GCV means UBRE if the scale is known, and REML if the family
        has parameters to estimate.
    lam : float, one per penalty, or a dict by term, optional
        Fixed values of λ, on the scale of mgcv's `sp`. Each None is selected.
    gamma : float
        The criterion's charge per degree of freedom. Above 1 it gives smoother fits.
    select : bool
        Penalise each smooth's null space too, so that the whole term can vanish.
    knots : dict, optional
        The knots of the smooths of each variable.

    Other arguments are those of `glm`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> js.gam("Species ~ s(logarea)", js.datasets.galapagos()).summary().smooths["f"].round(2)
    array([24.86])
    """
    options = weights, missing, contrasts, functions, family, method, lam, gamma, select, knots
    return Model.of(Call("gam", formula, data, *options))
