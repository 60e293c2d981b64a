"""Finished replicates on disk, as a folder of .npz files that each appear whole or not at all."""

import hashlib
import os
import re
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxsmooth.arrays import AnyArray
from jaxsmooth.status import InputError

if TYPE_CHECKING:
    from jaxsmooth.resample.engine import Job

#: Results by name, each with the replicate axis first.
type Block = dict[str, AnyArray]

FORMAT = 1
NAME = re.compile(r"replicates-(\d{9})-(\d{9})\.npz")
# A file is written once this many seconds of work, or bytes of results, are waiting.
SECONDS, BYTES = 2.0, 1 << 26


class Checkpoint:
    """The folder of one job, or nothing if `path` is None. Several `hosts` may share the job."""

    def __init__(self, path: str | os.PathLike[str] | None, job: "Job", hosts: bool) -> None:
        self.folder = Path(path).expanduser() if path else None
        self.count, self.hosts = job.count, hosts
        if path or hosts:
            self.key = _digest([job.identity(), job.precision.dtype.name, job.given])
        if hosts:
            keys = multihost_utils.process_allgather(np.frombuffer(self.key.encode(), np.uint8))
            if (keys != keys[:1]).any():
                raise InputError("The hosts were given different data, options or seeds.")

    def blocks(self, compute: Callable[[int], Iterator[Block]]) -> Iterator[Block]:
        """Read what is saved, then `compute` the rest from the first missing number, saving it."""
        if not self.folder:
            yield from compute(0)
            return
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"checkpoint must be a folder, and {self.folder} is a file.")
        self.folder.mkdir(parents=True, exist_ok=True)
        files = sorted(
            (int(match[1]), int(match[2]), path)
            for path in self.folder.iterdir()
            if (match := NAME.fullmatch(path.name))
        )
        saved = 0
        for start, stop, path in files:
            self._read(path, whole=False)
            saved = max(saved, min(stop, self.count)) if start <= saved else saved
        if self.hosts:
            saved = int(multihost_utils.process_allgather(np.int32(saved)).min())
        done = 0
        for start, stop, path in files:
            if start <= done < (end := min(stop, saved)):
                yield {k: a[done - start : end - start] for k, a in self._read(path).items()}
                done = end
        if done < self.count:
            yield from self._save(compute(done), done, self.folder)

    def _save(self, blocks: Iterator[Block], start: int, folder: Path) -> Iterator[Block]:
        waiting: list[Block] = []
        last, size = time.monotonic(), 0
        try:
            for block in blocks:
                waiting.append(block)
                size += sum(a.nbytes for a in block.values())
                if time.monotonic() - last > SECONDS or size > BYTES:
                    start, waiting = self._write(waiting, start, folder), []
                    last, size = time.monotonic(), 0
                yield block
        finally:
            if waiting:
                self._write(waiting, start, folder)

    def _write(self, blocks: list[Block], start: int, folder: Path) -> int:
        arrays: Any = {f"data/{k}": np.concatenate([b[k] for b in blocks]) for k in blocks[0]}
        stop = start + len(next(iter(arrays.values())))
        partial = folder / f".{uuid.uuid4().hex}.partial"
        with partial.open("xb") as file:
            np.savez(file, format=FORMAT, job=self.key, **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(folder / f"replicates-{start:09}-{stop:09}.npz")
        return stop

    def _read(self, path: Path, whole: bool = True) -> Block:
        try:
            with path.open("rb") as stream, np.load(stream) as file:
                version, key = int(file["format"]), str(file["job"])
                block = {k[5:]: file[k] for k in file if whole and k.startswith("data/")}
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise InputError(f"{path} is damaged. Delete it to compute its part again.") from error
        if version > FORMAT:
            raise InputError(f"{path} was written by a newer jaxsmooth. Upgrade to resume from it.")
        if key != self.key:
            raise InputError(
                f"The checkpoint {path.parent} belongs to other data, options or another seed. "
                "Give each run its own folder."
            )
        return block


def _digest(tree: Any) -> str:
    """A hash of arrays and text. Addresses, which change from run to run, are left out."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, np.ndarray | np.generic | jax.Array):
            array = np.asarray(leaf)
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).view(np.uint8))
        else:
            digest.update(re.sub(r" at 0x\w+", "", repr(leaf)).encode())
    return digest.hexdigest()
