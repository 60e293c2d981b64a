"""The bootstrap and cross-validation against one fit at a time."""

import tracemalloc

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import direct

import jaxsmooth as js
from jaxsmooth.resample import draws

GRID = np.linspace(0.05, 0.95, 7)


def key(seed, replicate):
    return draws.key_for(draws.read_seed(seed), replicate)


@pytest.mark.parametrize("name", ["cr", "ss"])
def test_pairs_replicate_is_a_fit_to_its_rows(sine, name):
    x, y = sine
    reps = js.bootstrap(x, y, 5, basis=name, seed=4)
    assert len(np.unique(reps.lam)) == 5
    for i in range(5):
        counts = np.asarray(draws.counts(key(4, i), np.int32(200), 200))
        assert counts.sum() == 200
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
def test_band_adds_the_bias_variance(sine, name):
    x, y = sine[0].round(2), sine[1]
    reps = js.bootstrap(x, y, 300, basis=name, kind="wild", lam=js.smooth(x, y, basis=name).lam)
    basis = js.bases.cubic_regression(x) if name == "cr" else js.bases.smoothing_spline(x)
    fit = direct(basis(x), y, basis.penalties, reps.original.lam)
    covariance = reps.original.scale * (fit.inverse - fit.inverse @ fit.gram @ fit.inverse)
    new = np.unique(x)[::9]
    se = np.sqrt(reps.predict(new).var(0, ddof=1) + np.diag(basis(new) @ covariance @ basis(new).T))
    band = reps.interval(new, level=0.9)
    assert_allclose(band.se, se, rtol=1e-6)
    assert_allclose(band.upper, reps.original(new) + 1.6448536 * se, atol=1e-6)
    assert (reps.interval(new, level=0.9, simultaneous=True).upper > band.upper).all()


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
    w = np.arange(200) % 2
    padded = js.bootstrap(x, np.where(w, y, 1e6), 20, kind=kind, weights=w, basis="ss")
    dropped = js.bootstrap(x[1::2], y[1::2], 20, kind=kind, basis="ss")
    assert_allclose(padded.predict(GRID), dropped.predict(GRID), atol=1e-4)


def test_failed_replicates_are_counted_and_left_out():
    x, y = np.r_[np.zeros(17), 0.4, 0.7, 1.0], np.sin(np.arange(20.0))
    with pytest.warns(js.FitWarning, match=r"\d+ of 400 replicates failed"):
        reps = js.bootstrap(x, y, 400, k=4)
    undetermined = [not draws.counts(key(0, i), np.int32(20), 20)[17:].any() for i in range(400)]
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
            assert_allclose(cv.lam[repeat, fold], fit.lam, rtol=1e-4)
            assert_allclose(cv.errors[repeat, fold], squares[-1] / w[out].sum(), rtol=1e-5)
    assert_allclose(cv.score, sum(squares) / (2 * w.sum()), rtol=1e-5)
    assert (cv.assignment(0) != cv.assignment(1)).any()


def test_additive_bootstrap():
    x, y, _ = js.datasets.gu_wahba(200, terms=(0, 2))
    reps = js.bootstrap(x, y, 30, k=8)
    counts = np.asarray(draws.counts(key(0, 29), np.int32(200), 200))
    fit = js.smooth(x, y, k=8, weights=counts, lam=reps.lam[29])
    assert_allclose(reps.predict(x)[29], fit(x), atol=1e-7)
    assert reps.interval(x).se.mean() > reps.predict(x).std(0).mean()
