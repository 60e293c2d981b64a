"""Models in which a plain implementation goes quietly wrong."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy import special

import jaxsmooth as js

N = 240


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def data(rng):
    a, b = rng.random((2, N))
    return pd.DataFrame({"a": a, "b": b, "f": rng.choice(list("pqr"), N), "g": np.arange(N) % 40})


@pytest.mark.parametrize(("family", "method"), [("poisson", "GCV"), ("nb", "REML")])
def test_a_level_of_zeros_leaves_the_others_alone(data, rng, family, method):
    kept = data.f != "r"
    data["y"] = rng.poisson(np.exp(3 + np.sin(14 * data.a))) * kept
    with pytest.warns(js.FitWarning, match="Separation"):
        m = js.gam("y ~ f + s(a) + s(b, bs = 'cr', k = 8)", data, family=family, method=method)
    with pytest.warns(js.FitWarning, match="Aliased"):
        without = m.update(weights=1.0 * kept)
    assert_allclose(m.fitted[kept], without.fitted[kept], rtol=1e-3)


def test_one_distant_row_is_not_separation(data, rng):
    data["y"] = 1 * (rng.random(N) < 0.4 + 0.2 * data.a)
    data.loc[0, ["a", "y"]] = 100, 1
    m = js.glm("y ~ a", data, family="binomial")
    assert m.status == js.Status.OK
    assert_allclose(m.coef, m.drop_rows([0]).coef, atol=1e-4)


def test_separation_under_a_bounded_likelihood(data, rng):
    def inflated(y, mu):
        return jnp.log(0.2 * (y == 0) + 0.8 * stats.poisson.pmf(y, mu))

    data["y"] = rng.poisson(3, N) * (data.f != "r")
    with pytest.warns(js.FitWarning, match="Separation"):
        js.glm("y ~ f", data, family=js.families.custom(inflated, link="log", counts=True))


def test_scaled_t_ignores_a_fill_value(data, rng):
    y = data.a + rng.standard_t(4, N) / 5
    mild, wild = (
        js.glm("y ~ a", data.assign(y=y.where(data.index != 0, fill)), family="scaled_t")
        for fill in [1e6, 9.97e36]
    )
    assert_allclose([*wild.coef, *wild.se], [*mild.coef, *mild.se], rtol=1e-4)


def test_parameter_beyond_its_range_is_flagged(data):
    family = js.families.custom(
        lambda y, mu, sd: stats.norm.logpdf(y, mu, sd), parameters={"sd": 1}
    )
    with pytest.warns(js.FitWarning, match="did not converge"):
        js.glm("I(1e11 * b) ~ a", data, family=family)


def test_summed_likelihood_is_refused(data):
    with pytest.raises(js.InputError, match="one value per row"):
        js.glm("b ~ a", data, family=js.families.custom(lambda y, mu: -jnp.sum((y - mu) ** 2)))


@pytest.mark.parametrize("family", ["nb", "nb1"])
def test_large_counts_in_float32(data, rng, family):
    y = rng.negative_binomial(3, 3 / (3 + 1e5 * np.exp(np.sin(6 * data.a))))
    exact, rough = (
        js.smooth(data.a, v, k=8, family=family) for v in [y, jnp.asarray(y, "float32")]
    )
    assert_allclose([*rough.theta.values()], [*exact.theta.values()], rtol=1e-3)
    assert_allclose(rough(data.a), exact(data.a), rtol=1e-2)


def test_frequency_weights_leave_quantile_residuals_normal(data, rng):
    data["y"] = 1 * (rng.random(N) < 0.3 + 0.4 * data.a)
    m = js.glm("y ~ a", data, family="binomial", weights=rng.integers(1, 6, N))
    assert_allclose(m.quantile_residuals().std(), 1, atol=0.12)


def test_shape_is_that_of_the_mean_under_a_falling_link(data, rng):
    data["y"] = rng.gamma(50, np.exp(2 * data.a) / 50)
    m = js.gam("y ~ s(a, shape = 'increasing')", data, family="gamma")
    grid = np.linspace(0.1, 0.9, 9)
    assert_allclose(m.predict({"a": grid}), np.exp(2 * grid), rtol=0.1)


def test_nested_random_effect_has_the_balanced_f_test(data, rng):
    """Schools are judged against the variation between their classes, as in a nested ANOVA."""
    data["school"] = data.g % 8
    data["y"] = rng.normal(0, 0.5, 8)[data.school] + rng.normal(0, 1, 40)[data.g]
    data["y"] += rng.normal(0, 0.5, N)
    m = js.gam("y ~ s(factor(school), bs = 're') + s(factor(g), bs = 're')", data, method="REML")
    f = js.lm("y ~ factor(school)", data.groupby("g").mean(numeric_only=True)).anova()["f"][0]
    assert_allclose(m.summary().smooths["p"][0], special.fdtrc(7, round(m.df_resid), f), rtol=1e-3)


def test_prediction_for_a_new_level_adds_the_variance_between_levels(data, rng):
    data["y"] = rng.normal(0, 1, 40)[data.g] + rng.normal(0, 0.3, N)
    m = js.gam("y ~ s(factor(g), bs = 're')", data, method="REML")
    groups = data.groupby("g").y
    within = groups.var().mean()
    between = groups.mean().var() - within / (N / 40)
    expected = within + between + groups.mean().var() / 40
    assert_allclose(m.interval({"g": [99]}, kind="prediction").se ** 2, expected, rtol=1e-4)
    assert m.interval({"g": [3]}, kind="prediction").se ** 2 < 1.3 * within


@pytest.mark.parametrize("right", ["s(a) + te(a, b)", "te(a, b) + s(a)", "s(a, b) + s(b) + s(a)"])
def test_a_shared_line_belongs_to_the_smaller_term(data, rng, right):
    data["y"] = 3 * data.a + rng.normal(0, 0.1, N)
    m = js.gam(f"y ~ {right}", data, method="REML")
    assert m.status == js.Status.OK
    assert_allclose(m.effects(data)["s(a)"].fit, 3 * (data.a - data.a.mean()), atol=0.1)


def test_update_drops_the_options_of_a_dropped_term(data):
    options = {"lam": {"s(a)": 0.5}, "knots": {"b": np.linspace(0, 1, 10)}}
    m = js.gam("sin(9 * a * b) ~ s(a) + s(b, bs = 'cr')", data, **options)
    assert_allclose(m.update(". ~ . - s(b)").lam, [0.5])
    assert_allclose(m.update(". ~ . - s(a)").knots["b"], options["knots"]["b"], atol=1e-12)
