"""Families and criteria through the array functions, and under JAX's transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import stored
from scipy import optimize

import jaxsmooth as js

STORED = stored("gams")
SIM = {name: np.array(column) for name, column in STORED["sim"].items()}
X = np.column_stack([SIM["a"], SIM["b"]])


def by_mgcv(formula, family, method, **options):
    wanted = {"formula": formula, "family": family, "method": method, "options": options}
    return next(
        c["r"] for c in STORED["cases"] if all(c.get(k, {}) == v for k, v in wanted.items())
    )


def assert_matches(fit, fitted, r):
    assert fit.status == js.Status.OK
    assert_allclose(fitted[r["rows"]], r["fitted"], atol=1e-3 * np.std(r["fitted"]))
    assert_allclose(
        [fit.edf - 1, fit.score, fit.scale], [np.sum(r["edf"]), r["score"], r["scale"]], atol=1e-3
    )


@pytest.mark.parametrize(
    ("y", "family", "method"),
    [("y", "gaussian", "ML"), ("yes", "binomial", "GCV.Cp"), ("clumped", "nb", "GCV.Cp")],
)
def test_smooth_equals_mgcv(y, family, method):
    fit = js.smooth(X, SIM[y], basis="tp", k=10, family=family, method=method)
    r = by_mgcv(f"{y} ~ s(a) + s(b)", family, method)
    assert_matches(fit, fit(X), r)
    assert_allclose(fit.lam, r["lam"], rtol=0.01)
    assert_allclose(list(fit.theta.values()), r.get("theta", []), rtol=1e-3)


def test_smooth_takes_gamma_weights_and_select():
    fit = js.smooth(X, SIM["y"], basis="tp", k=10, method="REML", gamma=1.4, weights=SIM["w"])
    assert_matches(
        fit, fit(X), by_mgcv("y ~ s(a) + s(b)", "gaussian", "REML", gamma=1.4, weights="w")
    )
    wider = np.column_stack([X, SIM["c"]])
    fit = js.smooth(wider, SIM["y"], basis="tp", k=10, method="REML", select=True)
    assert_matches(
        fit, fit(wider), by_mgcv("y ~ s(a) + s(b) + s(c)", "gaussian", "REML", select=True)
    )


def test_some_lam_are_held(x64):
    fit = js.smooth(X, SIM["y"], basis="tp", k=10, lam=[0.5, None])
    assert_matches(fit, fit(X), by_mgcv("y ~ s(a) + s(b)", "gaussian", "GCV.Cp", sp=[0.5, -1]))
    assert fit.lam[0] == pytest.approx(0.5, rel=1e-14)


@pytest.mark.parametrize(
    ("formula", "family", "method"),
    [("y ~ te(a, b)", "gaussian", "ML"), ("count ~ te(a, b) + s(g, bs = 're')", "poisson", "REML")],
)
def test_penalized_fit_takes_overlapping_penalties(formula, family, method):
    m = js.gam(formula, SIM, family=family, method=method)
    y = SIM[formula.split()[0]]
    fit = js.penalized_fit(m.design_matrix(), y, m.penalties, family=family, method=method)
    assert_matches(fit, fit.fitted, by_mgcv(formula, family, method))


def test_penalized_fit_without_penalties_is_a_glm():
    m = js.lm("count ~ f + a", SIM)
    options = {"weights": SIM["w"], "offset": np.log(SIM["time"]), "family": "poisson"}
    fit = js.penalized_fit(m.design_matrix(), SIM["count"], None, **options)
    r = by_mgcv("count ~ f + a + offset(log(time))", "poisson", "GCV.Cp", weights="w")
    assert_allclose(fit.coef, r["coef"], rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "nb"])
def test_float32_batch_equals_single_fits_and_isolates_failures(family):
    rng, x = np.random.default_rng(0), SIM["a"]
    Y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + np.sin(6 * x))), (10, len(x))).astype(float)
    Y[1, 0], Y[2] = -1, 0
    options = {"k": 8, "family": family, "method": "REML"}
    fits = jax.jit(jax.vmap(lambda y: js.smooth(x, y, **options)))(Y)
    assert fits.coef.dtype == np.float32
    assert fits.status.tolist() == [0, js.Status.BAD_INPUT, js.Status.SEPARATED] + [0] * 7
    for i in (0, 5, 9):
        assert_allclose(fits(x)[i], js.smooth(x, Y[i], **options)(x), atol=5e-3 * Y[i].std())


@pytest.mark.parametrize(
    ("family", "method", "y"),
    [
        ("gaussian", "REML", "size"),
        ("poisson", "GCV", "clumped"),
        (js.families.Gamma("log"), "REML", "size"),
    ],
)
def test_gradient_through_the_whole_fit(family, method, y, x64):
    x, y = SIM["a"][:80] + np.linspace(0, 0.01, 80), SIM[y][:80] + 1.0
    directions = np.random.default_rng(0).normal(size=(3, 80))

    def loss(t):
        moved = x + 0.001 * t[0] * directions[0], y * jnp.exp(0.1 * t[1] * directions[1])
        weights = jnp.exp(0.1 * t[2] * directions[2])
        fit = js.smooth(*moved, k=6, weights=weights, family=family, method=method)
        return fit(0.3) + fit.edf + fit.score

    both = jax.jit(jax.value_and_grad(loss))
    steps = 1e-3 * np.eye(3)
    differences = [(both(step)[0] - both(-step)[0]) / 2e-3 for step in steps]
    assert_allclose(both(np.zeros(3))[1], differences, rtol=2e-3, atol=2e-4)


def test_derivatives_pass_through_the_link():
    fit = js.smooth(X, SIM["yes"], basis="tp", k=10, family="binomial")
    at, h = np.array([[0.31, 0.62]]), np.array([[1e-4, 0]])
    assert_allclose(fit(at), 1 / (1 + np.exp(-fit.linear_predictor(at))))
    assert_allclose(fit.derivative(at)[:, 0], (fit(at + h) - fit(at - h)) / 2e-4, rtol=1e-5)
    second = (fit(at + h) - 2 * fit(at) + fit(at - h)) / 1e-8
    assert_allclose(fit.derivative(at, 2)[:, 0], second, rtol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_monotone_fit_is_the_constrained_minimum(family):
    x, y = SIM["a"], SIM["clumped"]
    fit = js.smooth(x, y, basis="ps", k=8, shape="increasing", family=family)
    basis = js.bases.p_spline(x, k=8)

    def objective(rises):
        coef = np.cumsum(rises)
        eta = basis(x) @ coef
        misfit = (y - eta) ** 2 if family == "gaussian" else 2 * (np.exp(eta) - y * eta)
        return misfit.sum() + fit.lam[0] * coef @ basis.penalties[0] @ coef

    bounds = [(None, None)] + 7 * [(0, None)]
    best = optimize.minimize(objective, np.zeros(8), bounds=bounds, tol=1e-14)
    assert (best.x == 0).any()
    assert_allclose(fit.coef, np.cumsum(best.x), atol=1e-3)
    assert np.diff(fit.coef).min() > -1e-10
    m = js.gam("clumped ~ s(a, k = 8, shape = 'increasing')", SIM, family=family)
    assert_allclose(m.fitted, fit(x), rtol=1e-3)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators(platform):
    fit = jax.jit(lambda y: js.smooth(X, y, k=5, family="nb").coef)
    exported = jax.export.export(fit, platforms=[platform])(jnp.ones(len(X)))
    assert "callback" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "y must be a count, not below 0"),
        ({"family": "gamma"}, "y must be positive"),
        ({"family": "scat", "method": "LOOCV"}, "LOOCV' needs the gaussian"),
        ({"basis": "ss", "method": "REML"}, "basis='ss' needs"),
        ({"shape": "increasing"}, "shape needs basis='ps'"),
        ({"gamma": 0}, "gamma must be one positive number"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(js.InputError, match=message):
        js.smooth(SIM["a"], SIM["y"], **options)
