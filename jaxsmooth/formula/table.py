"""Read the columns that a formula needs from a dict or a pandas, Polars or Arrow table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray
from jaxsmooth.formula.factors import Factor, alphabetical, label_of
from jaxsmooth.status import InputError

# What a column of times becomes: this many seconds count as 1.
SECONDS = {"dates": 86_400, "date-times": 1, "durations": 1}
MISSING = ("raise", "drop")


class Table:
    """A user's table, whose columns are named by text."""

    def __init__(self, data: Any, argument: str = "data") -> None:
        if isinstance(data, Mapping):
            keys = list(data)
        elif nw.dependencies.is_pandas_dataframe(data):  # Wrapping it takes as long as a small fit.
            keys = data.columns.tolist()
        elif isinstance(frame := nw.from_native(data, pass_through=True), nw.DataFrame):
            keys = frame.columns
        else:
            raise InputError(
                f"{argument} must be a dict of columns or a pandas, Polars or Arrow table held in "
                f"memory, not {type(data).__name__}."
            )
        self._data, self._keys, self.names = data, keys, tuple(map(str, keys))

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise InputError(f"There is no column {name!r}.{inputs.nearest(name, self.names)}")
        if self.names.count(name) > 1:
            raise InputError(f"More than one column is named {name!r}.")
        return self._data[self._keys[self.names.index(name)]]

    def __len__(self) -> int:
        return max((len(self[name]) for name in self.names if np.ndim(self[name])), default=1)


@dataclass(frozen=True)
class Column:
    """Numbers, logicals, times or a `Factor`, with a placeholder in each row that is `absent`."""

    values: Any
    absent: AnyArray

    @classmethod
    def read(cls, name: str, raw: Any) -> "Column":
        """Convert one column. The result shares no memory with it."""
        if nw.dependencies.is_pandas_series(raw):
            raw = raw.array
        if hasattr(raw, "categories"):
            labels = tuple(map(label_of, raw.categories.tolist()))
            return cls(Factor(raw.codes.astype(int).clip(0), labels), raw.codes < 0)
        levels = None
        if not isinstance(raw, np.ndarray | list):
            raw, levels = _unwrap(raw)
        try:
            values = np.array(raw, ndmin=1)
        except ValueError as error:
            raise InputError(f"{name} is not rectangular: its rows differ in length.") from error
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim > (2 if values.dtype.kind in "biuf" else 1):
            raise InputError(f"{name} must have one value per row, not shape {values.shape}.")
        if levels is not None or values.dtype.kind in "OUST":
            items = (
                list(raw) if isinstance(raw, list | tuple) and values.dtype.kind == "U" else None
            )
            values, absent = _from_items(name, items or values.tolist(), levels)
        else:
            absent = np.zeros(len(values), bool)
        if not isinstance(values, Factor):
            if values.dtype.kind not in "biufMm":
                raise InputError(f"{name} must hold real numbers, not {values.dtype}.")
            if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] in "YM":
                raise InputError(f"{name} is in months or years, which have no fixed length.")
            absent |= ~_by_row(np.isfinite(values))
        if isinstance(raw, np.ma.MaskedArray):
            absent |= ~_by_row(~np.ma.getmaskarray(raw))
        return cls(values, absent)

    @property
    def kind(self) -> str:
        """What the column holds."""
        if isinstance(self.values, Factor):
            return "labels"
        dtype = self.values.dtype
        if dtype.kind == "M":
            return "dates" if np.datetime_data(dtype)[0] in "YMWD" else "date-times"
        return {"b": "logicals", "m": "durations"}.get(dtype.kind, "numbers")

    def equals(self, other: "Column") -> bool:
        """Whether both hold the same rows."""
        a, b = (c.values.labels() if c.kind == "labels" else c.values for c in (self, other))
        same_rows = self.kind == other.kind and np.array_equal(self.absent, other.absent)
        return same_rows and np.array_equal(a[~self.absent], b[~self.absent])

    def as_kind(self, name: str, kind: str) -> Any:
        """The values as a formula sees them, when the model was fitted to this `kind`."""
        values, own = self.values, self.kind
        if kind == "labels":
            return Factor.of(values)
        if kind in SECONDS and own in SECONDS and (kind == "durations") == (own == "durations"):
            elapsed = values - np.datetime64(0, "s") if own != "durations" else values
            return elapsed / np.timedelta64(SECONDS[kind], "s")
        if kind == "numbers" and own in ("numbers", "logicals"):
            return values
        if kind == "logicals" and (
            own == kind or (own == "numbers" and np.isin(values, (0, 1)).all())
        ):
            return values.astype(bool, copy=False)
        if not len(values):
            return np.zeros(0)
        raise InputError(f"{name} was fitted as {kind}, but now holds {own}.")


def complete_rows(
    columns: Mapping[str, Column], missing: str, excluded: Iterable[int] = ()
) -> AnyArray:
    """Which rows have every value and are not `excluded`. Unless `missing` is "drop", all must."""
    (first, rows), *others = [(name, len(column.absent)) for name, column in columns.items()]
    for name, size in others:
        if size != rows:
            raise InputError(f"{name} has {inputs.count(size, 'row')}, but {first} has {rows}.")
    complete = np.ones(rows, bool)
    complete[list(excluded)] = False
    for name, column in columns.items():
        if (lost := np.count_nonzero(column.absent & complete)) and missing != "drop":
            remedy = ", or pass missing='drop'" if missing == "raise" else ""
            found = inputs.count(lost, "missing or infinite value")
            raise InputError(f"{name} has {found}. Drop or fill those rows{remedy}.")
        complete &= ~column.absent
    return complete


def read_new(data: Any, kinds: Mapping[str, str]) -> tuple[dict[str, Any], int]:
    """New values of the fitted columns, and their number of rows. A lone value serves every row."""
    table = Table(data, "new")
    if not kinds:
        return {}, len(table)
    columns = {name: Column.read(name, table[name]) for name in kinds}
    single = [name for name in kinds if len(columns[name].absent) == 1 and not np.ndim(table[name])]
    rows = next((len(c.absent) for name, c in columns.items() if name not in single), 1)
    for name in single:
        every = np.zeros(rows, int)
        columns[name] = Column(columns[name].values[every], columns[name].absent[every])
    complete_rows(columns, "refuse")
    return {name: columns[name].as_kind(name, kind) for name, kind in kinds.items()}, rows


def _by_row(flags: AnyArray) -> AnyArray:
    return flags.all(1) if flags.ndim == 2 else flags


def _unwrap(raw: Any) -> tuple[Any, Iterable[Any] | None]:
    """A library's column in a form that NumPy reads faithfully, and any levels that it declares."""
    dtype: Any = getattr(raw, "dtype", None)
    if getattr(dtype, "tz", None):
        return raw.tz_convert(None), None
    if hasattr(dtype, "pyarrow_dtype"):
        raw = raw.__arrow_array__()
    if hasattr(getattr(raw, "type", None), "index_type"):  # An Arrow dictionary.
        chunks = getattr(raw, "chunks", [raw])
        return raw.to_pylist(), [level for c in chunks for level in c.dictionary.to_pylist()]
    if nw.dependencies.is_polars_series(raw) and str(dtype).startswith(("Enum", "Categorical")):
        # Polars' own Categorical declares no order.
        declared = dtype.categories if str(dtype).startswith("Enum") else None
        return raw, alphabetical(raw.drop_nulls().unique()) if declared is None else declared
    return raw, None


def _from_items(name: str, items: list[Any], levels: Iterable[Any] | None) -> tuple[Any, AnyArray]:
    """Python objects, read once per distinct value."""
    try:
        position = dict.fromkeys(items, -1)
    except TypeError as error:
        raise InputError(f"{name} must have one value per row, not nested ones.") from error
    present = [item for item in position if not inputs.is_missing(item)]
    position.update((item, i) for i, item in enumerate(present))
    codes = np.fromiter(map(position.__getitem__, items), int, len(items))
    texts = [item for item in present if isinstance(item, str)]
    if not present:
        return np.zeros(len(items)), codes < 0
    if levels is None and not texts:
        return inputs.from_objects(name, np.array(present, object))[codes], codes < 0
    if levels is None and len(texts) < len(present):
        other = next(item for item in present if not isinstance(item, str))
        raise InputError(f"{name} mixes text, such as {texts[0]!r}, with values such as {other!r}.")
    labels = tuple(map(label_of, present))
    order = alphabetical(labels) if levels is None else list(dict.fromkeys(map(label_of, levels)))
    return Factor(codes.clip(0), labels, declared=levels is not None).recoded(order), codes < 0
