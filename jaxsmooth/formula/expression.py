"""The right-hand side of `nls`: arithmetic in parameters and columns, as a function for JAX."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import HOST, AnyArray, bucket, namespace, pad
from jaxsmooth.fit.jacobian import jacobian
from jaxsmooth.formula import algebra
from jaxsmooth.formula.functions import CONSTANTS, LEARNERS, SUMMARIES, Function, number
from jaxsmooth.formula.recipe import Recipe, Term
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.syntax import Node
from jaxsmooth.status import InputError

MAX_PARAMETERS = 100


def power_law(x: AnyArray, a: AnyArray, b: AnyArray) -> AnyArray:
    """Arrhenius's species–area curve."""
    return a * x**b


def ricker(x: AnyArray, a: AnyArray, b: AnyArray) -> AnyArray:
    """Ricker's stock–recruitment curve."""
    return a * x * namespace(x, b).exp(-b * x)


def holling2(x: AnyArray, a: AnyArray, h: AnyArray) -> AnyArray:
    """Holling's type II response, with the attack rate a and the handling time h."""
    return a * x / (1 + a * h * x)


MODELS: dict[str, Function] = {model.__name__: model for model in (power_law, ricker, holling2)}


@dataclass(frozen=True)
class Expression:
    """A curve in the named `parameters`. Its `inputs` are the largest parts that have none.

    They are evaluated beforehand, in NumPy. Expressions with one text share their compilations.
    """

    text: str
    parameters: tuple[str, ...]
    functions: tuple[tuple[str, Function], ...]
    node: Node = field(compare=False)
    inputs: tuple[Node, ...] = field(compare=False)

    @classmethod
    def read(
        cls, node: Node, start: Collection[str], available: Collection[str], functions: Any
    ) -> "Expression":
        """Without a `start` to name them, the parameters are the names that are not columns."""
        used = dict.fromkeys(name.value for name in node.names())
        unknown = [name for name in used if name not in available and name not in CONSTANTS]
        parameters = tuple(start or unknown)
        if not start and len(unknown) > 2:
            hint = next(filter(None, (inputs.nearest(name, available) for name in unknown)), "")
            raise InputError(
                f"Give start, with a value for each parameter: {', '.join(unknown)}. None of those "
                f"is a column.{hint}"
            )
        if extra := [name for name in parameters if name not in used]:
            raise InputError(f"start names {extra[0]!r}, which the model does not use.")
        if not 0 < len(parameters) <= MAX_PARAMETERS:
            raise InputError(f"The model must have from 1 to {MAX_PARAMETERS} parameters.")
        functions = MODELS | dict(functions or {})
        parts = {part.text: part for part in _inputs(node, parameters, available, functions)}
        return cls(node.text, parameters, (*functions.items(),), node, (*parts.values(),))

    def __call__(self, values: tuple[AnyArray, ...], point: jax.Array) -> jax.Array:
        """The curve, from the values of the inputs. One more value may give only the rows."""
        known = {part.text: value for part, value in zip(self.inputs, values, strict=False)}
        own = {
            name.text: point[self.parameters.index(name.value)]
            for name in self.node.names()
            if name.value in self.parameters
        }
        result = _Known(known | own, len(values[0]), dict(self.functions)).value(self.node)
        if np.shape(result) not in [(), values[0].shape[:1]]:
            raise self.node.place.error("This does not give one value for each row of the data.")
        return jnp.broadcast_to(number(result), values[0].shape[:1])


def _inputs(node: Node, parameters: Any, available: Any, functions: Any) -> list[Node]:
    names = [name.value for name in node.names()]
    if set(names).isdisjoint(parameters):
        return [node] * any(name in available or name not in CONSTANTS for name in names)
    if node.kind == "call" and node.value in (SUMMARIES | LEARNERS).keys() - functions.keys():
        raise node.place.error(
            f"{node.value}() looks at all rows, so it cannot take a parameter. For the larger or "
            "the smaller of two values, use pmax() or pmin()."
        )
    summed = node.kind == "infix" and node.value in "+-"
    parts = [part for _, part in node.summands()] if summed else node.args
    return [found for part in parts for found in _inputs(part, parameters, available, functions)]


@dataclass(frozen=True)
class _Known(Scope):
    """A scope whose columns are whole expressions, by their text."""

    def _compute(self, node: Node) -> Any:
        return self.columns[node.text] if node.text in self.columns else super()._compute(node)


@dataclass(frozen=True, kw_only=True)
class Tangent(Recipe):
    """The curve to first order around a `point`: its design is the Jacobian, and its offset itself.

    Parameters are `fixed` where their bounds meet.
    """

    expression: Expression
    point: AnyArray
    fixed: AnyArray

    @classmethod
    def of(cls, formula: algebra.Formula, expression: Expression, scope: Scope) -> "Tangent":
        """The recipe before any fit, with a term for each parameter."""
        names, reads = expression.parameters, frozenset(scope.reads(expression.node))
        terms = tuple(
            Term(name, (expression.node,), (), slice(i, i + 1), reads, None)
            for i, name in enumerate(names)
        )
        known: Any = formula, terms, names, {}, {}, scope.functions, scope.memory, {}
        return cls(
            *known,
            expression=expression,
            point=np.zeros(len(names)),
            fixed=np.zeros(len(names), bool),
        )

    @property
    def nonlinear(self) -> bool:
        """Always."""
        return True

    @property
    def anchor(self) -> AnyArray:
        """The parameters."""
        return self.point

    @property
    def held(self) -> AnyArray:
        """No parameter moves from the point."""
        return np.zeros(len(self.point))

    @property
    def known(self) -> AnyArray:
        """Which parameters are not estimated."""
        return self.fixed

    def values(self, columns: Mapping[str, Any], rows: int) -> tuple[AnyArray, ...]:
        """The inputs, padded with copies of the first row to a size that has probably compiled."""
        scope, found = Scope(columns, rows, self.functions, self.memory), []
        for node in self.expression.inputs:
            with np.errstate(all="ignore"):
                value = scope.value(node)
            # A logarithm of zero may be harmless within the whole curve.
            try:
                value = number(value)
            except InputError as error:
                raise node.place.error(f"Cannot use {node.text}. {error}") from error
            found.append(namespace(value).broadcast_to(value, (rows, *value.shape[1:])))
        return tuple(pad(a, bucket(rows), a[:1] if rows else 1) for a in found or [np.zeros(rows)])

    def design(self, columns: Mapping[str, Any], rows: int) -> tuple[AnyArray, AnyArray]:
        """The Jacobian and the curve at any rows."""
        values = self.values(columns, rows)
        curve, J = _run(_tangent, values, self.point, self.expression)
        return J.T[:rows], curve[:rows]

    def curves(self, columns: Mapping[str, Any], rows: int, coef: AnyArray) -> dict[str, AnyArray]:
        """The whole curve, under the empty label."""
        return {"": _run(_curves, self.values(columns, rows), coef, self.expression)[:, :rows]}


def _run(kernel: Any, values: Any, point: AnyArray, expression: Expression) -> Any:
    """Call a kernel in float64. Under a derivative in x, that is on already."""
    if namespace(values) is np:
        return HOST.run(kernel, values, point, expression=expression)
    return kernel(values, point, expression)


@functools.partial(jax.jit, static_argnames="expression")
def _tangent(values: Any, point: jax.Array, expression: Expression) -> Any:
    return jacobian(functools.partial(expression, values), point)


@functools.partial(jax.jit, static_argnames="expression")
def _curves(values: Any, points: jax.Array, expression: Expression) -> jax.Array:
    return jax.vmap(expression, (None, 0))(values, points)
