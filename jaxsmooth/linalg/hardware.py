"""How much work to do at once. These sizes affect speed and memory, and no result."""

from typing import NamedTuple

import jax


class Sizes(NamedTuple):
    """A CPU wants blocks that stay in cache. An accelerator wants few and large launches.

    Attributes
    ----------
    block_rows, block_elements : int
        The rows in one pass over a design, and the row products formed at once.
    chunk_fits, chunk_elements : int
        The most fits in a chunk, and the most elements in its main arrays.
    memory : int
        The bytes that one device's chunks may take.
    window : int
        The unfinished searches of a batch that take a step together.
    unroll : int
        The steps of a short recurrence that share one launch.
    """

    block_rows: int
    block_elements: int
    chunk_fits: int
    chunk_elements: int
    memory: int
    window: int
    unroll: int


CPU = Sizes(1 << 10, 1 << 18, 1 << 8, 1 << 20, 1 << 30, 1 << 5, 1)
ACCELERATOR = Sizes(1 << 17, 1 << 24, 1 << 15, 1 << 28, 1 << 33, 1 << 13, 32)


def sizes() -> Sizes:
    """Those for JAX's default device."""
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR
