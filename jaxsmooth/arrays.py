"""How values move between NumPy and JAX, and in which precision."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

# A NumPy or a JAX array, in code that serves both.
type AnyArray = Any


STATIC = {"static": True}
SMALLEST_BUCKET = 64


@dataclass_transform(frozen_default=True)
def pytree[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass whose fields are leaves unless their metadata is `STATIC`."""
    return jax.tree_util.register_dataclass(
        dataclasses.dataclass(frozen=True, eq=False, repr=cls.__repr__ is object.__repr__)(cls)
    )


def precise[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Trace `function` with full-precision products: accelerators round float32 ones by default."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return wrapped


def is_traced(*trees: object) -> bool:
    """Whether any leaf is abstract, so that its value cannot be checked."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: object) -> ModuleType:
    """`jax.numpy` if any leaf is a JAX array, and `numpy` otherwise."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def bucket(rows: int) -> int:
    """Round up to one of four sizes per octave, so that a new n rarely compiles."""
    step = 1 << max((rows - 1).bit_length() - 3, 0)
    return max(-(-rows // step) * step, SMALLEST_BUCKET)


def pad(values: AnyArray, rows: int, fill: AnyArray = 0) -> AnyArray:
    """Lengthen the first axis to `rows`."""
    xp = namespace(values, fill)
    extra = xp.full((rows - len(values), *values.shape[1:]), fill, values.dtype)
    return xp.concatenate([values, extra])


@dataclasses.dataclass(frozen=True)
class Precision:
    """The dtype of one call, and whether its results go back as NumPy."""

    dtype: np.dtype[Any]
    on_host: bool

    @classmethod
    def of(cls, *inputs: object) -> "Precision":
        """Float64 NumPy for host data; otherwise the JAX inputs' dtype, float32 at least."""
        arrays = [leaf for leaf in jax.tree.leaves(inputs) if isinstance(leaf, jax.Array)]
        if not arrays:
            return HOST
        floats = [a.dtype for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
        return cls(
            np.dtype(jnp.result_type(np.float32, *floats) if floats else jnp.result_type(float)),
            False,
        )

    def cast[T](self, tree: T) -> T:
        """Give every floating leaf this dtype."""

        def convert(leaf: AnyArray) -> AnyArray:
            dtype = getattr(leaf, "dtype", self.dtype)
            if dtype == self.dtype or not jnp.issubdtype(dtype, jnp.floating):
                return leaf
            return leaf.astype(self.dtype)

        return jax.tree.map(convert, tree)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Run host data eagerly in float64, even inside the caller's `jit`."""
        if self.on_host:
            with jax.enable_x64(True), jax.core.eval_context():
                yield
        else:
            yield

    def run[T](self, kernel: Callable[..., T], *args: object, **static: object) -> T:
        """Call a jitted kernel in this precision."""
        with self.scope():
            result = kernel(*self.cast(args), **static)
        return jax.tree.map(_to_host if self.on_host else jnp.asarray, result)


HOST = Precision(np.dtype(np.float64), on_host=True)


def each_fit[T, R](batch: T, function: Callable[[T], R]) -> R:
    """`jax.vmap` over a batch of results, in float64 if they are NumPy's."""
    return Precision.of(batch).run(jax.vmap(function), batch)


def _to_host(leaf: AnyArray) -> AnyArray:
    """A writable NumPy array, or a scalar."""
    return (leaf if isinstance(leaf, np.ndarray) else np.array(leaf))[()]
