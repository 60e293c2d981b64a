"""Cross-validation of formula models, against a loop of single fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsmooth as js

N = 200


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.random(N)
    return {
        "x": x,
        "y": 40 * (x - 0.2) * (x - 0.5) * (x - 0.9) + 0.3 * rng.standard_normal(N),
        "count": rng.poisson(np.exp(1 + x)),
        "g": rng.integers(23, size=N),
        "rare": np.arange(N) % 13 == 0,
        "day": np.datetime64("2024-01-01") + rng.integers(60, size=N).astype("m8[D]"),
    }


def test_leave_one_out_equals_the_shortcut(data):
    m = js.lm("y ~ poly(x, 3)", data, weights=1 + data["x"])
    cv = m.cross_validate(N)
    assert_allclose(cv.score, m.loocv)
    assert_allclose(data["y"] - cv.predictions[0], m.loo_residuals, atol=1e-10)


def test_poisson_folds_equal_a_loop(data):
    m = js.glm("count ~ x + offset(x^2)", data, family="poisson")
    cv, y = m.cross_validate(4, 2, seed=5), data["count"]
    for repeat, fold in np.ndindex(2, 4):
        out = cv.assignment(repeat) == fold
        one = m.update(weights=1.0 * ~out)
        band = one.interval()
        assert_allclose(cv.predictions[repeat, out], band.fit[out], rtol=1e-6)
        assert_allclose(cv.interval().se[repeat, out], band.se[out], rtol=1e-5)
        deviance = 2 * (y * np.log(np.maximum(y, 1) / band.fit) - y + band.fit)
        assert_allclose(cv.errors[repeat, fold], deviance[out].mean(), rtol=1e-6)
    assert_allclose(cv.se, cv.errors.std() / np.sqrt(3))
    for loss, power in [("absolute", 1), (lambda y, mu: (y - mu) ** 4, 4)]:
        expected = np.mean(np.abs(y - cv.predictions) ** power)
        assert_allclose(m.cross_validate(4, 2, seed=5, loss=loss).score, expected)


def test_groups_stay_together_and_strata_spread_out(data):
    m = js.lm("y ~ poly(x, 3)", data)
    folds = m.cross_validate(5, 3, groups="g").assignment(2)
    assert len({*zip(data["g"], folds, strict=True)}) == 23
    assert sorted(len({*data["g"][folds == f]}) for f in range(5)) == [4, 4, 5, 5, 5]
    folds = m.cross_validate(5, 3, strata="rare").assignment(1)
    assert_array_equal(np.bincount(folds), [40] * 5)
    assert np.ptp(np.bincount(folds[data["rare"]], minlength=5)) == 1
    with pytest.raises(js.InputError, match=r"number of groups \(23\)"):
        m.cross_validate(24, groups="g")
    with pytest.raises(js.InputError, match="strata has one member"):
        m.cross_validate(strata="y")


def test_forward_folds_see_only_the_past(data):
    m = js.lm("y ~ poly(x, 3)", data)
    cv, day = m.cross_validate(5, time="day"), data["day"]
    folds = cv.assignment()
    assert np.isnan(cv.predictions[0, folds < 0]).all()
    for fold in range(5):
        out = folds == fold
        assert day[folds == fold - 1].max() < day[out].min()
        past = m.drop_rows(day >= day[out].min())
        assert_allclose(cv.predictions[0, out], past.predict({"x": data["x"][out]}))
    with pytest.raises(js.InputError, match="no groups, strata or repeats"):
        m.cross_validate(5, 2, time="day")


def test_candidates_are_compared_on_the_same_folds(data):
    models = {degree: js.lm(f"y ~ poly(x, {degree})", data) for degree in (1, 2, 3)}
    table = js.compare_cv(models, folds=5, repeats=3, seed=2)
    assert table["model"][0] == 3
    assert table["within_se"].tolist() == [True, False, False]
    best, line = (models[degree].cross_validate(5, 3, seed=2) for degree in (3, 1))
    row, paired = table.row(1), line.errors - best.errors
    assert_allclose([row["delta"], row["delta_se"]], [paired.mean(), paired.std() / 2])
    with pytest.raises(js.InputError, match="different rows or responses"):
        js.compare_cv(models[1], js.lm("exp(y) ~ x", data))
