"""The term seg(x, n): a segmented curve, with a column for each knot's first-order effect."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, namespace
from jaxsmooth.bases.segments import Segments, read_size
from jaxsmooth.status import InputError

# What the columns of each power are called, from the highest down. R's segmented uses U and psi.
PREFIXES = {0: "jump", 1: "U", 2: "U2_", 3: "U3_"}


@dataclass(frozen=True)
class Broken:
    """The curve's form and its `knots`, which mean nothing until they are fitted.

    At each knot, the highest power's coefficient changes by `changes`.
    """

    form: Segments
    min_size: AnyArray
    start: AnyArray
    centre: float
    boundary_knots: AnyArray
    knots: AnyArray
    changes: AnyArray

    def __call__(self, x: AnyArray, past: Any = None) -> AnyArray:
        """The form's columns, and then the curve's derivative in each knot. A jump has none."""
        xp, degree, x = namespace(x), self.form.degree, inputs.floating(x)
        past = [x > knot for knot in self.knots] if past is None else past
        columns = self.form.columns(x, self.knots, self.centre, past)
        for knot, change, beyond in zip(self.knots, self.changes, past, strict=True):
            slope = -degree * change * (x - knot) ** (degree - 1)
            columns.append(xp.where(beyond & (not self.form.jump), slope, 0))
        return xp.stack(columns, 1)

    def curve(self, x: AnyArray, coef: AnyArray) -> AnyArray:
        """The term at x for each row of `coef`, which ends with knots of its own."""
        sizes, knots = np.split(coef.T[..., None], [self.form.width])
        columns = self.form.columns(inputs.floating(x)[None], knots, self.centre)
        return sum(size * column for size, column in zip(sizes, columns, strict=True))

    def slopes(self) -> AnyArray:
        """What gives each segment's mean slope from the term's coefficients."""
        edges = np.insert(self.boundary_knots, 1, self.knots)
        past = np.arange(self.form.count)[:, None] < np.arange(self.form.count + 1)
        return (self(edges[1:], past) - self(edges[:-1], past)) / np.diff(edges)[:, None]

    def names(self, x: str) -> list[str]:
        """The columns' names, where the variable is called `x`."""
        form, numbers = self.form, range(1, self.form.count + 1)
        names = [x, *(f"{x}^{power}" for power in range(2, form.degree + 1))]
        names += [f"{PREFIXES[power]}{i}.{x}" for power in form.powers for i in numbers]
        if form.fixed:
            names[: form.count + 1] = [f"slope{i + 1}.{x}" for i in range(form.count + 1)]
        return names + [f"psi{i}.{x}" for i in numbers]


def seg(
    x: AnyArray,
    n: Any = 1,
    *,
    degree: Any = 1,
    jump: Any = False,
    flat: Any = None,
    slopes: Any = None,
    min_size: Any = None,
    start: Any = None,
) -> Broken:
    """Read the options, which are those of `segmented`."""
    form, x = Segments.read(n, degree, jump, flat, slopes), inputs.vector("x", x)
    if start is not None and np.shape(start := np.sort(np.ravel(start))) != (form.count,):
        raise InputError(f"start must hold {inputs.count(form.count, 'knot')}.")
    start = None if start is None else inputs.floating(inputs.array("start", start))
    ends, none = np.array([x.min(), x.max()]), np.zeros(form.count)
    return Broken(form, read_size(min_size), start, np.median(x), ends, none + ends.mean(), none)
