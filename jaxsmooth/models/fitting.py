"""`lm`, `glm`, `gam` and `nls`."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxsmooth.families import Family
from jaxsmooth.formula.functions import Function
from jaxsmooth.formula.syntax import Place, name_node
from jaxsmooth.formula.table import Table
from jaxsmooth.models.model import Model
from jaxsmooth.models.sample import Call
from jaxsmooth.models.starts import Search, arguments
from jaxsmooth.status import InputError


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


def nls(
    model: str | Callable[..., Any],
    data: Any,
    *,
    start: Mapping[str, Any] | None = None,
    lower: Mapping[str, float] | None = None,
    upper: Mapping[str, float] | None = None,
    starts: int | None = None,
    response: str | None = None,
    weights: Any = None,
    missing: str = "raise",
    functions: Mapping[str, Function] | None = None,
) -> Model:
    """Fit a nonlinear model by least squares, as R's `nls` does.

    Parameters
    ----------
    model : str or function
        A formula whose right side is arithmetic in columns and parameters. Or a JAX function whose
        arguments are named after them, with the name of the `response` beside it.
    start : dict, optional
        A value or a range (low, high) for each parameter. Power-law, Ricker and Holling type II
        models need none.
    lower, upper : dicts, optional
        Bounds on some parameters. Where they meet, a parameter is fixed.
    starts : int, optional
        How many starts to descend from at once, within the ranges or around the values. By default
        it is 32 with ranges, and otherwise 1, or 32 if that one fails or has an R² below ½.

    Other arguments are those of `lm`.

    Examples
    --------
    >>> import jaxsmooth as js
    >>> m = js.nls("Species ~ a * Area^b", js.datasets.galapagos())
    >>> print(m.coef.round(4).tolist(), round(m.aic, 2))
    [33.3977, 0.2986] 323.74
    """
    search = Search(start, lower, upper, starts)
    if isinstance(model, str) == (response is not None):
        raise InputError("A function needs response=, and a formula names its own response.")
    if not isinstance(model, str):
        names = [str(response), *arguments(model, search.start, Table(data).names)]
        left, *rest = (name_node(name, Place("", 0, 0)).text for name in names)
        functions = {**(functions or {}), "model": model}
        model = f"{left} ~ model({', '.join(f'{name} = {name}' for name in rest)})"
    return Model.of(
        Call("nls", model, data, weights, missing, "treatment", functions, search=search)
    )
