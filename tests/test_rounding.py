"""Problems on which rounding could decide the fit."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsmooth as js


@pytest.mark.filterwarnings("ignore:x has only")
@pytest.mark.parametrize("distinct", [2, 3, 7])
def test_traced_x_with_fewer_values_than_k(sine, distinct):
    x = np.floor(distinct * sine[0])
    Y = sine[1] + 0.3 * np.random.default_rng(1).standard_normal((30, 200))
    fits = jax.jit(jax.vmap(js.smooth, (None, 0)))(x, Y)
    assert_array_equal(fits.status, js.Status.OK)
    assert_allclose(fits.edf, [js.smooth(x, y).edf for y in Y], atol=0.1)
    assert_allclose(fits(x), [js.smooth(x, y)(x) for y in Y], atol=0.01)


def test_weights_that_cover_part_of_the_range(sine):
    x, y = sine
    kernels = np.exp(-0.5 * ((x - np.linspace(0, 1, 30)[:, None]) / 0.03) ** 2)
    halves = np.abs(x - np.linspace(0.2, 0.8, 30)[:, None]) < 0.25
    windows = np.abs(x - np.linspace(0.05, 0.95, 30)[:, None]) < 0.05
    W = np.vstack([halves, kernels, windows])
    exact = [js.smooth(x, y, weights=w) for w in W]
    single = jax.vmap(lambda w: js.smooth(x, y, weights=w))(W)
    assert_array_equal(single.status, js.Status.OK)
    for edf in [np.array([fit.edf for fit in exact]), single.edf]:
        assert ((edf > 1.95) & (edf < 20)).all()
    assert_allclose(single.score[:30], [fit.score for fit in exact[:30]], rtol=0.01)


def test_float32_bootstrap_of_few_rows():
    islands = js.datasets.galapagos()
    x, y = islands["logarea"], islands["Species"]
    reps = js.bootstrap(x, jnp.asarray(y, float), 1000)
    assert reps.n_failed == 0
    assert reps.edf.min() > 1.95
    # With k close to n many scores have two minima, and rounding may tip a close call.
    levels = [0.1, 0.25, 0.4, 0.75, 0.9]
    exact = np.quantile(js.bootstrap(x, y, 1000).edf, levels)
    assert_allclose(np.quantile(reps.edf, levels), exact, rtol=0.03)


def test_float32_smoothing_spline_of_many_rows():
    x, y, _ = js.datasets.gu_wahba(20_000, terms=2)
    fit, exact = js.smooth(x, jnp.asarray(y), basis="ss"), js.smooth(x, y, basis="ss")
    assert_allclose(fit(x), exact(x), atol=1e-3 * y.std())


@pytest.mark.parametrize("lam", [0, 1e-40])
def test_smoothing_spline_interpolates_at_zero(sine, lam):
    with pytest.warns(js.FitWarning, match="interpolates"):
        fit = js.smooth(*sine, basis="ss", lam=lam)
    assert_allclose(fit.edf, 200)
    assert_allclose(fit(sine[0]), sine[1], atol=1e-8)


@pytest.mark.filterwarnings("ignore:x has only")
def test_no_penalty_on_too_few_values_is_refused(sine):
    with pytest.raises(js.InputError, match="larger lam"):
        js.smooth(np.floor(2 * sine[0]), sine[1], lam=0)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_large_basis_keeps_its_smoothest_directions_penalised(sine, convert):
    x, y = sine
    basis = js.bases.p_spline(x, 100)
    assert_allclose(
        js.penalized_fit(basis(x), convert(y), basis.penalties, lam=1e12).edf, 2, atol=1e-3
    )
    fit = js.penalized_fit(basis(x), convert(y), basis.penalties)
    assert_allclose(fit.edf, js.smooth(x, y, basis="ps", k=100).edf, atol=0.02)


def test_traced_penalty_has_the_right_gradient(sine, x64):
    x, y = sine
    basis = js.bases.cubic_regression(x)

    def edf(t):
        return js.penalized_fit(basis(x), y, t * basis.penalties, lam=2.0).edf

    assert_allclose(jax.grad(edf)(1.0), (edf(1.0001) - edf(0.9999)) / 2e-4, rtol=1e-6)


def test_offsets_are_removed_before_float32(sine):
    x, y = np.floor(1000 * sine[0]), sine[1]
    exact = js.smooth(x, y)
    seconds = jnp.asarray(1_700_000_000 + x.astype(int))
    fit = jax.jit(lambda t: js.smooth(t, y + 1e9))(seconds)
    assert_allclose([fit.edf, fit.scale], [exact.edf, exact.scale], rtol=1e-3)
    assert_allclose(js.smooth(seconds, y)(seconds), exact(x), atol=1e-3)


def test_traced_months_need_a_period(sine):
    x, y = sine
    batch = np.stack([np.floor(12 * x) + 1, np.floor(12 * x) / 12, x])
    fits = jax.vmap(lambda x: js.smooth(x, y, basis="cc", k=8))(batch)
    assert_array_equal(fits.status, [js.Status.BAD_INPUT, js.Status.BAD_INPUT, js.Status.OK])


def test_singular_fit_keeps_out_of_a_shared_gradient(sine):
    x, y = sine
    W = np.stack([np.ones(200), np.arange(200) == 0])

    def first(factor):
        return jax.vmap(lambda w: js.smooth(x, factor * y, weights=w)(0.3))(W)[0]

    assert_allclose(jax.jit(jax.grad(first))(1.0), js.smooth(x, y)(0.3), rtol=1e-3)


def test_batch_of_bootstraps(sine):
    x, y = sine
    reps = jax.vmap(lambda y: js.bootstrap(x, y, 64, chunk_size=64))(np.stack([y, 2 * y]))
    assert reps.predict(x[:5]).shape == (2, 64, 5)
    assert_allclose(
        reps.interval(x[:5]).se[1], 2 * js.bootstrap(x, y, 64).interval(x[:5]).se, rtol=0.01
    )


def test_one_named_row_is_matched_by_name():
    x, y, _ = js.datasets.gu_wahba(200, terms=(0, 2))
    frame = pd.DataFrame(x, columns=["a", "b"])
    fit = js.smooth(frame, y, k=10)
    assert_allclose(fit(frame[["b", "a"]].iloc[0]), fit(x)[0])
