"""A table of results."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray

SMALLEST_P = 2e-16
SHOWN_ROWS = 200


class Table(dict[str, AnyArray]):
    """A dict of equally long columns, the first of which labels the rows.

    It prints aligned, and `pandas.DataFrame` and `polars.DataFrame` accept it.
    """

    def __init__(self, /, **columns: Iterable[Any]) -> None:
        super().__init__({name: np.array(column) for name, column in columns.items()})

    def row(self, label: object) -> dict[str, Any]:
        """The row with this label."""
        labels = next(iter(self.values())).tolist()
        if label not in labels:
            raise KeyError(
                f"There is no row {label!r}.{inputs.nearest(label, list(map(str, labels)))}"
            )
        return {name: column[labels.index(label)] for name, column in self.items()}

    def __repr__(self) -> str:
        columns = []
        for name, column in self.items():
            cells = [name, *(show(value, name == "p") for value in column[:SHOWN_ROWS])]
            align, width = (
                str.ljust if column.dtype.kind == "U" else str.rjust,
                max(map(len, cells)),
            )
            columns.append([align(cell, width) for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        hidden = len(next(iter(self.values()))) - SHOWN_ROWS
        return "\n".join(lines + [f"… and {inputs.count(hidden, 'more row')}"] * (hidden > 0))


def show(value: Any, is_p: bool = False) -> str:
    """A value for reading. A missing number is blank."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    if is_p:
        return f"<{SMALLEST_P}" if value < SMALLEST_P else f"{value:.3g}"
    return f"{value:.6g}"
