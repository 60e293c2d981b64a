"""The closed table of what a formula may call."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import bases, inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace
from jaxsmooth.formula import broken, factors
from jaxsmooth.formula.factors import Factor
from jaxsmooth.status import InputError

MAX_SEQUENCE = 10_000

Function = Callable[..., Any]


def number(value: Any) -> AnyArray:
    """A value as floating-point numbers."""
    if isinstance(value, Factor) and value.declared:
        raise InputError("This needs numbers, not a factor.")
    if isinstance(value, Factor | str) or getattr(value, "dtype", np.dtype(object)).kind in "OU":
        raise InputError(
            "This needs numbers, not text. For numbers held as text, use as.numeric()."
        )
    return value if value.dtype == np.float64 else value.astype(float)


def _on_numbers(function: Function) -> Function:
    """Apply an operator or a learner to arguments that must be numbers."""
    return lambda *args: function(*map(number, args))


def _array_function(name: str) -> Function:
    return lambda x: getattr(namespace(x), name)(number(x))


def _parallel(name: str) -> Function:
    return lambda *args: functools.reduce(getattr(namespace(args), name), map(number, args))


def plain(value: Any) -> Any:
    """A value as an array: a factor becomes its labels."""
    return value.labels() if isinstance(value, Factor) else value


def _is_text(value: Any) -> bool:
    return isinstance(value, Factor | str) or value.dtype.kind == "U"


def _among(x: Any, options: Any) -> AnyArray:
    """`%in%`. Text matches a number that it spells."""
    x = Factor.of(x)
    return np.isin(x.levels, Factor.of(options).used())[x.codes]


def _equal(a: Any, b: Any) -> AnyArray:
    if _is_text(a) != _is_text(b) and not isinstance(a, Factor) and not isinstance(b, Factor):
        raise InputError("Numbers and dates cannot be compared with text.")
    if _is_text(a) or _is_text(b):
        return Factor.of(a).labels() == Factor.of(b).labels()
    return a == b


def _ifelse(test: Any, yes: Any, no: Any) -> AnyArray:
    if _is_text(yes) or _is_text(no):
        return np.where(number(test) != 0, Factor.of(yes).labels(), Factor.of(no).labels())
    return namespace(test, yes, no).where(number(test) != 0, yes, no)


def _power(x: AnyArray, power: AnyArray) -> AnyArray:
    """A small whole power is a product, whose derivatives are finite at 0."""
    whole = not is_traced(power) and power.ndim == 0 and power in range(100)
    return x ** int(power) if whole else x**power


def _log(x: Any, base: Any = math.e) -> AnyArray:
    return namespace(x).log(number(x)) / math.log(base)


def boxcox(x: Any, power: Any = None) -> AnyArray:
    """(x^power − 1) / power, which is log x at 0. Only a response may leave the power out."""
    if np.ndim(power):
        raise InputError("The power must be one number.")
    log = _log(x)
    return namespace(x).expm1(power * log) / power if power else log


def _quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> AnyArray:
    return np.quantile(number(x), probs)


def _round(x: Any, digits: Any = 0) -> AnyArray:
    return namespace(x).round(number(x), inputs.integer("digits", digits, -300, 300))


def _seq(start: Any = 1.0, to: Any = 1.0, by: Any = None, length_out: Any = None) -> AnyArray:
    if length_out is not None:
        count = inputs.integer("length.out", length_out, 0, MAX_SEQUENCE)
        return np.linspace(start, to, count) if by is None else start + by * np.arange(count)
    by = math.copysign(1, to - start) if by is None else by
    count = inputs.integer(
        "A sequence's length", np.floor((to - start) / by + 1e-10) + 1, 1, MAX_SEQUENCE
    )
    return start + by * np.arange(count)


@dataclass(frozen=True)
class _Scale:
    centre: float
    spread: float

    def __call__(self, x: AnyArray) -> AnyArray:
        return (number(x) - self.centre) / self.spread


def _scale(x: Any, center: Any = np.True_, scale: Any = np.True_) -> _Scale:
    x = number(x)
    centre = center * x.mean(0) if isinstance(center, np.bool_) else center
    if isinstance(scale, np.bool_):
        scale = np.sqrt(((x - centre) ** 2).sum(0) / (len(x) - 1)) if scale else 1.0
    return _Scale(centre, scale)


@dataclass(frozen=True)
class _Numeric:
    """Text becomes the number that it spells. As in R, a factor becomes its level's position."""

    levels: tuple[str, ...] = ()

    def __call__(self, x: Any) -> AnyArray:
        if self.levels:
            return Factor.of(x).recoded(self.levels).codes + 1.0
        return plain(x).astype(float) if _is_text(x) else number(x)


def _as_numeric(x: Any) -> _Numeric:
    return _Numeric(x.levels if isinstance(x, Factor) and x.declared else ())


def _basis(build: Function) -> Function:
    return lambda x, *args, **options: build(number(x), *args, **options)


CONSTANTS = {
    **dict.fromkeys(["TRUE", "True", "T"], np.True_),
    **dict.fromkeys(["FALSE", "False", "F"], np.False_),
    **dict.fromkeys(["NULL", "None"]),
    **{prefix + name: name for name in factors.CONTRASTS for prefix in ["contr.", ""]},
    "pi": np.float64(np.pi),
    "NA": np.float64(np.nan),
    "Inf": np.float64(np.inf),
}
PREFIX: dict[str, Function] = {
    "+": number,
    "-": lambda x: -number(x),
    "!": lambda x: number(x) == 0,
}
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "%%": "mod"}
_ARITHMETIC |= {"%/%": "floordiv", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
INFIX: dict[str, Function] = {
    **{symbol: _on_numbers(getattr(operator, name)) for symbol, name in _ARITHMETIC.items()},
    "^": _on_numbers(_power),
    "==": _equal,
    "!=": lambda a, b: ~_equal(a, b),
    "&": _on_numbers(lambda a, b: (a != 0) & (b != 0)),
    "|": _on_numbers(lambda a, b: (a != 0) | (b != 0)),
    "%in%": _among,
    ":": _on_numbers(_seq),
}
_SHARED = (
    "abs sign sqrt exp expm1 log2 log10 log1p floor trunc sin cos tan asin acos atan tanh asinh"
)

#: Functions of each row alone, or of constants.
PLAIN: dict[str, Function] = {
    **{name: _array_function(name) for name in _SHARED.split()},
    "ceiling": _array_function("ceil"),
    "log": _log,
    "round": _round,
    "plogis": lambda x: 1 / (1 + namespace(x).exp(-number(x))),
    "qlogis": lambda x: _log(number(x) / (1 - number(x))),
    "pmax": _parallel("maximum"),
    "pmin": _parallel("minimum"),
    "ifelse": _ifelse,
    "I": lambda x: x,
    "offset": number,
    "c": lambda *parts: np.hstack([plain(part) for part in parts]),
    "cbind": lambda *parts: namespace(parts).column_stack([number(part) for part in parts]),
    "boxcox": boxcox,
    "seq": _seq,
}
#: Functions of all training rows. Their value is kept for prediction.
SUMMARIES: dict[str, Function] = {
    **{name: _array_function(name) for name in ["mean", "median", "sum"]},
    "min": lambda *parts: min(number(part).min() for part in parts),
    "max": lambda *parts: max(number(part).max() for part in parts),
    "range": lambda x: np.array([number(x).min(), number(x).max()]),
    "sd": lambda x: number(x).std(ddof=1),
    "var": lambda x: number(x).var(ddof=1),
    "quantile": _quantile,
}
_BASES = "poly bs ns rcs periodic linear_spline truncated_power"
#: Functions that learn from the training rows, and return what to apply to their first argument.
LEARNERS: dict[str, Function] = {
    **{name: _basis(getattr(bases, name)) for name in _BASES.split()},
    "cut": _basis(factors.cut),
    "seg": _basis(broken.seg),
    "scale": _scale,
    "factor": factors.factor,
    "as.factor": factors.factor,
    "ordered": factors.ordered,
    "relevel": factors.relevel,
    "C": factors.with_contrast,
    "as.numeric": _as_numeric,
}
