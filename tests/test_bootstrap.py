"""The bootstrap of formula models, against sandwich formulas, SciPy and single fits."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxsmooth as js

N = 200
SMOOTH = "y ~ s(x, bs='cr') + f"
NEW = {"x": np.linspace(0.05, 0.95, 7), "f": "b"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, group = rng.random(N), np.arange(N) // 5
    noise = (0.2 + x) * rng.standard_normal(N) + 0.4 * rng.standard_normal(40)[group]
    return {
        "x": x,
        "y": 2 * np.sin(2 * np.pi * x) + noise,
        "f": np.where(group % 2, "a", "b"),
        "g": group,
        "count": rng.poisson(np.exp(1 + np.sin(2 * np.pi * x))),
    }


def meat_of(kind, X, r, leverage, data):
    """The covariance of X'r that each kind of bootstrap stands for."""
    scores = X * r[:, None]
    if kind in ("pairs", "bayesian"):
        return scores.T @ scores
    if kind == "wild":
        return scores.T / (1 - leverage) @ scores
    if kind in ("residual", "parametric"):
        return X.T @ X * (r @ r) / (N - 2)
    if kind == "stratified":
        scores -= pd.DataFrame(scores).groupby(data["x"] // 0.25).transform("mean").to_numpy()
        return scores.T @ scores
    if kind == "cluster":
        sums = scores.reshape(40, 5, 2).sum(1)
        return sums.T @ sums
    sums = sum(np.roll(scores, lag, 0) for lag in range(8))
    return sums.T @ sums / 8


@pytest.mark.parametrize("kind", js.resample.kinds.KINDS)
def test_variance_of_a_line_is_its_sandwich(data, kind):
    options = {
        "cluster": {"cluster": "g"},
        "stratified": {"strata": data["x"] // 0.25},
        "block": {"block": 8},
    }
    m = js.lm("y ~ x", data)
    reps = m.bootstrap(20_000, kind=kind, **options.get(kind, {}))
    X = m.design_matrix()
    bread = np.linalg.inv(X.T @ X)
    expected = bread @ meat_of(kind, X, m.residuals, m.leverage, data) @ bread
    assert_allclose(reps.coef.std(0), np.sqrt(expected.diagonal()), rtol=0.03)


def test_labels_and_times_in_any_form_give_the_same_replicates(data):
    frame = pd.DataFrame(data).assign(site=[f"site {9 - g}" for g in data["g"]])
    m = js.lm("y ~ x", frame)
    expected = m.bootstrap(20, cluster="g").coef
    for labels in ["site", frame["site"].astype("category"), list(-1.5 * data["g"])]:
        assert_array_equal(m.bootstrap(20, kind="cluster", cluster=labels).coef, expected)
    days = frame.assign(day=pd.date_range("2020-01-01", periods=N, tz="UTC"))
    shuffled = js.lm("y ~ x", days.sample(frac=1, random_state=0))
    assert_allclose(
        shuffled.bootstrap(20, kind="block", time="day").coef, m.bootstrap(20, kind="block").coef
    )
    frame.loc[3, ["y", "site"]] = np.nan
    dropped, clean = js.lm("y ~ x", frame, missing="drop"), js.lm("y ~ x", frame.drop(index=3))
    assert_array_equal(*(each.bootstrap(20, cluster="site").coef for each in (dropped, clean)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pair"}, "Did you mean 'pairs'"),
        ({"kind": "cluster"}, "needs cluster="),
        ({"time": "x"}, "time goes with kind='block'"),
        ({"cluster": "gg"}, "Did you mean 'g'"),
        ({"cluster": np.arange(9)}, "one value per fitted row"),
        ({"cluster": np.r_[np.nan, np.arange(N - 1)]}, "1 missing value"),
        ({"cluster": np.zeros(N)}, "nothing to resample"),
        ({"cluster": "g", "strata": np.arange(N) % 2}, "within one of the strata"),
        ({"kind": "block", "time": "f"}, "time holds text"),
        ({"kind": "block", "block": 150}, "at most 100"),
        ({"replicates": 10**9}, "at most 100,000,000"),
        ({"lam": 1}, "with penalties"),
        ({"devices": [0]}, "list of JAX devices"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(js.InputError, match=message):
        js.lm("y ~ x", data).bootstrap(**options)


def test_clusters_cannot_have_effects_of_their_own(data):
    with pytest.raises(js.InputError, match=r"factor\(g\) gives each cluster effects"):
        js.lm("y ~ x + factor(g)", data).bootstrap(cluster="g")


@pytest.mark.parametrize("method", ["GCV", "REML"])
def test_refit_equals_one_fit_each(data, method):
    rng = np.random.default_rng(1)
    m = js.gam(SMOOTH, data | {"y": 1e6 + data["y"]}, method=method)
    assert m.coef_names[:3] == ["(Intercept)", "fb", "s(x).1"]
    Y = [[1e6], [0], [0]] + [[1], [1e-3], [0]] * data["y"] + 0.1 * rng.standard_normal((3, N))
    W = rng.exponential(size=(3, N)) * (rng.random((3, N)) > 0.1)
    by_y, by_weights = m.refit(y=Y), m.refit(weights=W)
    for i in range(3):
        for reps, one in [
            (by_y, m.update(data=data | {"y": Y[i]})),
            (by_weights, m.update(weights=W[i])),
        ]:
            assert_allclose(reps.predict(NEW)[i], one.predict(NEW), atol=1e-6, rtol=1e-12)
            assert_allclose([reps.edf[i], reps.scale[i]], [one.edf, one.scale], rtol=1e-5)


@pytest.mark.parametrize("kind", ["pairs", "bayesian"])
@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("y", {"method": "REML"}), ("count", {"family": "poisson", "method": "fREML"})],
)
def test_copies_of_rows_do_not_undersmooth(data, kind, response, options):
    m = js.gam(response + SMOOTH[1:], data, **options)
    reps = m.bootstrap(256, kind=kind)
    assert 0.85 < reps.edf.mean() / m.edf < 1.05
    assert len(np.unique(reps.lam)) == 256


def test_lam_can_be_held(data):
    m = js.gam(SMOOTH, data)
    assert_allclose(m.bootstrap(10, lam=m.lam).lam, np.full((10, 1), m.lam))


def test_poisson_replicates_and_their_bands(data):
    m = js.gam("count" + SMOOTH[1:], data, family="poisson", method="fREML")
    same = m.refit(counts=np.ones(N))
    assert_allclose(same.coef[0], m.coef, atol=1e-6)
    reps, step = m.bootstrap(256), 1e-5
    assert_allclose(np.log(reps.predict(NEW)), reps.predict(NEW, scale="link"))
    link, band = reps.interval(NEW, scale="link"), reps.interval(NEW)
    assert_allclose([band.fit, band.lower], [m.predict(NEW), np.exp(link.lower)])
    slopes = reps.statistic(lambda fit: fit.derivative(NEW), vectorized=True).values
    after, before = (reps.predict(NEW | {"x": NEW["x"] + h}) for h in (step, -step))
    assert_allclose(slopes, (after - before) / (2 * step), atol=1e-5)
    expected = np.maximum(m.derivative(NEW).se, slopes.std(0, ddof=1) * np.sqrt(N / (N - 1)))
    assert_allclose(reps.derivative(NEW).se, expected, rtol=0.02)
    for label, effect in reps.effects(NEW).items():
        assert_allclose(effect.fit, m.effects(NEW)[label].fit, atol=1e-12)
        assert (effect.se >= m.effects(NEW)[label].se * (1 - 1e-9)).all()
    with pytest.raises(js.InputError, match="out of the poisson family's range"):
        m.bootstrap(kind="wild")
    with pytest.raises(js.InputError, match="must be a count"):
        m.refit(y=-np.ones((2, N)))


def test_counts_are_repeated_rows(data):
    """A weight would divide the variance instead, and give another scale."""
    table = data | {"y": np.exp(data["y"] / 2)}
    counts = np.random.default_rng(0).multinomial(N, np.full(N, 1 / N))
    options = {"family": js.families.Gamma("log")}
    reps = js.glm("y ~ x", table, **options).refit(counts=counts)
    one = js.glm("y ~ x", {name: a.repeat(counts) for name, a in table.items()}, **options)
    assert_allclose([*reps.coef[0], reps.scale[0]], [*one.coef, one.scale], rtol=1e-6)


def test_many_random_levels():
    rng = np.random.default_rng(0)
    table = {"g": (np.arange(220) % 110).astype(str), "x": rng.random(220)}
    table["y"] = table["x"] + np.tile(rng.standard_normal(110), 2) + rng.standard_normal(220)
    table["g"] = np.char.add("g", table["g"])
    m = js.gam("y ~ x + s(g, bs='re')", table, method="REML")
    cv = m.cross_validate(5)
    out = cv.assignment() == 2
    one = m.update(weights=1.0 * ~out).interval()
    assert_allclose(cv.predictions[0, out], one.fit[out], atol=1e-5)
    assert_allclose(cv.interval().se[0, out], one.se[out], rtol=1e-4)


def test_intervals_of_a_statistic_match_scipy():
    y = np.random.default_rng(0).lognormal(sigma=1.2, size=N)
    m = js.lm("y ~ 1", {"y": y})
    found = m.bootstrap(40_000).statistic(lambda fit: np.log(fit.coef[..., 0]), vectorized=True)
    assert_allclose(found.estimate, np.log(y.mean()))
    ends = {}
    for kind in ["percentile", "basic", "bca"]:
        expected = stats.bootstrap(
            [y], lambda y, axis: np.log(y.mean(axis)), n_resamples=40_000, method=kind, rng=0
        )
        ends[kind] = found.interval(kind=kind).lower, found.interval(kind=kind).upper
        assert_allclose(ends[kind], expected.confidence_interval, atol=0.06 * found.se)
    assert ends["bca"][1] > ends["percentile"][1] + 0.12 * found.se


def test_position_of_a_peak(data):
    m, grid = js.gam(SMOOTH, data), np.linspace(0, 1, 501)
    reps, new = m.bootstrap(300), {"x": grid, "f": "a"}
    peak = reps.statistic(lambda fit: grid[fit.predict(new).argmax()])
    assert_array_equal(peak.values, grid[reps.predict(new).argmax(1)])
    assert peak.estimate == grid[m.predict(new).argmax()]
    assert peak.interval(kind="bca").lower < 0.25 < peak.interval(kind="bca").upper < 0.3

    def contrast(fit):
        """The table changes in place between the two predictions."""
        new["f"] = "a"
        first = fit.predict(new)[0]
        new["f"] = "b"
        return fit.predict(new)[0] - first if fit.edf > np.median(reps.edf) else np.nan

    found, usable = reps.statistic(contrast), reps.edf > np.median(reps.edf)
    assert_allclose(found.values[usable], reps.coef[usable, 1], atol=1e-12)
    assert found.interval().n_failed == np.sum(~usable) > 0
    again = pickle.loads(pickle.dumps(reps))
    assert_array_equal(again.coef_interval(kind="bca").lower, reps.coef_interval(kind="bca").lower)


def test_a_rare_level_fails_only_the_replicates_that_lack_it(data):
    m = js.lm("y ~ x + rare", data | {"rare": np.arange(N) < 2})
    with pytest.warns(js.FitWarning, match=r"\d+ of 2000 replicates failed"):
        reps = m.bootstrap()
    assert_allclose(reps.n_failed / 2000, np.exp(-2), atol=0.02)
    assert reps.coef_interval().n_failed.tolist() == [reps.n_failed] * 3
    assert np.isfinite(reps.interval().se).all()


def test_simulations_are_the_parametric_bootstrap(data):
    m = js.lm("y ~ x", data, weights=1 + data["x"])
    Y = m.simulate(2000, seed=3)
    assert_allclose(np.mean((Y - m.fitted) ** 2 * m.weights), m.scale, rtol=0.01)
    assert_allclose(m.refit(y=Y).coef, m.bootstrap(kind="parametric", seed=3).coef, atol=1e-10)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("name", "mu", "w", "scale", "theta"),
    [
        ("binomial", 0.3, 7, 1, {}),
        ("poisson", [3, 5e3, 1e9, 40], 1, 1, {}),
        ("gamma", 2, 3, 0.7, {}),
        ("inverse_gaussian", 2, 3, 0.7, {}),
        ("nb", 6, 1, 1, {"theta": 1.5}),
        ("nb1", 6, 1, 1, {"alpha": 1.5}),
        ("tweedie", 2, 2, 3, {"power": 1.4}),
        ("beta", 0.2, 1, 1, {"theta": 4.0}),
        ("scaled_t", 2, 1, 1, {"df": 4.0, "sigma": 2.0}),
    ],
)
def test_draws_follow_the_distribution_function(name, mu, w, scale, theta):
    family, size = js.families.read(name), 20_000
    mu, w = np.resize(np.float64(mu), size), np.full(size, float(w))
    y = np.asarray(jax.jit(family.sample)(jax.random.key(0), mu, w, float(scale), theta))
    low, high = family.cdf(y, mu, w, scale, theta)
    uniform = low + (high - low) * np.random.default_rng(0).random(size)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


def test_permutation_test_of_a_slope_agrees_with_the_t_test(data):
    rng = np.random.default_rng(2)
    z = data["x"] + 0.15 * rng.standard_normal(N)
    y = 5 * data["x"] + z + rng.normal(size=N)
    m = js.lm("y ~ x + z", {"x": data["x"], "z": z, "y": y})
    test = m.permutation_test("z", 9999)
    assert 0.005 < m.p[2] < 0.3
    assert abs(test.p - m.p[2]) < 3 * test.p_se
    assert m.permutation_test(permutations=99).p == 0.01
    own = m.permutation_test("z", 999, statistic=lambda fit: -fit.scale)
    assert_allclose([own.statistic, own.p], [-m.scale, m.permutation_test("z").p])
    fitted = m.permutation_test("z", statistic=lambda fit: -np.sum((y - fit.predict()) ** 2))
    assert fitted.p == own.p
    assert m.permutation_test("z", 99, strata=z).p == 1


def test_permutation_test_of_a_smooth_holds_its_level(data):
    def p_value(y):
        return js.gam(SMOOTH, data | {"y": y}).permutation_test("s(x)", 31).p

    assert p_value(data["y"]) == 1 / 32
    noise = np.random.default_rng(0).standard_t(3, (100, N)) + (data["f"] == "a")
    assert stats.kstest([p_value(y) - 1 / 64 for y in noise], "uniform").pvalue > 0.01


def test_a_treatment_of_whole_groups_beside_their_random_effect():
    """In a balanced design, the answer is the t test on the groups' means."""
    rng, group = np.random.default_rng(3), np.arange(N) // 10
    y = 1.3 * (group % 2) + rng.standard_normal(20)[group] + rng.standard_normal(N)
    table = {"y": y, "treated": group % 2, "g": group}
    m = js.gam("y ~ treated + s(factor(g), bs='re')", table, method="REML")
    means = js.lm("y ~ treated", {"y": y.reshape(20, 10).mean(1), "treated": np.arange(20) % 2})
    assert_allclose(m.bootstrap().coef[:, 1].std(), means.se[1], rtol=0.06)
    test = m.permutation_test("treated")
    assert 0.002 < means.p[1] < 0.3
    assert abs(test.p - means.p[1]) < 3 * test.p_se


def test_bands_allow_for_leverage(data):
    """Residuals say too little of a row or a cluster that the fit can follow."""
    m = js.lm("y ~ x + rare", data | {"rare": np.arange(N) == 0})
    assert_allclose(m.bootstrap(kind="wild").interval().se[0], m.interval().se[0])
    m, cluster = js.lm("y ~ poly(x, 3)", data), (10 * data["x"]).astype(int)
    new = {"x": NEW["x"]}
    deleted = np.array([m.update(weights=1.0 * (cluster != c)).predict(new) for c in range(10)])
    expected = np.maximum(3 * deleted.std(0), m.interval(new).se)
    assert_allclose(m.bootstrap(kind="wild", cluster=cluster).interval(new).se, expected)


def test_separated_replicates_are_reported(data):
    table = {"y": np.r_[1, np.zeros(9), data["y"][10:] > 0], "rare": np.arange(N) < 10}
    with pytest.warns(js.FitWarning, match=r"Separation in \d+ of 256 replicates"):
        reps = js.glm("y ~ rare", table, family="binomial").bootstrap(256)
    assert_allclose(np.mean(reps.status == js.Status.SEPARATED), np.exp(-1), atol=0.08)


def test_a_statistic_cannot_change_the_fits(data):
    m = js.lm("y ~ x", data)
    reps, before = m.bootstrap(10), m.predict()
    kept = reps.coef.copy()
    reps.statistic(lambda fit: np.multiply(fit.coef, 100, out=fit.coef))
    assert_array_equal(m.predict(), before)
    assert_array_equal(reps.coef, kept)
