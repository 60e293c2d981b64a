"""Formula models beyond least squares: responses, awkward data, inference and comparison."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from oracle import stored
from scipy import integrate, optimize, special, stats

import jaxsmooth as js
from jaxsmooth.models import layout

SIM = pd.DataFrame(stored("gams")["sim"])
GRID = pd.DataFrame({"a": np.linspace(0.05, 0.95, 12), "b": 0.5})


def poisson(data=SIM, **options):
    return js.gam("count ~ s(a) + s(b)", data, family="poisson", method="REML", **options)


def test_binomial_responses_agree():
    data = SIM.assign(text=np.where(SIM.yes, "yes", "no"), flag=SIM.yes > 0)
    data["declared"] = pd.Categorical(np.where(SIM.yes, "dead", "live"), ["live", "dead"])
    plain = js.glm("yes ~ a", data, family="binomial")
    for y in ["text", "flag", "declared", "cbind(yes, 1 - yes)", "I(text == 'yes')"]:
        assert_allclose(js.glm(f"{y} ~ a", data, family="binomial").coef, plain.coef)
    assert "success: 'dead'" in str(js.glm("declared ~ a", data, family="binomial").summary())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("f ~ a", "binomial", "two labels, not 3"),
        ("hits ~ a", "binomial", "hits must be between 0 and 1"),
        ("cbind(hits, hits - trials) ~ a", "binomial", "must not be negative"),
        ("cbind(hits, trials) ~ a", "poisson", "Only a binomial"),
        ("I(count - 1) ~ a", "nb", "not below 0"),
        ("yes ~ a", "beta", "strictly between"),
        ("count ~ s(a)", "poisson", "needs gam"),
        ("boxcox(size) ~ a", "gamma", "must be positive|Only the gaussian"),
    ],
)
def test_bad_response_is_named(formula, family, message):
    with pytest.raises(js.InputError, match=message):
        js.glm(formula, SIM, family=family)


def test_proportions_without_trials_warn():
    with pytest.warns(js.FitWarning, match="give the trials as weights"):
        js.glm("hits / trials ~ a", SIM, family="binomial")


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("I(a > 0.5) ~ a", "binomial"),
        ("I(a > 0.5) ~ a", js.families.Binomial("probit")),
        ("I(a > 0.5) ~ a", "quasibinomial"),
        ("I(count * (f != 'q')) ~ f", "poisson"),
        ("I(a > 0.5) ~ s(a) + s(b)", "binomial"),
        ("I(count * (a > 0.6)) ~ s(a) + s(b)", "poisson"),
        ("I(0 * count) ~ s(a) + s(b)", "poisson"),
    ],
)
def test_separation_is_flagged(formula, family):
    with pytest.warns(js.FitWarning, match="Separation"):
        m = (js.gam if "s(" in formula else js.glm)(formula, SIM, family=family)
    assert m.status == js.Status.SEPARATED
    assert not m.check().converged
    assert "SEPARATED" in str(m.summary())
    assert np.isfinite(m.fitted).all()


def test_steep_curve_is_not_separation():
    y = np.random.default_rng(0).random(len(SIM)) < special.expit(30 * (SIM.a - 0.5))
    assert js.glm("y ~ a", SIM.assign(y=y), family="binomial").status == js.Status.OK


def test_optimum_on_the_edge_of_the_range_is_flagged():
    y = np.random.default_rng(0).poisson(5 * SIM.a**4)
    with pytest.warns(js.FitWarning, match="did not converge"):
        m = js.glm("y ~ a", SIM.assign(y=y), family=js.families.Poisson("identity"))
    assert (m.fitted >= 0).all()


def test_zero_weights_are_absent_rows():
    kept = SIM.index % 16 > 0
    spoilt = SIM.assign(count=SIM["count"].where(kept, -5))
    options = {"family": "poisson", "method": "REML"}
    m = js.gam("count ~ te(a, b) + s(g, bs = 're')", spoilt, weights=1.0 * kept, **options)
    fit = js.penalized_fit(m.design_matrix()[kept], SIM["count"][kept], m.penalties, **options)
    assert m.n == kept.sum()
    assert_allclose(m.fitted[kept], fit.fitted, rtol=1e-4)
    assert_allclose([m.edf, m.score], [fit.edf, fit.score], rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_of_a_gamma_response_do_not_matter(unit):
    m = js.gam("size ~ s(a) + s(b)", SIM, family="gamma")
    for other in [
        m.update(data=SIM.assign(size=unit * SIM["size"])),
        m.update(weights=unit + 0 * SIM.a),
    ]:
        assert_allclose(other.edf, m.edf, rtol=1e-5)
        assert_allclose(other.summary().smooths["f"], m.summary().smooths["f"], rtol=1e-4)


def test_exact_gamma_response_gives_the_curve():
    for y in [1 / (1 + SIM.a), 2 + 0 * SIM.a]:
        m = js.gam("y ~ s(a) + s(b)", SIM.assign(y=y), family="gamma")
        assert_allclose(m.fitted, y, rtol=1e-9)
        assert np.isfinite([*m.se, *m.t, m.aic]).all()


def test_identical_predictors_are_named():
    with pytest.warns(js.FitWarning, match=r"unpenalised part of s\(b\)"):
        m = poisson(SIM.assign(b=SIM.a))
    assert m.status == js.Status.ALIASED
    assert (m.check().rank, m.check().size) == (18, 19)
    assert_allclose(m.concurvity()["worst"], 1)
    with pytest.warns(js.FitWarning, match="Aliased"):
        m = js.glm("count ~ a + I(2 * a) + b", SIM, family="poisson")
    assert_allclose(
        m.fitted, js.glm("count ~ a + b + c", SIM, family="poisson").update(". ~ . - c").fitted
    )


def test_underdispersed_counts_reach_the_poisson_limit():
    m = js.glm("trials ~ f + a", SIM.assign(trials=SIM.trials // 4 + 2), family="nb")
    assert_allclose(m.loglik, m.update(family="poisson").loglik, rtol=1e-8)


def test_custom_family_equals_the_built_in_one():
    def loglik(y, mu, size):
        kernel = y * jnp.log(mu) + size * jnp.log(size) - (y + size) * jnp.log(mu + size)
        return kernel + gammaln(y + size) - gammaln(size) - gammaln(y + 1)

    family = js.families.custom(loglik, link="log", parameters={"size": 1}, counts=True)
    ours, known = (js.glm("clumped ~ f + a", SIM, family=f) for f in (family, "nb"))
    assert_allclose(ours.coef, known.coef, rtol=1e-5)
    assert_allclose(
        [ours.aic, ours.deviance, ours.theta["size"]],
        [known.aic, known.deviance, known.theta["theta"]],
        rtol=1e-4,
    )

    def loss(p):
        mu = np.exp(p[0] + p[1] * (SIM.f == "q") + p[2] * (SIM.f == "r") + p[3] * SIM.a)
        return -stats.nbinom.logpmf(SIM.clumped, p[4], p[4] / (p[4] + mu)).sum()

    at, steps = np.append(ours.coef, ours.theta["size"]), 1e-3 * np.eye(5)
    hessian = [
        [loss(at + u + v) - loss(at + u - v) - loss(at - u + v) + loss(at - u - v) for u in steps]
        for v in steps
    ]
    expected = np.linalg.inv(np.array(hessian) / 4e-6).diagonal() ** 0.5
    assert_allclose([*ours.se, ours.theta_se["size"]], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("y", "family", "method"),
    [("y", "gaussian", "ML"), ("y", "gaussian", "GCV"), ("count", "poisson", "REML")],
)
def test_many_levels_give_the_dense_fit(y, family, method, monkeypatch):
    formula = f"{y} ~ s(g, bs = 're') + f + s(b, bs = 'cr')"
    options = {"family": family, "method": method, "weights": SIM.w.where(SIM.g != "c", 0)}
    dense = js.gam(formula, SIM, **options)
    monkeypatch.setattr(layout, "MANY_LEVELS", 5)
    grouped = js.gam(formula, SIM, **options)
    assert grouped.estimate.layout.levels == 12
    for name in ["coef", "se", "edf", "score", "aic", "null_deviance"]:
        assert_allclose(getattr(grouped, name), getattr(dense, name), rtol=1e-4, atol=1e-5)
    assert_allclose(grouped.anova()["p"], dense.anova()["p"], rtol=0.01)


def test_lam_by_term():
    by_list = js.gam("y ~ s(a) + s(b)", SIM, lam=[0.5, None])
    assert_allclose(js.gam("y ~ s(a) + s(b)", SIM, lam={"s(a)": 0.5}).lam, by_list.lam)
    assert_allclose(js.gam("y ~ s(a, sp = 0.5) + s(b)", SIM).lam, by_list.lam)
    with pytest.raises(js.InputError, match=r"Did you mean 's\(a\)'"):
        js.gam("y ~ s(a)", SIM, lam={"s(aa)": 1})


def test_bands_on_both_scales():
    m = poisson()
    link, mean = m.interval(GRID, scale="link"), m.interval(GRID)
    assert_allclose(link.upper, link.fit + stats.norm.ppf(0.975) * link.se)
    assert_allclose([mean.lower, mean.fit, mean.upper], np.exp([link.lower, link.fit, link.upper]))
    assert_allclose([m.predict(GRID), m.predict(GRID, scale="link")], [mean.fit, link.fit])
    assert_allclose(mean.se, link.se * mean.fit)
    draws = m.posterior(20_000, GRID, scale="link", corrected=True)
    assert_allclose(draws.std(0), m.interval(GRID, scale="link", corrected=True).se, rtol=0.03)
    assert_allclose(np.cov(m.posterior(20_000).T), m.covariance, atol=0.05 * m.covariance.max())
    assert (np.linalg.eigvalsh(m.corrected_covariance - m.covariance) > -1e-10).all()


def test_derivative_of_the_mean():
    m, h = poisson(), 1e-5
    above, below = GRID.assign(a=GRID.a + h), GRID.assign(a=GRID.a - h)
    slope = m.derivative(GRID, "a")
    assert_allclose(slope.fit, (m.predict(above) - m.predict(below)) / (2 * h), rtol=1e-5)
    gradient = sum(
        sign * m.predict(t)[:, None] * m.design_matrix(t) for sign, t in [(1, above), (-1, below)]
    )
    assert_allclose(
        slope.se, np.sqrt(np.sum(gradient @ m.covariance * gradient, 1)) / (2 * h), rtol=1e-4
    )


def test_difference_between_smooths_has_a_simultaneous_band():
    m = js.gam("y ~ f + s(a, by = f) + s(b)", SIM, method="REML")
    q, p = GRID.assign(f="q"), GRID.assign(f="p")
    band = m.difference(q, p, simultaneous=True)
    assert_allclose(band.fit, m.predict(q) - m.predict(p))
    assert_allclose(m.difference(q, p, smooths_only=True).fit, band.fit - m.coef[1])
    draws = m.posterior(20_000, q, seed=1) - m.posterior(20_000, p, seed=1)
    assert_allclose(((band.lower < draws) & (draws < band.upper)).all(1).mean(), 0.95, atol=0.01)


def test_quantile_residuals_are_normal_under_the_right_family():
    right = js.glm("clumped ~ poly(a, 2) + sin(8 * b)", SIM, family="nb")
    assert stats.kstest(right.quantile_residuals(), "norm").pvalue > 0.1
    assert right.update(family="poisson").quantile_residuals().std() > 1.4


def test_k_index_finds_a_surface_that_is_too_stiff():
    data = SIM.assign(y=np.sin(9 * SIM.a) * np.cos(9 * SIM.b) + 0.2 * SIM.z)
    stiff, ample = (js.gam(f"y ~ te(a, b, k = {k})", data).check() for k in (3, 8))
    assert stiff["p"][0] < 0.01 < ample["p"][0]
    assert str(stiff).startswith("Converged (status OK), rank 9 of 9")


def test_null_smooth_is_rejected_at_about_the_nominal_rate():
    rng, mean = np.random.default_rng(0), np.exp(np.sin(np.pi * SIM.a))
    p = [poisson(SIM.assign(count=rng.poisson(mean))).summary().smooths["p"][1] for _ in range(150)]
    assert 0.04 < np.mean(np.array(p) < 0.1) < 0.18


def test_nested_models_are_tested_by_deviance():
    small, large = (js.glm(f"count ~ {right}", SIM, family="poisson") for right in ("a", "a + f"))
    ratio = 2 * np.sum(stats.poisson.logpmf(SIM["count"], [large.fitted, small.fitted]).T @ [1, -1])
    table = js.anova(small, large)
    assert_allclose([table["chi_sq"][1], table["p"][1]], [ratio, stats.chi2.sf(ratio, 2)])


def test_incomparable_likelihoods_are_refused():
    data = SIM.assign(count=SIM["count"] + 1)
    counts = js.gam("count ~ s(a) + s(b)", data, family="poisson")
    for other, message in [
        (counts.update(family="gamma"), "probabilities with densities"),
        (counts.update(family="quasipoisson"), "no likelihood"),
        (counts.update(weights="w"), "different weights"),
    ]:
        with pytest.raises(js.InputError, match=message):
            js.compare(counts, other)
    with pytest.raises(js.InputError, match="probabilities with densities"):
        js.compare(js.gam("rain ~ s(a) + s(b)", SIM, family="tweedie"), js.lm("rain ~ a", SIM))


def test_normal_model_of_counts_is_judged_by_probabilities():
    line = js.lm("yes ~ a", SIM)
    normal = stats.norm(line.fitted, np.sqrt(line.rss / line.n))
    expected = np.log(np.where(SIM.yes, normal.cdf(1.5) - normal.cdf(0.5), normal.cdf(0.5))).sum()
    table = js.compare(line=line, logistic=js.glm("yes ~ a", SIM, family="binomial"))
    assert_allclose(table.row("line")["loglik"], expected)


def test_box_cox_power_maximises_the_likelihood():
    m, y = js.lm("boxcox(size) ~ a + f", SIM), SIM["size"].to_numpy()
    X = m.design_matrix()

    def loss(power):
        rss = np.linalg.lstsq(X, special.boxcox(y, power))[1][0]
        return len(y) * (1 + np.log(2 * np.pi * rss / len(y))) / 2 - (power - 1) * np.log(y).sum()

    best = optimize.minimize_scalar(loss)
    assert_allclose([m.theta["power"], m.original_loglik()], [best.x, -best.fun], atol=1e-5)
    assert m.n_params == 6
    fixed = js.lm(f"boxcox(size, {best.x}) ~ a + f", SIM)
    assert_allclose(js.compare(m, fixed)["delta_aic"], [0, 2], atol=1e-6)
    z, sd = m.fitted[0], np.sqrt(m.rss / m.n)
    mean = integrate.quad(
        lambda e: special.inv_boxcox(e, best.x) * stats.norm.pdf(e, z, sd), -1 / best.x, z + 9 * sd
    )
    assert_allclose(m.predict(original="mean")[0], mean[0], rtol=1e-4)
    assert_allclose(m.predict(original="median"), special.inv_boxcox(m.fitted, best.x), rtol=1e-5)


@pytest.mark.parametrize("method", ["GCV", "REML"])
def test_box_cox_finds_the_power_of_a_smooth(method):
    z = 4 + np.sin(6 * SIM.a) + 2 * SIM.b + 0.1 * SIM.z
    for unit in (1, 1e6):
        m = js.gam("boxcox(y) ~ s(a) + s(b)", SIM.assign(y=unit * z**2), method=method)
        assert_allclose(m.theta["power"], 0.5, atol=0.07)
