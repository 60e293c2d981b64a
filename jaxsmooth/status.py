"""How a fit reports trouble: a status inside kernels, and errors and warnings outside them."""

import enum
import sys
import warnings
from pathlib import Path
from types import FrameType

from jaxsmooth.arrays import AnyArray, is_traced


class Status(enum.IntEnum):
    """The outcome of one fit. From `NOT_CONVERGED` up, the fit has failed."""

    OK = 0
    #: Some unpenalised columns repeat others. The fitted values are still right.
    ALIASED = 1
    #: A parameter lies on one of its bounds, or a segment is as short as it may be.
    AT_BOUND = 2
    #: By BIC, the knots fit no better than none.
    NO_BREAK = 3
    #: One jump would fit far better than the knots do.
    JUMP = 4
    #: The residual degrees of freedom are below 1, or below 2% of n.
    INTERPOLATING = 5
    #: Some means run to the edge of their range, as under separation or in a region of zero counts.
    SEPARATED = 6
    #: An iteration stopped early. The fit is the one at its last step.
    NOT_CONVERGED = 7
    #: The weighted rows do not determine the fit. The results are NaN.
    SINGULAR = 8
    #: A traced input broke a rule that raises `InputError` on concrete input. The results are NaN.
    BAD_INPUT = 9


class InputError(ValueError):
    """An argument cannot be used. The message names it and the cause."""


class FitWarning(UserWarning):
    """The fit is usable, but differs from what was asked or deserves a second look."""


_MESSAGES = {
    Status.ALIASED: "{name} has aliased columns: some are linear combinations of others. The "
    "fitted values are right, but their split between those columns is arbitrary.",
    Status.AT_BOUND: "A knot in {name} is held at the edge of the data or against another knot, "
    "so it may mark no break and its standard error means little. Use fewer knots or a smaller "
    "min_size; or allow a jump, if two knots make a steep step.",
    Status.NO_BREAK: "The data show no clear break in {name}: by BIC, the knots fit no better than "
    "none, so their places mean little.",
    Status.JUMP: "A jump in {name} would fit far better than these knots. Set the option jump; "
    "or if the curve is smooth, use more knots or a higher degree.",
    Status.INTERPOLATING: "The fit interpolates y: hardly any residual degrees of freedom are "
    "left, so its scale means little. Use a smaller model or give a larger lam.",
    Status.SEPARATED: "Separation: some fitted means run to the edge of their range, because the "
    "response is all zeros or all ones in part of the data. The coefficients and limits there are "
    "not reliable. Merge levels, drop terms, lower k or give a larger lam.",
    Status.NOT_CONVERGED: "The fit did not converge. Give lam, lower k, use float64, or use a link "
    "that keeps the mean in range.",
    Status.SINGULAR: "The rows of {name} with positive weight do not determine the fit. Add "
    "distinct rows, lower k or give a larger lam.",
    Status.BAD_INPUT: "{name}, y, weights or lam holds values too large for this precision. "
    "Rescale them.",
}


def has_failed(status: AnyArray) -> AnyArray:
    """Which fits cannot be used."""
    return status >= Status.NOT_CONVERGED.value


def warn(message: str) -> None:
    """Issue a `FitWarning` at the caller's line, outside this package."""
    package = str(Path(__file__).parent)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def report(status: AnyArray, name: str) -> None:
    """Turn a concrete status into an error or a warning. `name` is the predictors' argument."""
    if is_traced(status) or status == Status.OK.value:
        return
    message = _MESSAGES[Status(int(status))].format(name=name)
    if status >= Status.SINGULAR.value:
        raise InputError(message)
    warn(message)
