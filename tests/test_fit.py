"""Fits and the λ search against direct linear algebra."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from oracle import direct, lowest_score
from scipy.linalg import block_diag
from scipy.optimize import minimize, minimize_scalar

import jaxsmooth as js

BASES = {
    "cr": js.bases.cubic_regression,
    "ps": js.bases.p_spline,
    "tp": js.bases.thin_plate,
    "cc": js.bases.cyclic,
}


@pytest.mark.parametrize("name", BASES)
def test_smooth_and_penalized_fit_solve_the_stated_problem(sine, name):
    x, y = sine
    w, basis = np.linspace(0.2, 5, 200), BASES[name](x)
    expected = direct(basis(x), y, basis.penalties, 0.7, w)
    for fit in [
        js.smooth(x, y, basis=name, weights=w, lam=0.7),
        js.penalized_fit(basis(x), y, basis.penalties, weights=w, lam=0.7),
    ]:
        assert_allclose(fit.coef, expected.coef, atol=1e-8)
        assert_allclose([fit.edf, fit.score], [expected.edf, expected.score], rtol=1e-8)
        assert fit.status == js.Status.OK == 0


@pytest.mark.parametrize("name", [*BASES, "ss"])
def test_derivatives_match_differences(sine, name):
    fit, grid, h = js.smooth(*sine, basis=name), np.linspace(-0.3, 1.3, 23), 1e-6
    slope = (fit(grid + h) - fit(grid - h)) / (2 * h)
    bend = (fit.derivative(grid + h) - fit.derivative(grid - h)) / (2 * h)
    assert_allclose(fit.derivative(grid), slope, atol=1e-6)
    assert_allclose(fit.derivative(grid, 2), bend, atol=1e-4)


@pytest.mark.parametrize("n", [24, 60])
def test_search_finds_the_global_minimum(n):
    """Two frequencies give many of these scores more than one minimum."""
    rng = np.random.default_rng(n)
    for _ in range(40):
        x = rng.random(n)
        y = np.sin(4 * x) + rng.random() * np.sin(35 * x) + rng.normal(0, 0.3, n)
        basis = js.bases.cubic_regression(x)
        assert js.smooth(x, y).score <= lowest_score(basis(x), y, basis.penalties) * (1 + 1e-6)


def test_smoothing_spline_equals_its_dense_basis(sine):
    x, y = sine[0].round(2), sine[1]
    basis = js.bases.smoothing_spline(x)
    fit, dense = js.smooth(x, y, basis="ss"), js.penalized_fit(basis(x), y, basis.penalties)
    assert_allclose(basis.knots, np.unique(x), atol=1e-12)
    assert_allclose(fit.lam, dense.lam, rtol=1e-4)
    assert_allclose(fit(x), dense.fitted, atol=1e-6)


def test_overlapping_penalties_are_selected_jointly():
    rng = np.random.default_rng(2)
    a, b = rng.random((2, 300))
    y = np.sin(5 * a) * np.cos(3 * b) + rng.normal(0, 0.2, 300)
    A, B = js.bases.cubic_regression(a, 6), js.bases.cubic_regression(b, 5)
    X = (A(a)[:, :, None] * B(b)[:, None, :]).reshape(300, -1)
    S = [np.kron(A.penalties[0], np.eye(5)), np.kron(np.eye(6), B.penalties[0])]
    fit = js.penalized_fit(X, y, S)
    best = minimize(
        lambda t: direct(X, y, S, np.exp(t)).score, [0, 0], method="Nelder-Mead", tol=1e-9
    )
    assert_allclose(fit.lam, np.exp(best.x), rtol=1e-3)
    assert_allclose(fit.coef, direct(X, y, S, fit.lam).coef, atol=1e-8)
    assert_allclose(js.penalized_gcv_score(X, y, S)(best.x), best.fun, rtol=1e-9)


def test_no_penalty_is_least_squares(sine):
    x, y = sine
    X = np.vander(x, 5)
    fit = js.penalized_fit(X, y, [], offset=np.exp(x))
    assert_allclose(fit.coef, np.linalg.lstsq(X, y - np.exp(x))[0], rtol=1e-10)
    assert_allclose(fit.fitted, X @ fit.coef + np.exp(x), atol=1e-12)
    assert_allclose(fit.edf, 5)


def test_aliased_column_is_zero_and_flagged(sine):
    x, y = sine
    basis = js.bases.cubic_regression(x)
    with pytest.warns(js.FitWarning, match="aliased"):
        fit = js.penalized_fit(np.c_[x, basis(x)], y, block_diag(0, basis.penalties[0]))
    assert fit.status == js.Status.ALIASED
    assert_allclose(fit.fitted, js.smooth(x, y)(x), atol=1e-6)


def test_ridge_with_more_columns_than_rows():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((40, 60))
    y = X[:, :3].sum(1) + 3 * rng.standard_normal(40)
    fit = js.penalized_fit(X, y, np.eye(60), lam=25.0)
    assert_allclose(fit.coef, direct(X, y, [np.eye(60)], 25.0).coef, atol=1e-10)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", ["cr", "ss"])
def test_optax_can_drive_the_score(sine, name):
    score, optimiser = js.gcv_score(*sine, basis=name), optax.adam(0.2)

    def step(state, _):
        update, moments = optimiser.update(jax.grad(score)(state[0]), state[1])
        return (state[0] + update, moments), None

    (log_lam, _), _ = jax.lax.scan(step, (score.start, optimiser.init(score.start)), length=400)
    assert_allclose(np.exp(log_lam), js.smooth(*sine, basis=name).lam, rtol=1e-3)


def test_selected_lam_minimises_the_weighted_score(sine):
    x, y = sine
    w, basis = np.linspace(0.1, 9, 200), js.bases.p_spline(x)
    best = minimize_scalar(
        lambda t: direct(basis(x), y, basis.penalties, np.exp(t), w).score, (0, 5)
    )
    assert_allclose(js.smooth(x, y, basis="ps", weights=w).lam, np.exp(best.x), rtol=1e-4)


def test_gu_wahba():
    x, y, truth = js.datasets.gu_wahba(5000, terms=(0, 1), noise=0.5, seed=1)
    assert_allclose(truth, 2 * np.sin(np.pi * x[:, 0]) + np.exp(2 * x[:, 1]))
    assert_allclose((y - truth).std(), 0.5, rtol=0.03)
    keys = jax.random.split(jax.random.key(0), 3)
    assert jax.vmap(lambda key: js.datasets.gu_wahba(10, terms=2, seed=key))(keys).y.shape == (
        3,
        10,
    )
