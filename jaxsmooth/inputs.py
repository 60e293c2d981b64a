"""Read arguments as users hold them, and refuse bad ones by name."""

import datetime
import difflib
import numbers
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import narwhals.stable.v2 as nw
import numpy as np

from jaxsmooth.arrays import AnyArray, is_traced, namespace
from jaxsmooth.status import InputError

MAX_COEFFICIENTS = 2000
# The most columns in one basis.
MAX_K = 500
MAX_SMOOTHS = 50


def choice(name: str, value: object, options: Collection[str]) -> str:
    """Return `value` if it is one of `options`."""
    if isinstance(value, str) and value in options:
        return value
    raise InputError(
        f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}."
        + nearest(value, options)
    )


def nearest(value: object, options: Collection[str]) -> str:
    """A sentence that suggests the option most like `value`, if any is."""
    lowered = {option.lower(): option for option in options}
    close = difflib.get_close_matches(str(value).lower(), lowered, n=1)
    return f" Did you mean {lowered[close[0]]!r}?" if close else ""


def integer(name: str, value: object, least: int, most: float = float("inf")) -> int:
    """Return `value` as an int, if it is a whole number within limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or float(value) % 1 != 0:
        raise InputError(f"{name} must be a whole number (static under jit), not {value!r}.")
    whole = int(value if isinstance(value, numbers.Integral) else float(value))
    if not least <= whole <= most:
        limit = f"at least {least}" if whole < least else f"at most {most:,}"
        raise InputError(f"{name} must be {limit}, not {whole}.")
    return whole


def array(name: str, values: Any, times: bool = False) -> AnyArray:
    """Finite numbers, or dates and durations if `times`. JAX arrays stay JAX arrays."""
    if isinstance(values, list | tuple) and namespace(values) is jnp:
        values = jnp.asarray(values)
    if isinstance(values, jax.Array):
        if jnp.iscomplexobj(values):
            raise InputError(f"{name} must be real, not complex.")
        if not is_traced(values):
            _require_finite(name, np.asarray(values))
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        masked = count(np.ma.count_masked(values), "masked value")
        raise InputError(f"{name} has {masked}. Drop or fill those rows.")
    try:
        result = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not rectangular: its rows differ in length.") from error
    if result.dtype.kind in "OUST":
        result = from_objects(name, result)
    if result.dtype.kind not in ("biufMm" if times else "biuf"):
        raise InputError(f"{name} must hold real numbers, not {result.dtype}.")
    _require_finite(name, result)
    return result


def vector(name: str, values: Any, rows: int | None = None, times: bool = False) -> AnyArray:
    """One value per row. A single column counts."""
    result = array(name, values, times)
    if result.ndim == 2 and result.shape[1] == 1:
        result = result[:, 0]
    if result.ndim != 1:
        raise InputError(
            f"{name} must have shape (n,), not {result.shape}. Use jax.vmap for a batch."
        )
    if rows is not None and len(result) != rows:
        raise InputError(
            f"{name} has {count(len(result), 'value')}, "
            f"but the predictors have {count(rows, 'row')}."
        )
    return result


def columns(
    name: str, values: Any, wanted: Sequence[str | None] = ()
) -> list[tuple[str | None, AnyArray]]:
    """Split a vector, matrix or data frame into columns, each with its name if it has one.

    From a data frame, take the `wanted` columns by name when they have names.
    """
    frame = (
        values
        if isinstance(values, np.ndarray | jax.Array)
        else nw.from_native(values, eager_only=True, pass_through=True)
    )
    if isinstance(frame, nw.DataFrame):
        present = {str(column): column for column in frame.columns}
        names = [column for column in wanted if column is not None] or list(present)
        for column in names:
            if column not in present:
                raise InputError(f"{name} has no column {column!r}.{nearest(column, present)}")
        return [
            (c, vector(f"{name}[{c!r}]", frame.get_column(present[c]).to_native(), times=True))
            for c in names
        ]
    result = array(name, values, times=True)
    if result.ndim > 2:
        raise InputError(
            f"{name} must have shape (n,) or (n, d), not {result.shape}. Use jax.vmap for a batch."
        )
    return [(None, column) for column in (result.T if result.ndim == 2 else [result])]


def weights(values: Any, rows: int) -> AnyArray:
    """Non-negative weights, not all zero. None means equal weights."""
    if values is None:
        return np.ones(rows)
    result = vector("weights", values, rows)
    if not is_traced(result):
        known = np.asarray(result)
        if negative := np.count_nonzero(known < 0):
            raise InputError(f"weights has {count(negative, 'negative value')}.")
        if not known.any():
            raise InputError("weights are all zero.")
    return floating(result)


def lam(values: Any, size: int) -> tuple[AnyArray, AnyArray]:
    """One λ per penalty, or None to select all; and which to select, or None for none or all."""
    chosen = None
    if isinstance(values, list | tuple) and any(value is None for value in values):
        chosen = np.array([value is None for value in values])
        values = [1.0 if value is None else value for value in values]
    if values is None:
        return None, None
    result = floating(array("lam", values))
    if result.shape not in [(), (1,), (size,)]:
        raise InputError(
            f"lam must be one number or one per penalty ({size}), not of shape {result.shape}."
        )
    if not is_traced(result) and (np.asarray(result) < 0).any():
        raise InputError("lam must not be negative. Use None to have it selected.")
    if chosen is not None and chosen.all():
        return None, None
    return namespace(result).broadcast_to(result, (size,)), chosen


def labels(name: str, values: Any, rows: int) -> AnyArray:
    """A number for each row's label, in order of first appearance, however labels are stored."""
    if is_traced(values):
        raise InputError(f"{name} must be known before tracing.")
    items = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if items.shape not in [(rows,), (rows, 1)]:
        raise InputError(f"{name} must have one label per row ({rows}), not shape {items.shape}.")
    listed = items.ravel().tolist()
    position = {item: i for i, item in enumerate(dict.fromkeys(listed))}
    if np.ma.is_masked(values) or any(map(is_missing, position)):
        raise InputError(f"{name} has missing values. Every row needs a label.")
    return np.fromiter(map(position.__getitem__, listed), np.int32, rows)


def flag(name: str, value: object) -> bool:
    """True or false. Text is refused, since any text is true."""
    if isinstance(value, numbers.Real | np.bool_) and value in (0, 1):
        return bool(value)
    raise InputError(f"{name} must be true or false, not {value!r:.60}.")


def level(value: object) -> float:
    """A confidence level."""
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def floating(values: AnyArray) -> AnyArray:
    """NumPy numbers as float64; JAX integers and booleans as JAX's default float."""
    if isinstance(values, jax.Array) and jnp.issubdtype(values.dtype, jnp.floating):
        return values
    return values.astype(float)


def from_objects(name: str, values: AnyArray) -> AnyArray:
    """An array of Python objects as logicals, numbers, dates or durations."""
    items = values.ravel().tolist()
    if text := [item for item in items if isinstance(item, str | bytes)]:
        raise InputError(
            f"{name} holds text, such as {text[0]!r}. Convert it to numbers or dates first."
        )
    if missing := sum(map(is_missing, items)):
        raise InputError(f"{name} has {count(missing, 'missing value')}. All must be finite.")
    if all(isinstance(item, bool | np.bool_) for item in items):
        return values.astype(bool)
    if all(isinstance(item, datetime.date) for item in items):
        unit = "us" if any(isinstance(item, datetime.datetime) for item in items) else "D"
        return np.array([_in_utc(item) for item in items], f"M8[{unit}]").reshape(values.shape)
    if all(isinstance(item, datetime.timedelta) for item in items):
        return values.astype("timedelta64[us]")
    try:
        return values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must hold real numbers, not {type(items[0]).__name__}."
        ) from error


def is_missing(item: object) -> bool:
    """Whether a Python object marks a missing value. pandas' NA cannot be compared."""
    return item is None or type(item).__name__ == "NAType" or item != item


def _in_utc(moment: datetime.date) -> datetime.date:
    if isinstance(moment, datetime.datetime) and moment.tzinfo is not None:
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment


def _require_finite(name: str, values: AnyArray) -> None:
    if not np.isfinite(values).all():
        counts = {"missing value": np.isnan(values).sum(), "infinite value": np.isinf(values).sum()}
        found = " and ".join(count(number, noun) for noun, number in counts.items() if number)
        raise InputError(f"{name} has {found}. All must be finite.")


def count(number: Any, noun: str) -> str:
    """A number with its noun."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
