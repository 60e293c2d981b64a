"""Polynomial pieces between knots that are free to move."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, namespace
from jaxsmooth.status import InputError

MAX_KNOTS = 12
# By default, a segment holds at least this share of the rows.
LEAST_SHARE = 0.02
FLAT = {"first": [0], "last": [-1], "both": [0, -1]}


@dataclass(frozen=True)
class Segments:
    """The form of a segmented curve. `fixed` pairs a segment with the slope that it is given.

    Its columns are the powers of x up to the `degree`, and then (x − knot)₊ to each of `powers`,
    knot by knot. Where slopes are fixed, the first `count` + 1 hold each segment's own slope.
    """

    count: int
    degree: int
    jump: bool
    fixed: tuple[tuple[int, float], ...]

    @classmethod
    def read(cls, count: Any, degree: Any, jump: Any, flat: Any, slopes: Any) -> "Segments":
        """Check the options."""
        count = inputs.integer("The number of knots", count, 0, MAX_KNOTS)
        degree, jump = inputs.integer("degree", degree, 1, 3), inputs.flag("jump", jump)
        given = np.full(count + 1, np.nan)
        if slopes is not None:
            try:
                given[:] = np.reshape(np.array(slopes, float), count + 1)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"slopes must hold {count + 1} numbers, one per segment, with None or NA for "
                    "each that is free."
                ) from error
        if flat is not None:
            ends = FLAT[inputs.choice("flat", flat, FLAT)]
            if np.nan_to_num(given[ends]).any():
                raise InputError("flat contradicts slopes.")
            given[ends] = 0
        fixed = tuple((j, slope) for j, slope in enumerate(given.tolist()) if not math.isnan(slope))
        if np.isinf(given).any() or (fixed and degree > 1):
            raise InputError("Flat segments and fixed slopes need degree 1 and finite values.")
        if not jump and (np.diff(given) == 0).any():
            raise InputError(
                "Neighbouring segments with one fixed slope have no knot between them."
            )
        return cls(count, degree, jump, fixed)

    @property
    def powers(self) -> tuple[int, ...]:
        """The powers that change at a knot."""
        return tuple(range(self.degree, -1, -1)) if self.jump else (self.degree,)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.degree + self.count * len(self.powers)

    @property
    def known(self) -> AnyArray:
        """Each column's coefficient if it is fixed, and otherwise NaN."""
        return np.array([dict(self.fixed).get(j, np.nan) for j in range(self.width)])

    @property
    def parameters(self) -> int:
        """How many are estimated, the knots included and the intercept not."""
        return self.width - len(self.fixed) + self.count

    def columns(
        self, x: AnyArray, knots: AnyArray, centre: AnyArray, past: Any = None
    ) -> list[Any]:
        """Each column at x, with the higher powers taken about `centre`.

        `knots` has the knot axis first, and each broadcasts against x. `past` can say for each knot
        which x lie beyond it, where they might coincide.
        """
        xp = namespace(x, knots)
        past = [x > knot for knot in knots] if past is None else past
        columns = [x, *((x - centre) ** power for power in range(2, self.degree + 1))]
        for power in self.powers:
            columns += [xp.where(p, (x - k) ** power, 0) for k, p in zip(knots, past, strict=True)]
        if self.fixed:
            columns[: self.count] = [columns[j] - columns[j + 1] for j in range(self.count)]
        return columns

    def changes(self, coef: AnyArray) -> AnyArray:
        """By how much the coefficient of the highest power changes at each knot."""
        if self.fixed:
            return coef[1 : self.count + 1] - coef[: self.count]
        return coef[self.degree : self.degree + self.count]

    def least_rows(self, min_size: AnyArray, n: AnyArray) -> AnyArray:
        """The fewest rows in a segment, from what `read_size` gives."""
        xp = namespace(min_size, n)
        share = xp.maximum(xp.ceil(min_size * n - 1e-6), self.degree + 2)
        return xp.where(min_size < 1, share, min_size).astype(np.int32)

    def require_room(self, label: str, x: AnyArray, min_size: AnyArray) -> None:
        """Refuse sorted NumPy values that cannot fill all the segments."""
        least, ends = int(self.least_rows(min_size, len(x))), np.flatnonzero(np.diff(x)) + 1
        ends, last = np.r_[0, ends, len(x)], 0
        for _ in range(self.count + 1):
            last = max(last + self.degree + 1, int(np.searchsorted(ends, ends[last] + least)))
            if last >= len(ends):
                raise InputError(
                    f"{label} has {inputs.count(len(x), 'row')} with "
                    f"{inputs.count(len(ends) - 1, 'distinct value')}: too few for "
                    f"{inputs.count(self.count + 1, 'segment')} that each hold {least} rows and "
                    f"{self.degree + 1} distinct values. Use fewer knots or a smaller min_size."
                )


def read_size(min_size: Any) -> np.float64:
    """The least size of a segment: a number of rows, or below 1 a share of them."""
    if min_size is None:
        return np.float64(LEAST_SHARE)
    if isinstance(min_size, float | np.floating) and 0 < min_size < 1:
        return np.float64(min_size)
    return np.float64(inputs.integer("min_size, unless it is a share below 1,", min_size, 1))
