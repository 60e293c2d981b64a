"""Fit replicates a chunk at a time, so that working memory does not grow with their number."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace
from jaxsmooth.fit.problem import Request
from jaxsmooth.linalg.hardware import sizes
from jaxsmooth.status import has_failed, warn

MAX_REPLICATES = 100_000_000
# Below this many fits, a smaller chunk saves too little to be worth compiling.
SMALL_CHUNK = 2048


def weighted_rows_first(request: Request) -> tuple[Request, AnyArray]:
    """Move rows of zero weight behind the others, where no draw reaches. Also returns the order."""
    rows = request.rows
    order = namespace(rows.weights).argsort(rows.weights == 0, stable=True)

    def take(values: AnyArray) -> AnyArray:
        return namespace(values, order).asarray(values)[order]

    plans = tuple(
        replace(plan, x=replace(plan.x, unit=take(plan.x.unit))) for plan in request.plans
    )
    rows = replace(rows, y=take(rows.y), weights=take(rows.weights), layout=take(rows.layout))
    return replace(request, plans=plans, rows=rows), order


def chunk_size(request: Request, asked: int | None, count: int, fits_each: int = 1) -> int:
    """How many of `count` replicates to fit at once, each being `fits_each` fits."""
    if asked is not None:
        return inputs.integer("chunk_size", asked, 1)
    rows, p = len(request.rows.y), sum(plan.k for plan in request.plans)
    elements = rows + 4 * p * p if p else 8 * rows
    enough = SMALL_CHUNK
    while enough < count * fits_each:
        enough *= 4
    return max(min(enough, sizes().chunk_fits, sizes().chunk_elements // elements) // fits_each, 1)


def in_chunks[T](kernel: Callable[[Any, AnyArray], T], shared: Any, count: int, size: int) -> T:
    """Stack `kernel(shared, numbers)` over replicate numbers 0 to count − 1, `size` at a time."""
    starts = np.arange(0, count, size, dtype=np.uint32)
    offsets = np.arange(size, dtype=np.uint32)
    if is_traced(shared):
        stacked = jax.lax.map(lambda start: kernel(shared, start + offsets), starts)
        return jax.tree.map(lambda leaf: jnp.concatenate(leaf)[:count], stacked)
    # A loop in Python compiles once for any number of replicates.
    chunks = [jax.device_get(kernel(shared, start + offsets)) for start in starts]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *chunks)


def report_failures(status: AnyArray, noun: str) -> None:
    """Warn of concrete fits that failed."""
    if not is_traced(status) and (failed := np.count_nonzero(has_failed(np.asarray(status)))):
        warn(
            f"{failed} of {status.size} {noun} failed and are left out of summaries. "
            "Their `status` says why."
        )
