"""R's expression grammar, by precedence climbing. A node knows its place and its spelling in R."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxsmooth.status import InputError

MAX_LENGTH = 50_000
MAX_DEPTH = 50
# Errors quote this many characters on each side of the fault.
CONTEXT = 40

NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    | (?P<name>{NAME}|_[\w.]*|`(?:[^`\\]|\\.)+`)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<symbol>%in%|%/%|%%|\*\*|[<>=!]=|[-+*/^:~<>=!&|(),])
    | (?P<end>\Z)
    | (?P<unknown>.)
    )""",
    re.VERBOSE,
)
# From the loosest binding to the tightest.
LEVELS = ["~", "|", "&", "not", "< > <= >= == !=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^"]
POWER = {symbol: i + 1 for i, level in enumerate(LEVELS) for symbol in level.split()}
PREFIX = {"~": POWER["~"], "!": POWER["not"], "+": POWER["sign"], "-": POWER["sign"]}
UNSPACED = {"/", "^", ":", "%%", "%/%"}


class FormulaError(InputError):
    """A formula cannot be used. The message shows the place, and `position` is its index."""

    position = 0


class Place(NamedTuple):
    """A stretch of a formula."""

    source: str
    start: int
    end: int

    def error(self, message: str) -> FormulaError:
        """An error that quotes the formula and underlines this stretch."""
        first, last = max(self.start - CONTEXT, 0), min(self.end, self.start + CONTEXT)
        quoted = re.sub(r"\s", " ", self.source[first : last + CONTEXT])
        marks = " " * (self.start - first) + "^" * max(last - self.start, 1)
        error = FormulaError(f"{message}\n    {quoted}\n    {marks}")
        error.position = self.start
        return error


@dataclass(frozen=True, eq=False)
class Node:
    """An expression, of kind number, string, name, call, group, prefix or infix.

    `value` is the literal, the name or the operator. A call has `keywords`, one per argument.
    """

    kind: str
    value: Any
    text: str
    place: Place
    args: tuple["Node", ...] = ()
    keywords: tuple[str | None, ...] = ()
    depth: int = 0

    @property
    def key(self) -> str:
        """How users refer to it outside a formula: its text, less a name's backticks."""
        return self.value if self.kind == "name" else self.text

    def calls(self, function: str) -> bool:
        """Whether this is a call of `function`."""
        return self.kind == "call" and self.value == function

    def summands(self) -> list[tuple[str, "Node"]]:
        """The signed parts of a sum, without recursion, since a sum may have thousands."""
        node, parts = self, []
        while node.kind == "infix" and node.value in "+-":
            parts.append((node.value, node.args[1]))
            node = node.args[0]
        return [("+", node), *reversed(parts)]

    def names(self) -> list["Node"]:
        """The names within, from left to right."""
        found, waiting = [], [self]
        while waiting:
            node = waiting.pop()
            found += [node] if node.kind == "name" else []
            waiting += reversed(node.args)
        return found


class _Token(NamedTuple):
    kind: str
    text: str
    place: Place


def parse(source: str) -> Node:
    """The tree of an expression."""
    if len(source) > MAX_LENGTH:
        raise InputError(f"A formula has at most {MAX_LENGTH:,} characters, not {len(source):,}.")
    parser = _Parser(source)
    node = parser.expression(0, 0)
    parser.expect("end", "an operator")
    return node


def name_node(name: str, place: Place) -> Node:
    """A reference to a column, in backticks if R would need them."""
    escaped = re.sub(r"([`\\])", r"\\\1", name)
    return Node("name", name, name if re.fullmatch(NAME, name) else f"`{escaped}`", place)


def number_text(value: float) -> str:
    """A number as R prints it: to 15 digits, in the shorter of fixed and scientific notation."""
    mantissa, _, exponent = f"{value + 0:.14e}".partition("e")
    if not exponent:
        return mantissa.title()
    mantissa = mantissa.rstrip("0")
    decimals = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    return min(f"{value + 0:.{decimals}f}", f"{mantissa.rstrip('.')}e{exponent}", key=len)


class _Parser:
    def __init__(self, source: str) -> None:
        self.tokens = []
        for match in TOKEN.finditer(source):
            kind = str(match.lastgroup)
            text, place = match[kind].replace("**", "^"), Place(source, *match.span(kind))
            self.tokens.append(
                _Token(text, text, place) if kind == "symbol" else _Token(kind, match[kind], place)
            )
        self.tokens.reverse()

    def expect(self, kind: str, wanted: str) -> _Token:
        token = self.tokens.pop()
        if token.kind != kind:
            raise _unexpected(token, wanted)
        return token

    def expression(self, floor: int, depth: int) -> Node:
        """Parse while operators bind more tightly than `floor`."""
        left = self.operand(depth)
        while (symbol := self.tokens[-1].kind) in POWER and POWER[symbol] > floor:
            self.tokens.pop()
            right = self.expression(POWER[symbol] - (symbol == "^"), depth + 1)
            space = "" if symbol in UNSPACED else " "
            text = f"{left.text}{space}{symbol}{space}{right.text}"
            left = _branch("infix", symbol, text, left.place, right.place, (left, right))
        return left

    def operand(self, depth: int) -> Node:
        kind, text, place = token = self.tokens.pop()
        _limit(depth, place)
        if kind == "number":
            value = float(text.rstrip("L"))
            return Node(kind, value, text if text.endswith("L") else number_text(value), place)
        if kind == "string":
            escaped = re.sub(r'(["\\])', r"\\\1", _unquote(text))
            return Node(kind, _unquote(text), f'"{escaped}"', place)
        if kind == "name":
            name = name_node(_unquote(text) if text[0] == "`" else text, place)
            return self.call(name, depth) if self.tokens[-1].kind == "(" else name
        if kind == "(":
            inner, end = self.expression(0, depth + 1), self.expect(")", "')'")
            return _branch("group", None, f"({inner.text})", place, end.place, (inner,))
        if kind in PREFIX:
            inner = self.expression(PREFIX[kind], depth + 1)
            return _branch("prefix", kind, kind + inner.text, place, inner.place, (inner,))
        raise _unexpected(token, "a name, a number or '('")

    def call(self, function: Node, depth: int) -> Node:
        self.tokens.pop()
        args: list[Node] = []
        keywords: list[str | None] = []
        while self.tokens[-1].kind != ")":
            if args:
                self.expect(",", "',' or ')'")
            keywords.append(None)
            if self.tokens[-1].kind == "name" and self.tokens[-2].kind == "=":
                if self.tokens[-1].text in keywords:
                    raise self.tokens[-1].place.error("This argument is given twice.")
                keywords[-1] = self.tokens.pop().text
                self.tokens.pop()
            args.append(self.expression(0, depth + 1))
        parts = (f"{k} = {a.text}" if k else a.text for k, a in zip(keywords, args, strict=True))
        text, end = f"{function.text}({', '.join(parts)})", self.tokens.pop().place
        return _branch("call", function.value, text, function.place, end, (*args,), (*keywords,))


def _branch(
    kind: str,
    value: Any,
    text: str,
    first: Place,
    last: Place,
    args: tuple[Node, ...],
    keywords: tuple[str | None, ...] = (),
) -> Node:
    depths = [arg.depth + 1 for arg in args]
    if kind == "infix" and value in "+-":
        depths[0] -= 1
    place = Place(first.source, first.start, last.end)
    _limit(max(depths, default=0), place)
    return Node(kind, value, text, place, args, keywords, max(depths, default=0))


def _limit(depth: int, place: Place) -> None:
    if depth > MAX_DEPTH:
        raise place.error(f"A formula nests at most {MAX_DEPTH} levels deep.")


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1])


def _unexpected(token: _Token, wanted: str) -> FormulaError:
    if token.kind == "unknown" and token.text in "`'\"":
        return token.place.error("This quotation is never closed.")
    if token.place.source[token.place.start - 1 : token.place.end] == "::":
        return token.place.error("Leave out the package's name: write ns(x), not splines::ns(x).")
    found = "the end of the formula" if token.kind == "end" else repr(token.text)
    hint = " Put unusual column names in `backticks`." if token.kind in ("name", "unknown") else ""
    return token.place.error(f"Expected {wanted}, but found {found}.{hint}")
