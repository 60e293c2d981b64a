"""The Wilkinson–Rogers algebra: a parsed formula becomes a response, terms and offsets."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from jaxsmooth import inputs
from jaxsmooth.formula.syntax import Node, Place, name_node, parse
from jaxsmooth.status import InputError, warn

MAX_TERMS = inputs.MAX_COEFFICIENTS
# How many pairs of terms all the products in one formula may form.
MAX_PAIRS = 1_000_000
SMOOTHS = ("s", "te", "ti")


@dataclass(frozen=True)
class Formula:
    """An expanded formula. A term is a tuple of variables, which are expressions in the columns."""

    response: Node | None
    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    removed: tuple[Node, ...]

    @property
    def predictors(self) -> list[Node]:
        """Each variable and offset on the right-hand side, once."""
        return list(dict.fromkeys(itertools.chain(*self.terms, self.offsets)))

    @property
    def right(self) -> str:
        """The right-hand side, written out."""
        labels = [
            ":".join(v.text if v.kind in ("name", "call") else f"({v.text})" for v in term)
            for term in self.terms
        ] + [node.text for node in self.offsets]
        return (" + ".join(labels) or "1") + ("" if self.intercept else " - 1")


def label(term: Iterable[Node]) -> str:
    """A term's name."""
    return ":".join(variable.text for variable in term)


def is_smooth(node: Node) -> bool:
    """Whether this is a penalised term."""
    return node.kind == "call" and node.value in SMOOTHS


def arguments(smooth: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
    """A smooth's variables, and its options by name, less those that are NULL."""
    pairs = list(zip(smooth.keywords, smooth.args, strict=True))
    named = {key: arg for key, arg in pairs if key not in (None, "x")}
    options = {str(key): arg for key, arg in named.items() if arg.text not in ("NULL", "None")}
    return tuple(arg for key, arg in pairs if key not in named), options


def smooth_label(smooth: Node, comma: str = ",") -> str:
    """A smooth's name in mgcv, less any `by` variable."""
    return f"{smooth.value}({comma.join(v.text for v in arguments(smooth)[0])})"


_parse = functools.lru_cache(maxsize=256)(parse)


def sides(text: str) -> tuple[Node | None, Node]:
    """The trees on the left and the right of the tilde."""
    tree = _parse(_text(text))
    if tree.kind not in ("infix", "prefix") or tree.value != "~":
        raise tree.place.error("A formula needs a '~', as in 'y ~ x'.")
    return (tree.args[0] if tree.kind == "infix" else None), tree.args[-1]


def expand(text: str, columns: tuple[str, ...]) -> Formula:
    """Multiply a formula out. A dot stands for all `columns` that the response does not use."""
    formula, repeated = _expand(_text(text), columns)
    if repeated:
        warn("The response is also on the right-hand side of the formula, where it is dropped.")
    return formula


def substituted(old: str, change: str) -> str:
    """The text of `change`, with each dot standing for that side of `old` as it is written."""
    texts = []
    for side, new in zip(sides(old), sides(change), strict=True):
        text = side.text if side else ""
        if new is not None and new.text != ".":
            dots = [(name.place, f"({text})") for name in new.names() if name.value == "."]
            text = _edited(new, dots)
        texts.append(text)
    return " ~ ".join(texts)


def _edited(side: Node, edits: list[tuple[Place, str]]) -> str:
    text = side.place.source[: side.place.end]
    for place, new in sorted(edits, reverse=True):
        text = text[: place.start] + new + text[place.end :]
    return text[side.place.start :]


def updated(formula: Formula, change: str) -> str:
    """The text of `change`, with each dot standing for that side of `formula`."""
    left, right = sides(change)
    response = formula.response.text if formula.response else ""

    smooths = _removable(formula)

    def fill(side: Node, old: str) -> str:
        edits = [(name.place, old) for name in side.names() if name.value == "."]
        removed = [part for sign, part in side.summands() if sign == "-"]
        edits += [(part.place, smooths[part.text]) for part in removed if part.text in smooths]
        return _edited(side, edits)

    if left is not None and left.text != ".":
        plain = formula.response is None or formula.response.kind in ("name", "call")
        response = fill(left, response if plain else f"({response})")
    whole = f"{response} ~ {fill(right, f'({formula.right})')}"
    return f"{response} ~ {expand(whole, ()).right}"


def _removable(formula: Formula) -> dict[str, str]:
    """The smooths that each label, such as s(x) or s(x):f, stands for, whatever their options."""
    loose: dict[str, list[str]] = {}
    exact: dict[str, list[str]] = {}
    smooths = list(filter(is_smooth, formula.predictors))
    for node in smooths:
        name, by = smooth_label(node, ", "), arguments(node)[1].get("by")
        loose.setdefault(name, []).append(node.text)
        exact.setdefault(f"{name}:{by.text}" if by else name, []).append(node.text)
    matches = loose | exact | {node.text: [node.text] for node in smooths}
    return {name: f"({' + '.join(texts)})" for name, texts in matches.items()}


@functools.lru_cache(maxsize=256)
def _expand(text: str, columns: tuple[str, ...]) -> tuple[Formula, bool]:
    response, right = sides(text)
    used = {name.value for name in response.names()} if response else set()
    expansion = _Expansion([column for column in columns if column not in used])
    own = expansion.variable(response) if response else None
    masks = expansion.terms(right, True)
    variables = [node for node, _ in expansion.variables.values()]
    terms = [
        tuple(variables[i] for i in _bits(mask))
        for mask in sorted(masks, key=int.bit_count)
        if mask != own
    ]
    for variable in itertools.chain(*(term for term in terms if len(term) > 1)):
        if variable.calls("offset") or variable.calls("seg") or is_smooth(variable):
            hint = " Use its by= option, or te()." * is_smooth(variable)
            raise variable.place.error(
                f"{variable.value}() cannot be part of an interaction.{hint}"
            )
    offsets = tuple(term[0] for term in terms if term[0].calls("offset"))
    # As in mgcv, smooths follow all parametric terms.
    kept = sorted((t for t in terms if t[0] not in offsets), key=lambda t: is_smooth(t[0]))
    present = set(itertools.chain([response], *terms))
    removed = tuple(variable for variable in variables if variable not in present)
    return Formula(response, expansion.intercept, (*kept,), offsets, removed), own in masks


class _Expansion:
    """A term is held as a bit mask over the variables, in their order of first appearance."""

    def __init__(self, others: list[str]) -> None:
        self.others, self.intercept, self.pairs = others, True, 0
        self.variables: dict[str, tuple[Node, int]] = {}

    def variable(self, node: Node) -> int:
        return self.variables.setdefault(node.text, (node, 1 << len(self.variables)))[1]

    def terms(self, node: Node, adding: bool) -> list[int]:
        """The terms of `node`. `adding` is false under a minus sign."""
        if node.kind == "group":
            return self.terms(node.args[0], adding)
        if node.kind == "number" and node.value in (0, 1):
            self.intercept = adding == (node.value == 1)
            return []
        if node.kind == "name" and node.value == ".":
            return _distinct(node, (self.variable(name_node(c, node.place)) for c in self.others))
        if node.kind in ("number", "string"):
            raise node.place.error(
                "This is not a term. Put arithmetic in I(), and unusual names in `backticks`."
            )
        if node.value == "~" and node.kind in ("infix", "prefix"):
            raise node.place.error("A formula has only one '~'.")
        if node.kind == "infix" and node.value == "|":
            raise node.place.error(
                "Random effects are written s(group, bs = 're'), in gam. For 'or', use I(a | b)."
            )
        if node.kind == "prefix" and node.value in "+-":
            found = self.terms(node.args[0], adding == (node.value == "+"))
            return found if node.value == "+" else []
        if node.kind == "infix" and node.value in "+-":
            return self.sum(node, adding)
        if node.kind == "infix" and node.value in ("*", ":", "/", "%in%", "^"):
            return self.product(node, adding)
        return [self.variable(node)]

    def sum(self, node: Node, adding: bool) -> list[int]:
        found: dict[int, None] = {}
        for sign, part in node.summands():
            for term in self.terms(part, adding == (sign == "+")):
                if sign == "+":
                    found[term] = None
                else:
                    found.pop(term, None)
        return _distinct(node, found)

    def product(self, node: Node, adding: bool) -> list[int]:
        left = self.terms(node.args[0], adding)
        if node.value == "^":
            power = node.args[1]
            if power.kind != "number" or power.value < 1 or power.value % 1 != 0:
                raise power.place.error("The power must be a whole number. For x², use I(x^2).")
            result = left
            for _ in range(min(int(power.value), len(left)) - 1):
                result = self.cross(node, left, result)
            return result
        right = self.terms(node.args[1], adding)
        if node.value == "%in%":
            return self.cross(node, left, [_union(right)])
        if node.value == "/":
            return _distinct(node, left + self.cross(node, [_union(left)], right))
        crossed = self.cross(node, left, right)
        return crossed if node.value == ":" else _distinct(node, left + right + crossed)

    def cross(self, node: Node, left: list[int], right: list[int]) -> list[int]:
        self.pairs += len(left) * len(right)
        if self.pairs > MAX_PAIRS:
            raise _too_many(node)
        return _distinct(node, (a | b for a in left for b in right))


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"formula must be text such as 'y ~ x', not {type(text).__name__}.")
    return text


def _distinct(node: Node, terms: Iterable[int]) -> list[int]:
    found = list(dict.fromkeys(terms))
    if len(found) > MAX_TERMS:
        raise _too_many(node)
    return found


def _too_many(node: Node) -> Exception:
    return node.place.error(
        f"A formula expands to at most {MAX_TERMS:,} terms, from at most {MAX_PAIRS:,} products."
    )


def _union(terms: list[int]) -> int:
    return functools.reduce(int.__or__, terms, 0)


def _bits(mask: int) -> list[int]:
    return [i for i, digit in enumerate(reversed(f"{mask:b}")) if digit == "1"]
