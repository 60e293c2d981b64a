"""Evaluate expressions on columns. What a function learns in training, it replays on new rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import is_traced
from jaxsmooth.formula.algebra import SMOOTHS
from jaxsmooth.formula.factors import Factor
from jaxsmooth.formula.functions import (
    CONSTANTS,
    INFIX,
    LEARNERS,
    PLAIN,
    PREFIX,
    SUMMARIES,
    Function,
    plain,
)
from jaxsmooth.formula.syntax import FormulaError, Node

# R's argument names that Python cannot spell the same way.
KEYWORDS = {"from": "start", "length": "length_out"}


@dataclass(frozen=True)
class Scope:
    """The columns, the user's own functions, and what each call has learned, by its text."""

    columns: Mapping[str, Any]
    rows: int
    functions: Mapping[str, Function]
    memory: dict[str, Any] = field(default_factory=dict)

    def variable(self, node: Node) -> Any:
        """A variable's values: a `Factor`, or finite numbers or logicals with a row axis first."""
        with np.errstate(all="ignore"):
            value = self.value(node)
        shape = np.shape(value.codes if isinstance(value, Factor) else value)
        if shape[:1] != (self.rows,) or len(shape) > 2 or not self.reads(node):
            raise node.place.error("This does not give one value for each row of the data.")
        if isinstance(value, Factor) or is_traced(value):
            return value
        if value.dtype.kind == "U" and value.ndim == 1:
            return Factor.of(value)
        if node.kind != "name" and not np.isfinite(value).all():
            bad = np.count_nonzero(~np.isfinite(value).reshape(self.rows, -1).all(1))
            raise node.place.error(f"{node.text} is NaN or infinite in {inputs.count(bad, 'row')}.")
        return value

    def reads(self, node: Node) -> list[str]:
        """The columns that an expression uses."""
        return [name.value for name in node.names() if name.value in self.columns]

    def value(self, node: Node) -> Any:
        """Any expression's value, unchecked."""
        try:
            return self._compute(node)
        except FormulaError:
            raise
        except (ValueError, TypeError, OverflowError) as error:
            # Python's complaints about arguments name the implementation.
            reason = re.sub(r"^\S+\(\) (?=got|missing|takes)", "It ", str(error))
            if isinstance(error, jax.errors.JAXTypeError):
                reason = "It is differentiated, so it must be written with jax.numpy."
            raise node.place.error(f"Cannot evaluate {node.text[:200]}. {reason}") from error

    def _compute(self, node: Node) -> Any:
        if node.kind == "number":
            return np.float64(node.value)
        if node.kind == "string":
            return node.value
        if node.kind == "name" and node.value in self.columns:
            return self.columns[node.value]
        if node.kind == "name":
            if CONSTANTS[node.value] is None:
                raise node.place.error("NULL can only be the value of a named argument.")
            return CONSTANTS[node.value]
        if node.kind == "call":
            return self._call(node)
        if node.value == "~":
            raise node.place.error("A formula has only one '~'.")
        if node.kind != "infix":
            inner = self.value(node.args[0])
            return inner if node.kind == "group" else PREFIX[node.value](inner)
        if node.value not in "+-":
            return INFIX[node.value](*map(self.value, node.args))
        (_, first), *others = node.summands()
        total = self.value(first)
        for sign, part in others:
            total = INFIX[sign](total, self.value(part))
        return total

    def _call(self, node: Node) -> Any:
        name = node.value
        if name in self.functions:
            result = self._apply(self.functions[name], node)
            if is_traced(result) or np.asarray(result).dtype.kind in "biufU":
                return result if is_traced(result) else np.asarray(result)
            raise node.place.error(f"{name}() must return an array of numbers or of text.")
        if name in PLAIN:
            return self._apply(PLAIN[name], node)
        if name in SMOOTHS:
            raise node.place.error(
                f"{name}() must be a term of its own, not part of another expression."
            )
        if name not in SUMMARIES and name not in LEARNERS:
            known = [*self.functions, *PLAIN, *SUMMARIES, *LEARNERS, *SMOOTHS]
            raise node.place.error(
                f"{name}() is not a known function.{inputs.nearest(name, known)} "
                "Add your own with functions={name: function}."
            )
        if name in SUMMARIES:
            if node.text not in self.memory:
                self.memory[node.text] = self._apply(SUMMARIES[name], node)
            return self.memory[node.text]
        if not node.args or node.keywords[0] not in (None, "x"):
            raise node.place.error(f"{name}() takes a variable as its first argument.")
        x = self.value(node.args[0])
        if node.text not in self.memory:
            self.memory[node.text] = self._apply(LEARNERS[name], node, x)
        return self.memory[node.text](x)

    def _apply(self, function: Function, node: Node, *known: Any) -> Any:
        """Call with the node's arguments, of which the first may be `known` already."""
        args, options = list(known), {}
        own = node.value in self.functions
        for keyword, arg in list(zip(node.keywords, node.args, strict=True))[len(known) :]:
            if keyword is None:
                args.append(plain(self.value(arg)) if own else self.value(arg))
            elif keyword == "na.rm" or (arg.text in ("NULL", "None") and not self.reads(arg)):
                continue
            elif own:
                options[keyword] = plain(self.value(arg))
            else:
                options[KEYWORDS.get(keyword, keyword.replace(".", "_").lower())] = self.value(arg)
        return function(*args, **options)
