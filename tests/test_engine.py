"""Chunks, memory, streams, progress, checkpoints, devices and hosts."""

import os
import shutil
import socket
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsmooth as js
from jaxsmooth.resample import engine

SETUP = """
import sys, jax, numpy as np, jaxsmooth as js
x, y, _ = js.datasets.gu_wahba(200, terms=2)
m = js.lm("y ~ ns(x, 3)", {"x": x, "y": y})
"""


@pytest.fixture
def m():
    names = {}
    exec(SETUP, names)
    return names["m"]


def launch(code, *arguments):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], env=environment)


def test_a_stream_gives_the_same_bands_in_flat_memory(m):
    new = {"x": np.linspace(0, 1, 9)}
    kept, stream = m.bootstrap(10_000), m.bootstrap(10_000, keep=False)
    ours, theirs = (reps.interval(new, simultaneous=True) for reps in (stream, kept))
    assert_array_equal(ours.lower, theirs.lower)
    # No replicate is wild enough to be pulled in away from the ends.
    spread = kept.predict(new).std(0, ddof=1) * np.sqrt(200 / 199)
    assert_allclose(ours.se[2:-2], np.maximum(spread, m.interval(new).se)[2:-2], rtol=1e-9)
    assert_array_equal(np.vstack([block.coef for block in stream]), kept.coef)

    def peak(count):
        tracemalloc.start()
        m.bootstrap(count, keep=False).interval(new)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    # Kept, a replicate would take 52 bytes.
    assert peak(110_000) - peak(10_000) < 5 * 100_000


def test_chunks_keep_to_the_memory_budget(m, monkeypatch):
    needs, apply = [], engine._apply

    def measured(stage, shared, batch, mesh=None):
        memory = apply.lower(stage, shared, batch).compile().memory_analysis()
        needs.append(memory.temp_size_in_bytes + memory.output_size_in_bytes)
        return apply(stage, shared, batch)

    expected = m.bootstrap(100).coef
    monkeypatch.setattr(engine, "_apply", measured)
    assert_allclose(m.bootstrap(100, memory=500_000).coef, expected, atol=1e-10)
    assert 20_000 < max(needs) < 500_000


def test_progress_is_quiet_off_a_terminal(m, capsys, monkeypatch):
    monkeypatch.setattr(engine, "PATIENCE", 0)
    m.bootstrap(300)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    m.bootstrap(300)
    assert "300/300" in capsys.readouterr().err
    with pytest.raises(TypeError, match="Did you mean 'progress'"):
        m.bootstrap(progres=False)


def test_a_killed_run_resumes_with_the_same_result(m, tmp_path):
    run = launch(SETUP + "m.bootstrap(10**8, checkpoint=sys.argv[1])", tmp_path)
    while not [*tmp_path.glob("*.npz")] and run.poll() is None:
        time.sleep(0.05)
    run.kill()
    assert run.wait() != 0
    first = min(tmp_path.glob("*.npz"))
    saved, written = max(int(path.stem[-9:]) for path in tmp_path.glob("*.npz")), first.stat()
    resumed = m.bootstrap(saved + 500, checkpoint=tmp_path)
    assert_allclose(resumed.coef, m.bootstrap(saved + 500).coef, atol=1e-10)
    assert first.stat().st_mtime_ns == written.st_mtime_ns
    assert max(tmp_path.glob("*.npz")).name == f"replicates-{saved:09}-{saved + 500:09}.npz"


def test_a_checkpoint_serves_only_its_own_run(m, tmp_path):
    expected = m.bootstrap(300, checkpoint=tmp_path).coef
    assert_array_equal(m.bootstrap(20, checkpoint=tmp_path).coef, expected[:20])
    edited = m.update(data={"x": m.call.data["x"], "y": np.r_[0, m.call.data["y"][1:]]})
    for model, options in [(m, {"seed": 1}), (m, {"kind": "bayesian"}), (edited, {})]:
        with pytest.raises(js.InputError, match="belongs to other data"):
            model.bootstrap(300, checkpoint=tmp_path, **options)
    (path,) = tmp_path.glob("*.npz")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(js.InputError, match="is damaged"):
        m.bootstrap(300, checkpoint=tmp_path)


def test_a_version_1_checkpoint_opens(tmp_path):
    m = js.lm("y ~ x", {"x": np.arange(200.0), "y": np.arange(200.0) % 7})
    shutil.copytree(Path(__file__).parent / "reference" / "checkpoint-1", tmp_path / "run")
    resumed = m.bootstrap(8, checkpoint=tmp_path / "run")
    assert_allclose(resumed.coef, m.bootstrap(8).coef, atol=1e-10)
    assert (tmp_path / "run" / "replicates-000000005-000000008.npz").exists()


SPREAD = """
import sys, jax
jax.config.update("jax_num_cpu_devices", int(sys.argv[2]))
if sys.argv[3:]:
    local = dict(cluster_detection_method="deactivate", coordinator_bind_address=sys.argv[3])
    jax.distributed.initialize(sys.argv[3], 2, int(sys.argv[4]), **local)
{setup}
run = {{"devices": jax.devices()}} if sys.argv[3:] else {{}}
np.savez(
    sys.argv[1],
    pairs=m.bootstrap(100, chunk_size=7, checkpoint=sys.argv[1] + ".run", **run).coef,
    refit=m.refit(y=y * np.arange(1, 31)[:, None], chunk_size=4, **run).coef,
    folds=m.cross_validate(5, 7, chunk_size=7, **run).errors,
)
if not sys.argv[3:]:
    np.save(sys.argv[1] + ".npy", js.bootstrap(x, y, 200, chunk_size=64).edf)
"""


def check_spread(m, path):
    found = np.load(path)
    assert_allclose(found["pairs"], m.bootstrap(100).coef, atol=1e-10)
    assert_allclose(found["refit"], m.coef * np.arange(1, 31)[:, None], atol=1e-9)
    assert_allclose(found["folds"], m.cross_validate(5, 7).errors)


def test_three_devices_give_the_same_replicates(m, tmp_path):
    assert launch(SPREAD.format(setup=SETUP), tmp_path / "a.npz", 3).wait() == 0
    check_spread(m, tmp_path / "a.npz")
    expected = js.bootstrap(m.call.data["x"], m.call.data["y"], 200).edf
    assert_allclose(np.load(tmp_path / "a.npz.npy"), expected, rtol=1e-7)


def test_two_hosts_give_the_same_replicates(m, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    code = SPREAD.format(setup=SETUP)
    hosts = [launch(code, tmp_path / f"{i}.npz", 2, address, i) for i in range(2)]
    try:
        assert [host.wait(300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    for i in range(2):
        check_spread(m, tmp_path / f"{i}.npz")


def test_a_run_leaves_the_precision_alone(m):
    for _ in m.bootstrap(10, keep=False):
        assert not jax.config.jax_enable_x64
