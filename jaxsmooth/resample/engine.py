"""Run numbered replicates a chunk at a time, on all cores or devices, within a memory budget."""

import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tqdm import tqdm

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, Precision, is_traced
from jaxsmooth.linalg.hardware import sizes
from jaxsmooth.resample.checkpoint import Block, Checkpoint
from jaxsmooth.status import InputError, Status, has_failed, warn

MAX_REPLICATES = 100_000_000
# Below this many fits, a smaller chunk saves too little to be worth compiling.
SMALL_CHUNK = 2048
# Below this many, a shorter chunk loses more in shared work than it gains by staying in cache.
SHORT_CHUNK = 32
# The most bytes of results that a run keeps.
MAX_KEPT = 16 << 30
# In seconds: how long a run lasts before it shows its progress.
PATIENCE = 2.0
AXIS = "replicates"

#: `apply(stage, shared, batch)` is `stage(shared, batch)`, compiled and spread over the devices.
type Apply = Callable[[Callable[[Any, Any], Any], Any, Any], Any]


class Run(TypedDict, total=False):
    """How a run is carried out. None of this changes its draws. See `Engine`."""

    chunk_size: int | None
    memory: float | None
    devices: Sequence[Any] | None
    progress: bool | None
    checkpoint: str | os.PathLike[str] | None


class Cost(NamedTuple):
    """One replicate's `footprint` in bytes at most, and the `elements` in its main arrays.

    A `light` one takes so little time that its chunks can be longer.
    """

    footprint: int
    elements: int
    light: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """`chunk(apply, shared, batch)` gives the results of a batch of replicates.

    The batch holds their numbers, or their rows of `given`. `identity` gives the arrays and text by
    which a checkpoint knows its job.
    """

    chunk: Callable[[Apply, Any, AnyArray], Block]
    shared: Any
    count: int
    cost: Cost
    precision: Precision
    identity: Callable[[], Any]
    given: Any = None
    noun: str = "replicates"


@dataclass(frozen=True, eq=False)
class Engine:
    """The options of a run.

    Attributes
    ----------
    chunk_size : int, optional
        The replicates that a core or a device fits at once. By default it follows from `memory`.
    memory : number, optional
        The bytes of working memory for each device: 1 GiB on a CPU and 8 GiB on an accelerator.
    devices : sequence of JAX devices, optional
        By default, all local ones. With `jax.devices()`, every host must make the same call.
    progress : bool, optional
        By default a bar shows on long runs, if standard error is a terminal.
    checkpoint : path, optional
        A folder in which replicates are saved as they finish, and from which a run resumes.
    """

    chunk_size: int | None = None
    memory: float | None = None
    devices: Sequence[Any] | None = None
    progress: bool | None = None
    checkpoint: str | os.PathLike[str] | None = None

    @classmethod
    def read(cls, options: Run) -> "Engine":
        """Check the options."""
        for name in options.keys() - Run.__annotations__.keys():
            hint = inputs.nearest(name, Run.__annotations__)
            raise TypeError(f"Unexpected keyword argument {name!r}.{hint}")
        given: dict[str, Any] = {name: v for name, v in options.items() if v is not None}
        for name in given.keys() & {"chunk_size", "memory"}:
            given[name] = inputs.integer(name, given[name], 1)
        if "progress" in given:
            given["progress"] = inputs.flag("progress", given["progress"])
        devices = given.get("devices", jax.local_devices())
        if not (isinstance(devices, Sequence) and devices and set(devices) <= _known(devices[0])):
            raise InputError("devices must be a list of JAX devices, such as jax.devices().")
        if not isinstance(given.get("checkpoint", ""), str | os.PathLike):
            raise InputError("checkpoint must be the path of a folder.")
        return cls(**given)

    def collect(self, job: Job) -> Block:
        """All results, with the replicate axis first. Failed fits are reported."""
        if is_traced(job.shared):
            return self._traced(job)
        results: Block = {}
        done = 0
        for block in self.blocks(job):
            if not results:
                _require_room(block, job.count)
                results = {
                    k: np.empty((job.count, *a.shape[1:]), a.dtype) for k, a in block.items()
                }
            for name, values in block.items():
                results[name][done : done + len(values)] = values
            done += length(block)
        return results if job.precision.on_host else jax.tree.map(jnp.asarray, results)

    def blocks(self, job: Job) -> Iterator[Block]:
        """The results in order, as NumPy, a few chunks in memory at a time."""
        devices = self._devices()
        hosts = len({device.process_index for device in devices}) > 1
        return self.follow(job, functools.partial(self._compute, job, devices), hosts)

    def follow(
        self, job: Job, compute: Callable[[int], Iterator[Block]], hosts: bool = False
    ) -> Iterator[Block]:
        """What a checkpoint has, then what `compute` gives from there on, with progress."""
        store = Checkpoint(self.checkpoint, job, hosts)
        hidden = None if self.progress is None else not self.progress
        delay, failed, separated = PATIENCE * (not self.progress), 0, 0
        with tqdm(desc=job.noun, total=job.count, disable=hidden, delay=delay, unit="") as bar:
            for block in store.blocks(compute):
                status = block.get("status", np.zeros(0))
                failed += int(has_failed(status).sum())
                separated += int((status == Status.SEPARATED).sum())
                bar.update(length(block))
                yield block
        if failed:
            warn(
                f"{failed} of {job.count} {job.noun} failed and are left out of summaries. "
                "Their `status` says why."
            )
        if separated:
            warn(
                f"Separation in {separated} of {job.count} {job.noun}: some of their means run to "
                "the edge of their range. They are kept, and make limits there very wide."
            )

    def size(self, job: Job, workers: int = 1) -> int:
        """The replicates in one worker's chunk. Few sizes occur, so that few compile."""
        if self.chunk_size:
            return self.chunk_size
        room = int(self.memory or sizes().memory) // (workers * job.cost.footprint)
        enough = SMALL_CHUNK
        while enough < job.count // len(self._devices()):
            enough *= 4
        room = min(room, max(sizes().chunk_elements // job.cost.elements, SHORT_CHUNK))
        return min(enough, sizes().chunk_fits << job.cost.light, 1 << max(room.bit_length() - 1, 0))

    def _devices(self) -> Sequence[Any]:
        default = jax.config.jax_default_device
        if self.devices is None and default is not None:
            return jax.local_devices(backend=default) if isinstance(default, str) else [default]
        return self.devices or jax.local_devices()

    def _compute(self, job: Job, devices: Sequence[Any], first: int) -> Iterator[Block]:
        """Each worker thread runs whole chunks, since XLA keeps small products on one core."""
        mesh = Mesh(np.array(devices), AXIS) if len(devices) > 1 else None
        workers = 1 if mesh else _cores() if devices[0].platform == "cpu" else 2
        workers = min(workers, max(int(self.memory or sizes().memory) // job.cost.footprint, 1))
        size, x64 = self.size(job, workers) * len(devices), job.precision.dtype == np.float64
        x64 |= jax.config.jax_enable_x64

        @contextlib.contextmanager
        def scope() -> Iterator[None]:
            with jax.enable_x64(x64), jax.default_device(None if mesh else devices[0]):
                yield

        def place() -> Any:
            if not mesh:
                return jax.device_put(job.shared, devices[0])
            everywhere = NamedSharding(mesh, PartitionSpec())
            return jax.tree.map(
                lambda a: jax.make_array_from_callback(a.shape, everywhere, a.__getitem__),
                jax.tree.map(np.asarray, job.shared),
            )

        def work(start: int) -> Block:
            stop = min(start + size, job.count)
            batch = np.arange(start, start + size, dtype=np.uint32)
            if job.given is not None:
                rows = slice(start, stop) if stop - start == size else np.minimum(batch, stop - 1)
                batch = jax.tree.map(lambda values: values[rows], job.given)
            block = job.chunk(functools.partial(_apply, mesh=mesh), shared, batch)
            block = _gather(block, mesh) if mesh else block
            return {name: np.asarray(a)[: stop - start] for name, a in block.items()}

        with ThreadPoolExecutor(workers) as pool:
            shared = pool.submit(scope()(place)).result()
            futures = (pool.submit(scope()(work), start) for start in range(first, job.count, size))
            running = collections.deque(itertools.islice(futures, 2 * workers))
            try:
                while running:
                    yield running.popleft().result()
                    running.extend(itertools.islice(futures, 1))
            finally:
                pool.shutdown(cancel_futures=True)

    def _traced(self, job: Job) -> Block:
        if self.checkpoint or self.devices:
            raise InputError("checkpoint and devices cannot be used under jit, vmap or grad.")
        size = self.size(job) if self.chunk_size else min(self.size(job), job.count)
        numbers = np.arange(size, dtype=np.uint32)
        stacked = jax.lax.map(
            lambda start: job.chunk(_apply, job.shared, start + numbers),
            np.arange(0, job.count, size, dtype=np.uint32),
        )
        return {
            name: a.reshape(len(a) * size, *a.shape[2:])[: job.count] for name, a in stacked.items()
        }


def length(block: Block) -> int:
    """The number of replicates in a block."""
    return len(next(iter(block.values())))


def regroup(blocks: Iterable[Block], size: int) -> Iterator[Block]:
    """The same replicates in blocks of one size, so that sums do not depend on the chunks."""
    waiting: list[Block] = []
    for block in blocks:
        waiting.append(block)
        while sum(map(length, waiting)) >= size:
            whole = _join(waiting)
            yield {name: a[:size] for name, a in whole.items()}
            waiting = [{name: a[size:] for name, a in whole.items()}]
    if sum(map(length, waiting)):
        yield _join(waiting)


def _join(blocks: list[Block]) -> Block:
    return blocks[0] if len(blocks) == 1 else jax.tree.map(lambda *a: np.concatenate(a), *blocks)


@functools.partial(jax.jit, static_argnames=("stage", "mesh"))
def _apply(stage: Callable[[Any, Any], Any], shared: Any, batch: Any, mesh: Any = None) -> Any:
    if mesh:
        split = PartitionSpec(AXIS)
        specs: Any = {"in_specs": (PartitionSpec(), split), "out_specs": split}
        stage = jax.shard_map(stage, mesh=mesh, check_vma=False, **specs)
    return stage(shared, batch)


@functools.partial(jax.jit, static_argnames="mesh")
def _gather(block: Block, mesh: Mesh) -> Block:
    """Give every host all of a chunk's results."""
    return jax.lax.with_sharding_constraint(block, NamedSharding(mesh, PartitionSpec()))


def _cores() -> int:
    # CUDA images have Python 3.12, which counts only the whole machine's cores.
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


def _known(device: Any) -> set[Any]:
    return set(jax.devices(device.platform)) if isinstance(device, jax.Device) else set()


def _require_room(block: Block, count: int) -> None:
    if (total := count * sum(a[:1].nbytes for a in block.values())) > MAX_KEPT:
        raise InputError(
            f"These results would take {total / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_KEPT >> 30}. Ask for fewer, or bootstrap with keep=False."
        )
