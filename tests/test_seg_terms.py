"""seg() in formulas, against searches over models with fixed knots."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxsmooth as js

N = 60
NEW = {"x": np.array([0.1, 0.45, 0.9])}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, N))
    bend, noise = 3 * np.maximum(x - 0.4, 0), 0.1 * rng.standard_normal(N)
    return {
        "x": x,
        "z": z,
        "y": bend + noise,
        "two": bend - 3 * np.maximum(z - 0.6, 0) + noise,
        "wavy": bend + np.sin(6 * z) + noise,
        "count": rng.poisson(np.exp(3 + bend - x)),
    }


def held(data, knot, formula="y ~ x + pmax(x - k, 0)", fit=js.lm, **options):
    return fit(formula, data | {"k": np.full(N, knot)}, **options)


def test_knot_and_slopes_have_the_errors_of_nonlinear_least_squares(data):
    m = js.lm("y ~ seg(x, 1)", data)
    assert m.coef_names == ["(Intercept)", "x", "U1.x", "psi1.x"]
    assert_allclose(m.knots["x"], js.segmented(data["x"], data["y"]).knots)

    def curve(x, a, b, c, knot):
        return a + b * x + c * np.maximum(x - knot, 0)

    coef, covariance = optimize.curve_fit(curve, data["x"], data["y"], [0, 0, 3, 0.4])
    assert_allclose(m.coef, coef, atol=1e-6)
    assert_allclose(m.covariance, covariance, rtol=1e-4, atol=1e-9)
    assert_allclose(m.slope_interval()["x"].se[1], covariance[1:3, 1:3].sum() ** 0.5, rtol=1e-4)
    assert_allclose(m.predict(NEW), curve(NEW["x"], *m.coef))
    assert_allclose(m.derivative(NEW).fit, m.slopes["x"][[0, 1, 1]])
    assert np.isnan(m.p).tolist() == [False, False, True, True]
    assert m.df_resid == N - 4


def test_profile_limits_are_where_the_f_test_rejects(data):
    m = js.lm("y ~ seg(x, 1)", data)
    found = m.knot_interval(0.9)["x"]
    assert found.lower < m.knots["x"] < found.upper
    for limit in (found.lower, found.upper):
        f = (held(data, limit[0]).rss - m.rss) / m.scale
        assert_allclose(f, stats.f.ppf(0.9, 1, N - 4), rtol=2e-3)


def test_replicates_refit_the_knot(data):
    m = js.lm("y ~ seg(x, 1)", data)
    Y = m.simulate(3)
    reps = m.refit(y=Y)
    for i, y in enumerate(Y):
        one = m.update(data=data | {"y": y})
        assert_allclose([*reps.coef[i], reps.scale[i]], [*one.coef, one.scale], rtol=1e-7)
        assert_allclose(reps.predict(NEW)[i], one.predict(NEW), rtol=1e-7)
        both = reps.statistic(lambda fit: [fit.derivative(NEW), *fit.effects(NEW).values()])
        assert_allclose(
            both.values[i], [one.derivative(NEW).fit, one.effects(NEW)["seg(x, 1)"].fit]
        )
    assert_allclose(m.bootstrap(500, kind="residual").knots["x"].std(), m.se[3], rtol=0.2)


def test_two_variables_and_a_threshold(data):
    m = js.lm("two ~ seg(x, 1, flat='first') + seg(z, 1, slopes=c(NA, -3))", data)

    def rss(knots):
        table = data | {"a": np.maximum(data["x"], knots[0]), "k": np.full(N, knots[1])}
        return js.lm("two ~ a + pmin(z, k) + offset(-3 * pmax(z, k))", table).rss

    best = optimize.minimize(rss, [0.4, 0.6], method="Nelder-Mead", options={"xatol": 1e-8})
    assert_allclose([m.rss, *m.knots["x"], *m.knots["z"]], [best.fun, *best.x], rtol=1e-5)
    assert (m.slopes["x"][0], m.slopes["z"][1], m.df_resid, m.aliased) == (0, -3, N - 5, [])
    assert_allclose(m.predict(data), data["two"] - m.residuals)


def test_poisson_knot_maximises_the_likelihood(data):
    m = js.glm("count ~ seg(x, 1)", data, family="poisson")

    def deviance(knot):
        return held(data, knot, "count ~ x + pmax(x - k, 0)", js.glm, family="poisson").deviance

    grid = np.r_[np.linspace(0.1, 0.9, 81), m.knots["x"] + np.array([-1e-5, 1e-5])]
    assert_allclose(m.deviance, deviance(m.knots["x"][0]))
    assert m.deviance < min(map(deviance, grid))
    assert m.n_params == 4


def test_beside_a_smooth(data):
    m = js.gam("wavy ~ seg(x, 1) + s(z, bs='cr')", data)

    def objective(knot):
        one = held(data, knot, "wavy ~ x + pmax(x - k, 0) + s(z, bs='cr')", js.gam, lam=m.lam)
        return one.rss + m.lam[0] * one.coef @ one.penalties[0] @ one.coef

    grid = np.r_[m.knots["x"] + np.array([0, -1e-3, 1e-3]), np.linspace(0.1, 0.9, 41)]
    assert np.argmin([*map(objective, grid)]) == 0
    assert abs(m.knots["x"][0] - 0.4) < 3 * m.se[3]


@pytest.mark.filterwarnings("ignore::jaxsmooth.FitWarning")
def test_the_test_of_no_break_holds_its_level(data):
    noise = np.random.default_rng(1).standard_normal((200, N))
    p = [js.lm("y ~ seg(x, 1)", data | {"y": data["x"] + e}).break_test()["p"][0] for e in noise]
    assert stats.kstest(p, "uniform").pvalue > 0.01
    assert "No break in x, p: <2e-16" in str(js.lm("y ~ seg(x, 1)", data).summary())


def test_the_number_of_knots_may_be_zero(data):
    with pytest.warns(js.FitWarning, match="no clear break in z"):
        straight = js.lm("I(z + y - 3 * pmax(x - 0.4, 0)) ~ seg(z, 1)", data)
    assert straight.status == js.Status.NO_BREAK
    model, table = straight.choose_knots()
    assert table["knots"].tolist() == [0, 1]
    assert_allclose(model.coef, straight.update(". ~ z").coef)
    assert js.lm("y ~ seg(x, 1)", data).choose_knots(by="cv", folds=5).table["knots"][0] == 1


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + seg(x, 1)", "in the formula already"),
        ("seg(x, 1):z", "cannot be part of an interaction"),
        ("I(2 * seg(x, 1))", "a term of its own"),
        ("0 + seg(x, 1)", "needs the model's intercept"),
        ("seg(round(x), 1)", "2 distinct values: too few"),
    ],
)
def test_refusals(data, right, message):
    with pytest.raises(js.InputError, match=message):
        js.lm(f"y ~ {right}", data)


def test_galapagos_matches_r_segmented():
    m = js.lm("Species ~ seg(logarea, 1)", js.datasets.galapagos())
    assert_allclose(m.coef, [31.316664, 9.2725164, 55.173661, 3.4820506], rtol=1e-7)
    assert_allclose(m.se, [13.263311, 5.9722816, 15.834825, 0.85611804], rtol=1e-7)
    assert_allclose(m.slope_interval()["logarea"].se, [5.9722816, 14.665386], rtol=1e-7)
    assert_allclose([m.rss, m.aic, m.df_resid], [87448.607, 324.63225, 25], rtol=1e-7)


@pytest.mark.filterwarnings("ignore::jaxsmooth.FitWarning")
def test_stray_counts_at_tiny_means_are_no_break():
    x = np.linspace(0, 10, N)
    Y = np.random.default_rng(0).poisson(np.exp(x / 2 - 3), (200, N))
    fits = (js.glm("y ~ seg(x, 1)", {"x": x, "y": y}, family="poisson") for y in Y)
    p = np.array([m.break_test()["p"][0] for m in fits])
    assert np.sum(p < 0.001) <= 1
    assert 0 < np.mean(p < 0.05) < 0.08
