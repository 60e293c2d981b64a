"""Arrays as people really hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxsmooth as js

every_basis = pytest.mark.parametrize("name", ["cr", "ps", "tp", "ss"])
GRID = np.linspace(0.05, 0.95, 19)
START = np.datetime64("2024-03-01", "ns")


def nanoseconds(x):
    return (x * 6e10).astype("m8[ns]")


UNITS = {
    "years": lambda x: 1990 + 30 * x,
    "unix": lambda x: 1.7e9 + 86400 * x,
    "int64": lambda x: (START + nanoseconds(x)).astype(np.int64),
    "datetime64": lambda x: START + nanoseconds(x),
    "timedelta64": nanoseconds,
    "zoned": lambda x: pd.Series(START + nanoseconds(1e4 * x)).dt.tz_localize("Asia/Tokyo"),
    "tiny": lambda x: 1e-9 * x,
    "huge": lambda x: 1e9 * x,
    "list": list,
    "column": lambda x: x[:, None],
    "nullable": lambda x: pd.Series(x, dtype="Float64"),
    "polars": pl.Series,
    "arrow": pa.array,
}


@every_basis
@pytest.mark.parametrize("unit", UNITS)
def test_units_of_x_do_not_matter(sine, name, unit):
    x, y = sine
    fit = js.smooth(UNITS[unit](x), y, basis=name)
    assert_allclose(fit(UNITS[unit](GRID)), js.smooth(x, y, basis=name)(GRID), atol=1e-6)


@every_basis
@pytest.mark.parametrize(("factor", "offset", "weight"), [(1e-9, 0, 1), (1, 1e9, 1), (1, 0, 1e-9)])
def test_units_of_y_and_weights_do_not_matter(sine, name, factor, offset, weight):
    x, y = sine
    clean = js.smooth(x, y, basis=name)
    fit = js.smooth(x, factor * y + offset, weights=np.full(200, weight), basis=name)
    assert_allclose([fit.edf, fit.scale / factor**2 / weight], [clean.edf, clean.scale], rtol=1e-5)
    assert_allclose((fit(GRID) - offset) / factor, clean(GRID), atol=1e-5)


def test_penalized_fit_survives_an_offset_y(sine):
    x, y = sine
    basis = js.bases.cubic_regression(x)
    fit = js.penalized_fit(basis(x), y + 1e9, basis.penalties)
    assert_allclose(fit.edf, js.smooth(x, y).edf, rtol=1e-4)


def test_zero_weights_drop_rows(sine):
    x, y = sine
    basis, keep = js.bases.cubic_regression(x), np.arange(200) % 40 > 0
    fit = js.smooth(x, np.where(keep, y, 1e12), weights=keep)
    dropped = js.penalized_fit(basis(x[keep]), y[keep], basis.penalties)
    assert fit.n == dropped.n == 195
    assert_allclose([*fit.lam, fit.scale], [*dropped.lam, dropped.scale], rtol=1e-5)


@every_basis
def test_ties_and_order(sine, name):
    x = np.where(np.arange(200) < 140, 0.5, sine[0])
    y = sine[1] - np.sin(2 * np.pi * sine[0]) + np.sin(2 * np.pi * x)
    fit, order = js.smooth(x, y, basis=name), np.argsort(x)
    assert_allclose(fit(GRID), np.sin(2 * np.pi * GRID), atol=0.3)
    assert_allclose(js.smooth(x[order], y[order], basis=name)(GRID), fit(GRID), atol=1e-7)


@pytest.mark.parametrize("name", ["cr", "ps", "tp"])
def test_few_distinct_x_reduce_k(sine, name):
    x, y = sine
    with pytest.warns(js.FitWarning, match="x has only 20 distinct values, so k is reduced"):
        fit = js.smooth((20 * x).astype(int), y, basis=name, k=50)
    assert_allclose(fit.coef, js.smooth(np.floor(20 * x), y, basis=name, k=20).coef)


@pytest.mark.parametrize("name", ["cr", "ps", "tp"])
def test_boolean_x_gives_the_two_means(sine, name):
    x, y = sine[0] > 0.5, sine[1]
    with pytest.warns(js.FitWarning, match="distinct"):
        fit = js.smooth(x, y, basis=name)
    assert_allclose(fit([False, True]), [y[~x].mean(), y[x].mean()], atol=1e-6)


@every_basis
@pytest.mark.parametrize("slope", [0, 3])
def test_exact_line(sine, name, slope):
    fit = js.smooth(sine[0], 2 + slope * sine[0], basis=name)
    assert_allclose(fit(GRID), 2 + slope * GRID, atol=1e-9)
    assert_allclose([fit.edf, fit.scale], [2, 0], atol=1e-3)


@pytest.mark.filterwarnings("ignore:The fit interpolates")
@every_basis
def test_noise_free_curve(sine, name):
    fit = js.smooth(sine[0], np.sin(2 * np.pi * sine[0]), basis=name)
    assert_allclose(fit(GRID), np.sin(2 * np.pi * GRID), atol=1e-3)
    assert fit.status in (js.Status.OK, js.Status.INTERPOLATING)


@pytest.mark.parametrize("name", ["cr", "tp", "ss"])
def test_far_outlier_leaves_the_bulk_alone(sine, name):
    x, y = sine
    fit = js.smooth(np.r_[x, 1000], np.r_[y, 0], basis=name)
    assert_allclose(fit(GRID), js.smooth(x, y, basis=name)(GRID), atol=0.02)


def test_far_outlier_with_even_knots_warns(sine):
    with pytest.warns(js.FitWarning, match="evenly spaced"):
        js.smooth(np.r_[sine[0], 1000], np.r_[sine[1], 0], basis="ps")


@pytest.mark.parametrize("name", ["cr", "tp", "ss"])
def test_band_is_wide_in_a_gap(sine, name):
    x, y = sine
    band = js.bootstrap(x + 4 * (x > 0.5), y, 200, basis=name).interval([0.25, 2.5, 4.75])
    assert_allclose(band.fit[::2], [1, -1], atol=0.2)
    assert band.se[1] > 10 * band.se[::2].max()


def test_interpolation_is_flagged():
    x = np.linspace(0, 1, 20)
    with pytest.warns(js.FitWarning, match="interpolates"):
        assert js.smooth(x, np.sin(6 * x), k=20).status == js.Status.INTERPOLATING


@every_basis
def test_prediction_replays_the_basis_and_continues_linearly(sine, name):
    fit = js.smooth(*sine, basis=name)
    assert_allclose(fit(GRID[3]), fit(GRID)[3], rtol=1e-12)
    assert fit([]).shape == (0,)
    assert_allclose(np.diff(fit([[2.0], [3.0], [4.0]])), fit.derivative(1.5))
    assert_allclose(np.diff(fit([-3, -2, -1])), fit.derivative(-0.5))


def test_months_need_a_period(sine):
    month = np.arange(200) % 12 + 1
    y = np.sin(np.pi * month / 6) + sine[0]
    with pytest.raises(js.InputError, match="State the period"):
        js.smooth(month, y, basis="cc", k=8)
    fit = js.smooth(month, y, basis="cc", k=8, period=12)
    assert_allclose(fit(13), fit(1))
    assert_allclose(fit(1) - fit(12), 0.5, atol=0.15)


@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_identical_predictors_are_named(sine, jitter):
    x, y = sine
    both = np.c_[x, x + jitter * np.cos(np.arange(200))]
    with pytest.warns(js.FitWarning) as caught:
        fit = js.smooth(both, y, k=10)
    assert "x[:, 0] and x[:, 1]" in str(caught[0].message)
    assert_allclose(fit(both), js.smooth(x, y)(x), atol=0.1)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_matched_by_name(frame):
    x, y, _ = js.datasets.gu_wahba(200, terms=(0, 2))
    fit = js.smooth(frame({"größe": x[:, 0], "body mass": x[:, 1]}), y, k=10)
    new = frame({"body mass": x[:, 1], "other": y, "größe": x[:, 0]})
    assert_allclose(fit(new), js.smooth(x, y, k=10)(x))
    with pytest.raises(js.InputError, match="Did you mean 'Body mass'"):
        fit(frame({"größe": x[:, 0], "Body mass": x[:, 1]}))


X = np.linspace(0, 1, 30)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.r_[np.nan, np.nan, X[2:]]}, "y has 2 missing values"),
        ({"x": np.r_[np.inf, X[1:]]}, "x has 1 infinite value"),
        ({"y": [None, *X[1:]]}, "y has 1 missing value"),
        ({"y": pd.array([None, *range(29)], "Int64")}, "y has 1 missing value"),
        ({"y": np.ma.masked_less(X, 0.01)}, "y has 1 masked value"),
        ({"x": X.astype(str)}, "x holds text"),
        ({"y": X[1:]}, "y has 29 values, but the predictors have 30 rows"),
        ({"weights": X - 0.01}, "weights has 1 negative value"),
        ({"weights": 0 * X}, "weights are all zero"),
        ({"weights": X == 0}, "do not determine the fit"),
        ({"x": 0 * X}, "x is constant"),
        ({"x": [], "y": []}, "x "),
        ({"basis": "tps"}, "Did you mean 'tp'"),
        ({"k": 2}, "k must be at least 3"),
        ({"k": 10**6}, "k must be at most 500"),
        ({"lam": -1}, "lam must not be negative"),
        ({"family": "poison"}, "family must be one of"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(js.InputError, match=message):
        js.smooth(**{"x": X, "y": X, **change})


@pytest.mark.parametrize(
    ("penalty", "message"), [(-np.eye(2), "positive semi-definite"), (np.eye(3), "to match X")]
)
def test_bad_penalty_is_named(penalty, message):
    with pytest.raises(ValueError, match=message):
        js.penalized_fit(np.vander(X, 2), X, penalty)
