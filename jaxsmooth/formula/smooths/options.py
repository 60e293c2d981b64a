"""Read a call of s(), te() or ti(), check its options and fill in mgcv's defaults."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.bases import radial, registry
from jaxsmooth.formula import algebra
from jaxsmooth.formula.functions import plain
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.syntax import Node
from jaxsmooth.status import InputError

SPLINES = ("tp", "cr", "ps", "cc")
#: The shrinkage bases, and the basis of which each penalises the null space too.
SHRUNK = {"ts": "tp", "cs": "cr"}
_COMMON = "k bs m by sp knots period"
OPTIONS = {
    "s": f"{_COMMON} fx pc shape".split(),
    "te": f"{_COMMON} fx pc d".split(),
    "ti": f"{_COMMON} fx d mc".split(),
    "fs": f"{_COMMON} xt".split(),
    "re": ["bs", "by", "sp"],
}
MAX_ORDER = 10


@dataclass(frozen=True)
class Request:
    """One basis: all of an s(), or a margin of a tensor product. Messages call it `label`."""

    label: str
    variables: tuple[Node, ...]
    bs: str
    shrunk: bool
    k: int
    m: int
    knots: AnyArray
    period: AnyArray
    fixed: bool
    centred: bool

    @property
    def width(self) -> int:
        """The number of columns, unless the data have too few distinct values for k."""
        return self.k - (self.bs == "cc") - self.centred


@dataclass(frozen=True)
class Call:
    """A smooth as written. `kind` is one of `OPTIONS`, and each option is a list of values."""

    kind: str
    label: str
    variables: tuple[Node, ...]
    by: Node | None
    options: Mapping[str, list[Any]]

    @classmethod
    def read(cls, node: Node, scope: Scope) -> "Call":
        """Evaluate the options, and refuse any that this kind of smooth does not have."""
        variables, named = algebra.arguments(node)
        if not variables:
            raise InputError(f"{node.value}() takes a variable as its first argument.")
        for i, variable in enumerate(variables):
            if not scope.reads(variable):
                raise variable.place.error("This is no variable. Name each option, as in k = 5.")
            if variable.text in (other.text for other in variables[:i]):
                raise variable.place.error(f"{variable.text} is in this smooth twice.")
        options = {
            name: np.ravel(plain(scope.value(arg))).tolist()
            for name, arg in named.items()
            if name != "by"
        }
        bs = options.get("bs")
        kind = bs[0] if node.value == "s" and bs in (["re"], ["fs"]) else node.value
        for name, arg in named.items():
            if name not in OPTIONS[kind]:
                raise arg.place.error(
                    f"{f'{kind}()' if kind == node.value else f'bs = {kind!r}'} has no option "
                    f"{name}. It takes {', '.join(OPTIONS[kind])}."
                    + inputs.nearest(name, OPTIONS[kind])
                )
        return cls(kind, algebra.smooth_label(node), variables, named.get("by"), options)

    def numbers(self, name: str) -> AnyArray:
        """An option that must hold finite numbers, or None."""
        return inputs.vector(name, self.options[name]) if name in self.options else None

    def requests(self, variables: tuple[Node, ...], knots: Mapping[str, AnyArray]) -> list[Request]:
        """The bases of these numeric variables. `knots` are the model's, by variable."""
        product, groups = self.kind in ("te", "ti"), self._groups(variables)

        def each(name: str, default: Any) -> list[Any]:
            values = self.options.get(name, [default])
            if len(values) not in (1, len(groups)):
                more = f", or one for each of the {len(groups)} margins" * (len(groups) > 1)
                raise InputError(f"{name} takes one value{more}, not {len(values)}.")
            return values * (len(groups) // len(values))

        default = "cr" if product else "ps" if "shape" in self.options else "tp"
        names = list(map(self._basis, each("xt" if self.kind == "fs" else "bs", default), groups))
        flags = [
            [inputs.flag(name, value) for value in each(name, usual)]
            for name, usual in [("fx", False), ("mc", self.kind == "ti")]
        ]
        columns = groups, names, each("k", -1), each("m", 0), self._periods(names), *flags
        requests = []
        for group, name, k, m, period, fixed, centred in zip(*columns, strict=True):
            bs, d = SHRUNK.get(name, name), len(group)
            label = f"{','.join(v.text for v in group)} in {self.label}" if product else self.label
            m, own = _order(m, bs, d), self._knots(group, knots)
            least = radial.nullity(d, m) + 1 if bs == "tp" else registry.KINDS[bs].least_k or 0
            if k == -1:
                # Beside its null space, a spline of 1, 2 or more variables gets this many columns.
                alone = least - 1 + (8, 27, 100)[min(d, 3) - 1] if bs == "tp" else 10
                k = _implied(bs, own, max(5**d, least) if product else alone)
            k = inputs.integer("k", k, least, inputs.MAX_K)
            requests.append(
                Request(label, group, bs, name != bs, k, m, own, period, fixed, centred)
            )
        return requests

    def _groups(self, variables: tuple[Node, ...]) -> list[tuple[Node, ...]]:
        if self.kind not in ("te", "ti"):
            return [variables]
        sizes = [inputs.integer("d", d, 1) for d in self.options.get("d", [1] * len(variables))]
        if sum(sizes) != len(variables):
            raise InputError(f"d must sum to the number of variables, {len(variables)}.")
        ends = itertools.accumulate(sizes, initial=0)
        return [variables[start:stop] for start, stop in itertools.pairwise(ends)]

    def _basis(self, name: Any, group: tuple[Node, ...]) -> str:
        if self.kind != "s" and name in SHRUNK:
            raise InputError(f"{name!r} cannot be a margin. Use {SHRUNK[name]!r} and select=True.")
        others = [*SHRUNK, "re", "fs"] * (self.kind == "s")
        name = inputs.choice("xt" if self.kind == "fs" else "bs", name, [*SPLINES, *others])
        if "shape" in self.options and (name != "ps" or len(group) > 1):
            raise InputError("shape needs one variable, and bs = 'ps'.")
        if len(group) == 1 or name in ("tp", "ts"):
            return name
        if self.kind in ("te", "ti"):
            return "tp"
        raise InputError(f"The basis {name!r} takes one variable. For more, use 'tp' or te().")

    def _periods(self, names: list[str]) -> list[Any]:
        period, cyclic = self.numbers("period"), names.count("cc")
        if period is None:
            return [None] * len(names)
        if not cyclic:
            raise InputError("period applies to bs = 'cc' only.")
        if cyclic > 1 and len(period) not in (1, cyclic):
            raise InputError(f"period takes a length for each of the {cyclic} cyclic margins.")
        values = itertools.cycle([period] if cyclic == 1 < len(period) else period)
        return [next(values) if name == "cc" else None for name in names]

    def _knots(self, group: tuple[Node, ...], knots: Mapping[str, AnyArray]) -> AnyArray:
        """The user's knots, with a column for each variable, or None."""
        if "knots" in self.options:
            if len(self.variables) - (self.kind == "fs") > 1:
                raise InputError("For several variables, give the model knots={name: values}.")
            return self.numbers("knots")[:, None]
        found = [knots[variable.key] for variable in group if variable.key in knots]
        if found and (len(found) < len(group) or len(set(map(len, found))) > 1):
            raise InputError("Each variable of a thin plate spline needs equally many knots.")
        return np.column_stack(found) if found else None


def _order(m: Any, bs: str, d: int) -> int:
    """The order of the penalty. Zero asks for the default."""
    if bs != "tp" and m not in (0, 2):
        raise InputError(f"m applies to thin plate splines only. The basis {bs!r} has m = 2.")
    return (d + 3) // 2 if m == 0 else inputs.integer("m", m, d // 2 + 1, MAX_ORDER)


def _implied(bs: str, knots: AnyArray, default: int) -> int:
    """The k that the user's knots call for. Two knots are only a range."""
    if knots is None or len(knots) <= 2:
        return default
    return min(len(knots), default) if bs == "tp" else len(knots) - 4 * (bs == "ps")
