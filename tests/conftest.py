import os

import jax
import numpy as np
import pytest

# Compiling is most of the tests' time. This skips only the tuning of machine code.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
jax.config.update("jax_numpy_rank_promotion", "raise")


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
