"""The bootstrap and cross-validation of arrays, against one fit at a time."""

import tracemalloc

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import direct
from scipy import stats

import jaxsmooth as js
from jaxsmooth.resample import draws

GRID = np.linspace(0.05, 0.95, 7)


def key(seed, replicate):
    return draws.key_for(draws.read_seed(seed), replicate)


def counts_of(seed, replicate, n=200):
    return np.bincount(draws.rows(key(seed, replicate), np.int32(n), n), minlength=n)


@pytest.mark.parametrize("name", ["cr", "ss"])
def test_pairs_replicate_is_a_fit_to_its_rows(sine, name):
    x, y = sine
    reps = js.bootstrap(x, y, 5, basis=name, seed=4)
    assert len(np.unique(reps.lam)) == 5
    for i in range(5):
        counts = counts_of(4, i)
        fit = js.smooth(x, y, basis=name, weights=counts, lam=reps.lam[i])
        assert_allclose(reps.predict(GRID)[i], fit(GRID), atol=1e-8)
        assert_allclose(reps.coef[i], fit.coef, atol=1e-8)


@pytest.mark.parametrize("kind", ["residual", "wild"])
def test_replicate_selects_lam_for_its_own_y(sine, kind):
    x, y = sine
    reps, basis = js.bootstrap(x, y, 3, kind=kind), js.bases.cubic_regression(x)
    X = basis(x)
    leverage = np.diag(X @ direct(X, y, basis.penalties, reps.original.lam).inverse @ X.T)
    residuals = (y - reps.original(x)) / np.sqrt(1 - leverage)
    for i in range(3):
        if kind == "wild":
            noise = residuals * np.asarray(draws.signs(key(0, i), 200))
        else:
            noise = residuals[draws.rows(key(0, i), np.int32(200), 200)] - residuals.mean()
        fit = js.smooth(x, reps.original(x) + noise)
        assert_allclose(reps.lam[i], fit.lam, rtol=1e-5)
        assert_allclose(reps.coef[i], fit.coef, atol=1e-6)


def test_duplicated_rows_do_not_undersmooth(sine):
    reps = js.bootstrap(*sine, 500)
    assert abs(np.median(reps.edf) - reps.original.edf) < 1


@pytest.mark.parametrize("name", ["cr", "ss"])
def test_band_is_no_narrower_than_the_replicates_or_the_posterior(sine, name):
    x = sine[0].round(2)
    y = np.sin(2 * np.pi * x) + x * np.random.default_rng(1).standard_normal(200)
    reps, new = js.bootstrap(x, y, 300, basis=name, kind="wild"), np.unique(x)[::9]
    basis = js.bases.cubic_regression(x) if name == "cr" else js.bases.smoothing_spline(x)
    covariance = (
        reps.original.scale * direct(basis(x), y, basis.penalties, reps.original.lam).inverse
    )
    posterior = np.sqrt(np.diag(basis(new) @ covariance @ basis(new).T))
    assert_allclose(reps.original.interval(new).se, posterior, rtol=1e-6)
    spread = reps.predict(new).std(0, ddof=1) * np.sqrt(200 / 199)
    assert 0 < np.mean(spread > posterior) < 1
    band, se = reps.interval(new, level=0.9), np.maximum(spread, posterior)
    assert_allclose(band.se, se, rtol=1e-6)
    multiple = stats.t.ppf(0.95, 200 - reps.original.edf)
    assert_allclose(band.upper, reps.original(new) + multiple * se, atol=1e-6)
    assert (reps.interval(new, level=0.9, simultaneous=True).upper > band.upper).all()

    slope = reps.derivative(new)
    assert_allclose(slope.fit, reps.original.derivative(new), atol=1e-8)
    # A smoothing spline's prior also lets it bend between the knots.
    least = np.sqrt(np.diag(basis(new, 1) @ covariance @ basis(new, 1).T))
    assert (slope.se > least * (1 - 1e-6)).all()


def test_smoothing_spline_slope_has_the_variance_of_a_difference(sine):
    x, y, step = sine[0].round(2), sine[1], 2e-4
    reps, ends = js.bootstrap(x, y, 300, basis="ss"), [0.505 - step, 0.505 + step]
    basis = js.bases.smoothing_spline(np.r_[x, ends])
    X, contrast = basis(x), np.diff(basis(ends), axis=0)[0] / (2 * step)
    precision = X.T @ X + reps.original.lam * basis.penalties[0]
    expected = reps.original.scale * contrast @ np.linalg.solve(precision, contrast)
    assert_allclose(reps.derivative([0.505]).se ** 2, expected, rtol=0.01)


def test_a_few_wild_replicates_do_not_swamp_the_band():
    islands = js.datasets.galapagos()
    reps = js.bootstrap(islands["logarea"], islands["Species"], basis="tp", k=10)
    largest = [islands["logarea"].max()]
    assert reps.predict(largest).std() > 500
    assert 39.2 < reps.interval(largest).se[0] < 150  # mgcv's standard error is 39.2.


def test_band_covers():
    covered = []
    for seed in range(400):
        x, y, truth = js.datasets.gu_wahba(200, terms=2, seed=seed)
        band = js.bootstrap(x, y, 256, seed=seed).interval(x)
        covered.append((band.lower < truth) & (truth < band.upper))
    assert 0.93 < np.mean(covered) < 0.97


def test_replicates_depend_only_on_the_seed(sine):
    reps = js.bootstrap(*sine, 40, seed=7)
    assert_allclose(js.bootstrap(*sine, 25, seed=7, chunk_size=6).coef, reps.coef[:25], atol=1e-7)
    assert_array_equal(js.bootstrap(*sine, 40, seed=jax.random.key(7)).coef, reps.coef)
    assert not np.allclose(js.bootstrap(*sine, 40, seed=8).coef, reps.coef)
    traced = jax.jit(lambda y: js.bootstrap(sine[0], y, 40, seed=7).predict(GRID))(sine[1])
    assert_allclose(traced, reps.predict(GRID), atol=2e-3)


def test_given_lam_is_kept(sine):
    assert_allclose(js.bootstrap(*sine, 20, lam=3.0).lam, 3.0)


@pytest.mark.parametrize("kind", ["pairs", "residual", "wild"])
def test_rows_of_zero_weight_are_never_drawn(sine, kind):
    x, y = sine
    w = np.arange(200) % 40 > 0
    padded = js.bootstrap(x, np.where(w, y, 1e6), 20, kind=kind, weights=w, basis="ss")
    dropped = js.bootstrap(x[w], y[w], 20, kind=kind, basis="ss")
    assert_allclose(padded.predict(GRID), dropped.predict(GRID), atol=1e-4)


def test_failed_replicates_are_counted_and_left_out():
    x, y = np.r_[np.zeros(17), 0.4, 0.7, 1.0], np.sin(np.arange(20.0))
    with pytest.warns(js.FitWarning, match=r"\d+ of 400 replicates failed"):
        reps = js.bootstrap(x, y, 400, k=4)
    undetermined = [not counts_of(0, i, 20)[17:].any() for i in range(400)]
    assert_array_equal(reps.status >= js.Status.NOT_CONVERGED, undetermined)
    band = reps.interval(GRID)
    assert band.n_failed == sum(undetermined) > 0
    assert np.isfinite(band.se).all()


def test_memory_beyond_the_results_is_flat(sine):
    def working(count):
        job = jax.jit(lambda y: js.bootstrap(sine[0], y, count, k=5).edf)
        return job.lower(sine[1]).compile().memory_analysis().temp_size_in_bytes

    # A replicate's weights alone would take 800 bytes.
    assert working(51_200) - working(5120) < 16 * (51_200 - 5120)
    js.bootstrap(*sine, 10, k=5)
    tracemalloc.start()
    js.bootstrap(*sine, 20_000, k=5)
    assert tracemalloc.get_traced_memory()[1] < 200 * 20_000
    tracemalloc.stop()


@pytest.mark.parametrize("name", ["cr", "ss"])
def test_cross_validation_equals_a_loop(sine, name):
    x, y = sine
    w = np.r_[np.zeros(3), np.linspace(0.5, 2, 197)]
    cv = js.cross_validate(x, y, folds=4, repeats=2, weights=w, basis=name, seed=1)
    squares = []
    for repeat in range(2):
        folds = cv.assignment(repeat)
        assert_array_equal(np.bincount(folds + 1), [3, 50, 49, 49, 49])
        for fold in range(4):
            out = folds == fold
            fit = js.smooth(x, y, weights=w * ~out, basis=name)
            squares.append(w[out] @ (y[out] - fit(x[out])) ** 2)
            assert_allclose(cv.predictions[repeat, out], fit(x[out]), atol=1e-5)
            assert_allclose(cv.lam[repeat, fold], fit.lam, rtol=1e-4)
            assert_allclose(cv.errors[repeat, fold], squares[-1] / w[out].sum(), rtol=1e-5)
    assert_allclose(cv.score, sum(squares) / (2 * w.sum()), rtol=1e-5)
    assert (cv.assignment(0) != cv.assignment(1)).any()


def test_additive_bootstrap():
    x, y, _ = js.datasets.gu_wahba(200, terms=(0, 2))
    reps = js.bootstrap(x, y, 30, k=8)
    counts = counts_of(0, 29)
    fit = js.smooth(x, y, k=8, weights=counts, lam=reps.lam[29])
    assert_allclose(reps.predict(x)[29], fit(x), atol=1e-7)
    assert reps.interval(x).se.mean() > reps.predict(x).std(0).mean()
    slope = reps.derivative(x[:5], wrt=1)
    assert_allclose(slope.fit, reps.original.derivative(x[:5])[:, 1], atol=1e-8)


def test_many_data_sets_equal_one_fit_each():
    sets = [js.datasets.gu_wahba(n, terms=2, seed=n) for n in (200, 30, 193, 220)]
    origin = np.datetime64("2020-01-01T00:00:00")
    xs = [origin + (1e8 * data.x).astype("m8[s]") for data in sets]
    ys, weights = [data.y for data in sets], [1 + data.x for data in sets]
    xs[1] = xs[1][:1].repeat(30)
    with pytest.warns(js.FitWarning, match="1 of 1 data sets failed"):
        fits = js.smooth_many(xs, ys, weights=weights)
    assert fits.status.tolist() == [0, js.Status.BAD_INPUT, 0, 0]
    new = origin + (1e8 * GRID).astype("m8[s]")
    for i in (0, 2, 3):
        one = js.smooth(xs[i], ys[i], weights=weights[i])
        assert_allclose(fits(new)[i], one(new), atol=1e-7)
        assert_allclose([fits.lam[i, 0], fits.n[i]], [one.lam[0], one.n], rtol=1e-6)
    with pytest.raises(js.InputError, match="In data set 1: y has 1 missing value"):
        js.smooth_many([[1, 2, 3]] * 2, [[1, 2, 3], [1, np.nan, 3]])
