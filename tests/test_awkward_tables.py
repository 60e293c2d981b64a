"""Tables as people really hold them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxsmooth as js

every_model = pytest.mark.parametrize("right", ["x", "x * f", "ns(x, 4)", "poly(x, 3)", "s(x)"])
LEVELS = ["low", "mid", "high"]


@pytest.fixture
def data(sine):
    return {"x": sine[0], "y": sine[1], "f": np.array(LEVELS)[np.arange(200) % 3]}


def p_values(m):
    return m.anova()["p"][-2]


@every_model
@pytest.mark.parametrize(
    "unit",
    [
        lambda x: 1990 + 30 * x,
        lambda x: 1.7e9 + 60 * x,
        lambda x: 1_700_000_000 * 10**9 + (x * 6e10).astype(np.int64),
        lambda x: np.datetime64("2024-03-01", "ns") + (x * 1e15).astype("m8[ns]"),
        lambda x: 1e-9 * x,
        lambda x: 1e9 * x,
    ],
)
def test_units_of_x_do_not_matter(data, right, unit):
    clean, moved = js.gam(f"y ~ {right}", data), data | {"x": unit(data["x"])}
    m = js.gam(f"y ~ {right}", moved)
    assert_allclose(m.predict(moved), clean.fitted, atol=1e-6)
    assert_allclose(m.interval().se, clean.interval().se, rtol=1e-5)


@every_model
@pytest.mark.parametrize(("factor", "offset", "weight"), [(1e-9, 0, 1), (1, 1e9, 1), (1, 0, 1e-9)])
def test_units_of_y_and_weights_do_not_matter(data, right, factor, offset, weight):
    clean = js.gam(f"y ~ {right}", data)
    m = js.gam(
        f"y ~ {right}", data | {"y": factor * data["y"] + offset}, weights=np.full(200, weight)
    )
    assert_allclose([m.edf, m.r2, *m.se / factor], [clean.edf, clean.r2, *clean.se], rtol=1e-5)
    assert_allclose(p_values(m), p_values(clean), rtol=1e-4)
    assert_allclose(m.aic - 400 * np.log(factor), clean.aic, atol=1e-3)


@pytest.mark.parametrize("method", ["GCV", "REML", "LOOCV"])
def test_zero_weights_drop_rows(data, method):
    twice = {name: np.tile(column, 2) for name, column in data.items()}
    twice["y"][:200] = 1e12
    m = js.gam("y ~ s(x) + f", twice, weights=np.arange(400) >= 200, method=method)
    clean = js.gam("y ~ s(x) + f", data, method=method)
    for name in ["n", "scale", "lam", "se", "aic", "score", "r2", "loocv"]:
        assert_allclose(getattr(m, name), getattr(clean, name), rtol=1e-6, err_msg=name)


@every_model
@pytest.mark.parametrize(("level", "slope"), [(0, 0), (0.1, 0), (2, 3)])
def test_exact_responses_are_finite(data, right, level, slope):
    m = js.gam(f"y ~ {right}", data | {"y": level + slope * data["x"]})
    assert_allclose(m.fitted, level + slope * data["x"], atol=1e-12)
    assert np.isfinite([*m.se, *m.p, *m.summary().statistics.values(), p_values(m)]).all()
    assert_allclose(m.r2, slope != 0, atol=1e-3)


def test_few_distinct_values_name_the_term(data):
    with pytest.warns(js.FitWarning, match=r"s\(dose\) has only 4 distinct values"):
        m = js.gam("y ~ s(dose)", data | {"dose": (4 * data["x"]).astype(int)})
    assert len(m.coef) == 4


@pytest.mark.parametrize("basis", ["cr", "tp"])
def test_far_outlier_leaves_the_bulk_alone(data, basis):
    clean = js.gam(f"y ~ s(x, bs = '{basis}')", data)
    m = clean.update(data={"x": np.r_[data["x"], 1000], "y": np.r_[data["y"], 0]})
    assert_allclose(m.predict(data), clean.fitted, atol=0.03)


@pytest.mark.filterwarnings("ignore::jaxsmooth.FitWarning")
@pytest.mark.parametrize("right", ["s(z > 0)", "factor(z) + s(z, k = 5)"])
def test_smooth_with_nothing_left_to_fit(data, right):
    rng, data["z"] = np.random.default_rng(0), np.arange(200) % 5
    for _ in range(20):
        data["y"] = rng.normal(size=200)
        m, exact = (
            js.gam(f"y ~ {right}", data),
            js.lm(f"y ~ factor({right[2:-1] if '>' in right else 'z'})", data),
        )
        assert_allclose([m.edf, *m.interval().se], [exact.edf, *exact.interval().se], rtol=1e-6)


def test_saturated_model_is_flagged():
    with pytest.warns(js.FitWarning, match="interpolates"):
        m = js.lm("y ~ poly(x, 2)", {"x": [1, 2, 4], "y": [1, 4, 16]})
    assert_allclose(m.predict({"x": 3}), [9])
    assert "nan" in str(m.summary())


def encoded(data):
    return pa.table(data | {"f": pa.array(data["f"], pa.string()).dictionary_encode()})


FRAMES = [
    *(dict, pd.DataFrame, pl.DataFrame, pa.table),
    lambda d: pd.DataFrame(d).convert_dtypes(),
    lambda d: pd.DataFrame(d).astype({"f": "category"}),
    lambda d: pl.DataFrame(d).cast({"f": pl.Categorical}),
    encoded,
    lambda d: encoded(d).to_pandas(types_mapper=pd.ArrowDtype),
]


@pytest.mark.parametrize("frame", FRAMES)
def test_missing_values_are_named_or_dropped_first(data, frame):
    holes = {name: column.tolist() for name, column in data.items()} | {"unused": [None] * 200}
    holes["x"][:2], holes["y"][2], holes["f"][3] = [None, None], np.inf, None
    with pytest.raises(js.InputError, match="x has 2 missing or infinite values"):
        js.lm("f == 'low' ~ x", frame(holes | {"f": data["f"]}))
    m = js.lm("y ~ ns(x, 3) + f", frame(holes), missing="drop")
    clean = js.lm(m.formula, {name: column[4:] for name, column in data.items()})
    assert_allclose([*m.coef[1:4], *m.fitted], [*clean.coef[1:4], *clean.fitted])
    assert m.rows[0] == 4
    assert "4 rows dropped" in str(m.summary())


@pytest.mark.parametrize("frame", FRAMES)
def test_unusual_names(data, frame):
    names = ["Nearest.dist", "lambda", "größe", "body mass", "pi", "a`b"]
    odd = {name: np.cos(i * data["x"]) for i, name in enumerate(names, 8)}
    m = js.lm(r"y ~ Nearest.dist + lambda + größe + `body mass` + pi + `a\`b`", frame(data | odd))
    X = np.column_stack([np.ones(200), *odd.values()])
    assert_allclose(m.coef, np.linalg.lstsq(X, data["y"])[0], rtol=1e-8)
    assert m.update(". ~ . - pi").coef_names[-2:] == ["`body mass`", r"`a\`b`"]


@pytest.mark.parametrize(
    "declare",
    [
        lambda d: d | {"f": pd.Categorical(d["f"], ["none", *LEVELS], ordered=True)},
        lambda d: pd.DataFrame(d).astype({"f": pd.CategoricalDtype(LEVELS)}),
        lambda d: pl.DataFrame(d).cast({"f": pl.Enum(LEVELS)}),
        lambda d: pa.table(pd.DataFrame(d).astype({"f": pd.CategoricalDtype(LEVELS)})),
    ],
)
def test_declared_order_is_kept(data, declare):
    m = js.lm("y ~ f", declare(data))
    assert m.coef_names == ["(Intercept)", "fmid", "fhigh"]
    assert_allclose(m.predict({"f": ["high"]}), data["y"][2::3].mean())
    with pytest.raises(js.InputError, match="'none' is not among"):
        m.predict({"f": ["none"]})


def test_labels_are_sorted_and_stay_text(data):
    labels = np.array(["b", "NA", "Ärger", "C", "a"])[np.arange(200) % 5]
    for table in [
        data | {"g": labels},
        pl.DataFrame(data | {"g": labels}).cast({"g": pl.Categorical}),
    ]:
        assert js.lm("y ~ 0 + g", table).coef_names == ["ga", "gÄrger", "gb", "gC", "gNA"]


def test_numeric_levels_match_across_types(data):
    m = js.lm("y ~ g", data | {"g": pd.Categorical(np.arange(200) % 2 * 100_000)})
    assert_allclose(m.predict({"g": [1e5]}), data["y"][1::2].mean())


def test_dates_count_days_in_any_resolution(data):
    days = (400 * data["x"]).astype(int)
    dates = [datetime.date(1970, 1, 1) + datetime.timedelta(day) for day in days.tolist()]
    m = js.lm("y ~ t", pl.DataFrame({"t": dates, "y": data["y"]}))
    assert_allclose(m.coef, js.lm("y ~ t", data | {"t": days}).coef)
    assert_allclose(m.predict(pd.DataFrame({"t": pd.to_datetime(dates)})), m.fitted)
    with pytest.raises(js.InputError, match="fitted as dates, but now holds numbers"):
        m.predict({"t": days})


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (lambda x: x.astype(str), "numbers or dates as text"),
        (lambda x: ["n/a", *(f"{v:.2f}".replace(".", ",") for v in x[1:])], "as text"),
        (lambda x: [f"2020-01-{int(v * 28) + 1:02}" for v in x], "as text"),
        (lambda x: [f"{int(v * 28) + 1} Jan 2020" for v in x], "as text"),
        (lambda x: ["a", "b", "a ", "b"] * 50, "differ only in spacing"),
        (lambda x: ["\u00e9", "e\u0301"] * 100, "differ only in spacing or encoding"),
        (lambda x: ["n/a", *x[1:]], "mixes text"),
        (lambda x: x[1:], "x has 199 rows, but y has 200"),
        (lambda x: x + 1j, "real numbers"),
        (lambda x: ["same"] * 200, "only one level"),
    ],
)
def test_bad_column_is_named(data, x, message):
    with pytest.raises(js.InputError, match=message):
        js.lm("y ~ x", data | {"x": x(data["x"])})


def test_bands_of_numbers_are_labels(data):
    m = js.lm("y ~ age", data | {"age": ["18-25", "26-40", "41-60", "61+"] * 50})
    assert m.coef_names[1:] == ["age26-40", "age41-60", "age61+"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("I(t - day)", "mixes dates"),
        ("I(t == '2020-02-01')", "compared with text"),
        ("periodic(t, 4, period = 365)", "365 seconds"),
        ("s(t, bs = 'cc', period = 365)", "365 seconds"),
        ("s(t, bs = 'cc', knots = c(0, 365))", "365 seconds"),
        ("te(x, t, bs = c('cr', 'cc'), period = 365)", "365 seconds"),
    ],
)
def test_confused_times_are_refused(data, right, message):
    t = pd.Series(pd.date_range("2020-01-01", periods=200, tz="Europe/Oslo"))
    with pytest.raises(js.FormulaError, match=message):
        js.gam(f"y ~ {right}", data | {"t": t, "day": t.dt.date})


def test_unix_times_in_interactions_and_sums(data):
    data |= {"z": np.cos(np.arange(200)), "t": 1.7e9 + 60 * data["x"]}
    for right in ["{} * z", "{} * C(f, sum)"]:
        moved, clean = (js.lm("y ~ " + right.format(x), data) for x in "tx")
        assert_allclose(moved.fitted, clean.fitted, atol=1e-6)
    with pytest.warns(js.FitWarning, match="left out of the fit: z"):
        js.lm("y ~ t + end + z", data | {"end": data["t"] + data["z"]})


def test_polynomial_that_cannot_be_orthogonal_is_refused(data):
    for x, degree in [(np.r_[data["x"][1:], 1000], 8), (np.arange(200) % 4, 4)]:
        with pytest.raises(js.FormulaError, match="too high"):
            js.lm(f"y ~ poly(x, {degree})", data | {"x": x})


def test_negative_weights(data):
    with pytest.raises(js.InputError, match="negative"):
        js.lm("y ~ x", data, weights="y")


def test_months_need_a_period(data):
    data["month"] = np.arange(200) % 12 + 1
    with pytest.raises(js.InputError, match="State the period"):
        js.gam("y ~ s(month, bs = 'cc')", data)
    data["y"] = data["y"] + 3 * np.sin(np.pi * data["month"] / 6)
    for term in ["s(month, bs = 'cc', period = 12)", "periodic(month, 5, period = 12)"]:
        january, december, again = js.gam(f"y ~ {term}", data).predict({"month": [1, 12, 13]})
        assert_allclose([january - december, again], [1.5, january], atol=0.3)


@pytest.mark.parametrize("jitter", [0, 1e-10])
def test_repeated_predictor_is_aliased(data, jitter):
    data["z"] = data["x"] + jitter * np.cos(np.arange(200))
    with pytest.warns(js.FitWarning, match="left out of the fit: z"):
        m = js.lm("y ~ x + z + f", data)
    assert m.aliased == ["z"]
    assert m.status == js.Status.ALIASED
    assert_allclose(m.coef, np.insert(js.lm("y ~ x + f", data).coef, 2, np.nan))
    assert_allclose(m.predict(data), m.fitted)
    with pytest.warns(js.FitWarning, match="do not determine the prediction for 1 row"):
        m.predict({"x": 0, "z": 1, "f": "low"})


@pytest.mark.parametrize(
    ("right", "jitter", "message"),
    [
        ("x + z", 1e-5, "x and z are almost the same"),
        ("s(x) + s(z)", 1e-4, r"s\(x\) and s\(z\) are almost the same"),
        ("s(x) + s(z)", 0, r"unpenalised part of s\(z\)"),
        ("x + s(x)", 0, r"unpenalised part of s\(x\)"),
    ],
)
def test_near_repeats_are_named(data, right, jitter, message):
    data["z"] = data["x"] + jitter * np.cos(np.arange(200))
    with pytest.warns(js.FitWarning, match=message):
        m = js.gam(f"y ~ {right}", data)
    assert np.isfinite([*m.coef, *m.se, *m.summary().smooths["p"]]).all()
    clean = js.gam("y ~ s(x)" if "s(" in right else "y ~ x", data)
    assert_allclose(m.fitted, clean.fitted, atol=0.15)
