"""jit, vmap, grad, precision and portability."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsmooth as js
from jaxsmooth.linalg import hardware, stragglers
from jaxsmooth.linalg.tridiagonal import householder

NAMES = ["cr", "ps", "tp", "cc", "ss"]
GRID = np.linspace(0.05, 0.95, 7)
FLOAT32 = 1e-3  # of sd(y)


@pytest.mark.parametrize("name", NAMES)
def test_float32_jit_with_traced_x_matches_float64(sine, name):
    fit = jax.jit(lambda x, y: js.smooth(x, y, basis=name))(*sine)
    assert fit.coef.dtype == jnp.float32
    assert fit.status == js.Status.OK
    assert_allclose(fit(GRID), js.smooth(*sine, basis=name)(GRID), atol=FLOAT32 * sine[1].std())


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", NAMES)
def test_gradient_through_the_selection_of_lam(sine, name):
    data = (*sine, np.linspace(0.5, 2, 200))
    direction = np.random.default_rng(1).standard_normal((3, 200)) * [[1e-2], [1], [1]]

    def loss(x, y, w):
        fit = js.smooth(x, y, weights=w, basis=name)
        return (fit(GRID) ** 2).sum() + fit.edf

    gradient = jax.jit(jax.grad(loss, (0, 1, 2)))(*data)
    for j, h in enumerate([1e-4] * 3):
        move = h * direction * (np.arange(3) == j)[:, None]
        difference = (loss(*(data + move)) - loss(*(data - move))) / (2 * h)
        assert_allclose(gradient[j] @ direction[j], difference, rtol=1e-3)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("axes", [(None, 0, None), (None, None, 0), (None, 0, 0), (0, 0, None)])
def test_vmap_equals_a_loop(sine, axes):
    rng = np.random.default_rng(2)
    batches = [a + 0.05 * rng.random((9, 200)) for a in sine] + [rng.poisson(1.0, (9, 200)) * 1.0]
    arguments = [b if axis == 0 else b[0] for b, axis in zip(batches, axes, strict=True)]
    fits = jax.vmap(lambda x, y, w: js.smooth(x, y, weights=w), axes)(*arguments)
    for i in range(9):
        x, y, w = (a[i] if axis == 0 else a for a, axis in zip(arguments, axes, strict=True))
        assert_allclose(fits(GRID)[i], js.smooth(x, y, weights=w)(GRID), atol=1e-6)


@pytest.mark.parametrize("name", ["cr", "ss"])
def test_bad_lane_spoils_only_itself(sine, name):
    x, y, w = (np.tile(a, (10, 1)) for a in (*sine, np.ones(200)))
    y[1, 5], w[2, 0], w[3], x[4, 9], x[5], w[6, 1:] = np.nan, -1, 0, np.inf, 0.5, 0
    fits = jax.jit(jax.vmap(lambda x, y, w: js.smooth(x, y, weights=w, basis=name)))(x, y, w)
    assert_array_equal(fits.status, [0, *5 * [js.Status.BAD_INPUT], js.Status.SINGULAR, 0, 0, 0])
    assert np.isnan(fits.edf[1:7]).all()
    assert_allclose(fits.edf[7:], js.smooth(*sine, basis=name).edf, atol=0.02)


def test_numpy_data_is_float64_even_inside_jit(sine):
    expected = js.smooth(*sine)
    assert isinstance(expected.coef, np.ndarray)
    assert expected.coef.dtype == expected(GRID).dtype == np.float64
    assert js.smooth(*(a.astype(np.float32) for a in sine)).coef.dtype == np.float64
    assert_allclose(jax.jit(lambda t: js.smooth(*sine)(t))(GRID), expected(GRID), atol=1e-5)
    assert_allclose(jax.grad(expected)(0.3), expected.derivative(0.3), rtol=1e-4)


def test_numpy_x_is_scaled_before_it_meets_float32_y(sine):
    x, y = sine
    fit = jax.jit(lambda y: js.smooth(1.7e9 + 600 * x, y))(y)
    assert_allclose(fit(1.7e9 + 600 * GRID), js.smooth(x, y)(GRID), atol=FLOAT32 * y.std())


def test_import_changes_no_setting():
    code = (
        "import jax; a = dict(jax.config.values); import jaxsmooth; assert a == jax.config.values"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_new_data_do_not_compile_again(sine, compilations):
    x, y = sine
    js.bootstrap(x, y, 300).interval(GRID), js.smooth(x, y)
    compilations.clear()
    js.bootstrap(x[:195], y[:195], 700, seed=3).interval(GRID[:3])
    js.smooth(2 * x[:197], y[:197], weights=x[:197])
    assert not compilations
    jax.jit(lambda t: -t)(1.0)
    assert compilations


@pytest.mark.parametrize("name", NAMES)
def test_lowers_for_accelerators(name):
    shape = jax.ShapeDtypeStruct((100,), jnp.float32)
    job = jax.jit(lambda x, y: js.bootstrap(x, y, 16, basis=name, k=8).coef)
    text = jax.export.export(job, platforms=["cuda", "tpu"])(shape, shape).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert "callback" not in text


@pytest.mark.usefixtures("x64")
def test_portable_reduction_matches_lapack():
    root = np.random.default_rng(3).standard_normal((9, 9))
    _, diagonal, off, _ = jax.lax.linalg.tridiagonal(root @ root.T)
    ours = householder(jnp.asarray(root @ root.T))
    assert_allclose(ours[0], diagonal, rtol=1e-10)
    assert_allclose(ours[1], np.abs(off), rtol=1e-10)


def test_large_batch_finishes_its_slowest_members():
    """Each member counts up to its own limit, which the loop closes over."""
    limits = np.random.default_rng(0).geometric(0.3, (2, 200)).astype(np.int32)

    def total(limit):
        def advance(state):
            return state[0] + 1, state[1] + state[0], state[0] < limit

        return stragglers.iterate(lambda state: state[2], advance, (1, 0, True))[1]

    assert (jax.vmap(total)(limits[0]) == limits[0] * (limits[0] + 1) // 2).all()
    assert (jax.vmap(jax.vmap(total))(limits) == limits * (limits + 1) // 2).all()


def test_accelerator_sizes_give_the_same_replicates(monkeypatch, compilations):
    x, y, _ = js.datasets.gu_wahba(1100, terms=2)
    expected = js.bootstrap(x, y, 2000, k=8)
    monkeypatch.setattr(hardware, "CPU", hardware.ACCELERATOR)
    compilations.clear()
    # The kernels set this themselves. Set outside, it has them traced afresh, with the new sizes.
    with jax.default_matmul_precision("highest"):
        assert_allclose(js.bootstrap(x, y, 2000, k=8).coef, expected.coef, atol=1e-7)
    assert len(compilations) >= 2
