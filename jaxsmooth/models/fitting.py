"""`lm` and `gam`."""

from collections.abc import Mapping
from typing import Any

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


def gam(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    weights: Any = None,
    method: str = "GCV",
    lam: Any = None,
    missing: str = "raise",
    contrasts: str | Mapping[str, str] = "treatment",
    functions: Mapping[str, Function] | None = None,
) -> Model:
    """Fit an additive model with smooth terms `s(x, k=10, bs="tp")`, as mgcv's `gam` does.

    Parameters
    ----------
    method : {"GCV", "REML", "LOOCV"}
        The criterion that selects λ.
    lam : float or one per smooth, optional
        Fixed values of λ, on the scale of mgcv's `sp`.

    Other arguments are those of `lm`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> js.gam("Species ~ s(logarea)", js.datasets.galapagos()).summary().smooths["f"].round(2)
    array([24.86])
    """
    options = weights, missing, contrasts, functions, method, family, lam
    return Model.of(Call("gam", formula, data, *options))
