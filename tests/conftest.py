import gc
import os
from pathlib import Path

import jax
import numpy as np
import pytest

# Compiling is most of the tests' time. These skip only the tuning and tiling of machine code.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 "
    "--xla_backend_extra_options=xla_cpu_disable_tiled_emitter=1",
)
# For the workers, which inherit it. Each has one core, so more threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
jax.config.update("jax_numpy_rank_promotion", "raise")
# Tracing makes millions of objects that last, which the collector would scan again and again.
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory, worker_id):
    """Let each worker reuse what another has compiled in this run, or in a named cache."""
    own = tmp_path_factory.getbasetemp()
    run = own if worker_id == "master" else own.parent
    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(run / "xla"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(scope="module", autouse=True)
def room_for_programs():
    """Each compiled program holds hundreds of memory maps, and Linux allows a process 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()


@pytest.fixture
def sine():
    """200 points of a sine curve with noise."""
    rng = np.random.default_rng(0)
    x = rng.random(200)
    return x, np.sin(2 * np.pi * x) + 0.3 * rng.standard_normal(200)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one entry whenever JAX compiles."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
