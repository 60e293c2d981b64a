"""Recurrences whose steps are too small for XLA to dispatch one operation at a time."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def tight_scan(
    step: Callable[[Any, Any], tuple[Any, Any]], start: Any, rows: Any, reverse: bool = False
) -> tuple[Any, Any]:
    """`lax.scan`, compiled on a CPU as a single loop. `step` must be plain arithmetic.

    Without the hint, JAX 0.10 takes 40 times as long over a Kalman filter.
    """
    with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
        return jax.jit(lambda start, rows: jax.lax.scan(step, start, rows, reverse=reverse))(
            start, rows
        )
