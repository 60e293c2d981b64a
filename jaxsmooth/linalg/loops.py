"""Loops shaped for XLA: long recurrences of small steps, and passes over many rows."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from jaxsmooth.linalg.hardware import sizes


def tight_scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    start: Any,
    rows: Any,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[Any, Any]:
    """`lax.scan`, compiled on a CPU as a single loop. `step` must be plain arithmetic.

    Without the hint, a batch of Kalman filters takes about 40% longer.
    """

    def scan(start: Any, rows: Any) -> tuple[Any, Any]:
        return jax.lax.scan(step, start, rows, reverse=reverse, unroll=unroll)

    # XLA would fold a constant argument into the loop, and could then abort on the unused one.
    start, rows = jax.tree.map(jax.lax.optimization_barrier, (start, rows))
    with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
        return jax.jit(scan)(start, rows)


def map_rows(
    function: Callable[[jax.Array], jax.Array], rows: jax.Array, block: int | None = None
) -> jax.Array:
    """Apply a function that treats each row separately, one block at a time."""
    blocks = -(-len(rows) // (block or sizes().block_rows))
    if blocks == 1:
        return function(rows)
    size = -(-len(rows) // blocks)
    shape = jax.eval_shape(function, rows)

    # The last block overlaps the one before it, since slices are clamped to the array.
    def fill(i: jax.Array, result: jax.Array) -> jax.Array:
        block = function(jax.lax.dynamic_slice_in_dim(rows, i * size, size))
        return jax.lax.dynamic_update_slice_in_dim(result, block, i * size, 0)

    return jax.lax.fori_loop(0, blocks, fill, jnp.zeros(shape.shape, shape.dtype))


def sum_rows[T](part: Callable[[int | jax.Array, int], T], n: int, block: int) -> T:
    """Add up `part(start, length)` over blocks that cover n rows."""
    blocks, rest = divmod(n - 1, block)

    def add(i: jax.Array, total: T) -> T:
        return jax.tree.map(jnp.add, total, part(rest + 1 + i * block, block))

    first = part(0, rest + 1)
    return jax.lax.fori_loop(0, blocks, add, first) if blocks else first
