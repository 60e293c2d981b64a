"""Simulation studies, against what theory says of a normal mean and of a t test."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxsmooth as js

COUNT = 20_000


def sample(key):
    return 0.5 + jax.random.normal(key, (16, 2))


def z_interval(y):
    return js.Interval.around(y.mean(0) + jnp.array([0, 0.25]), jnp.full(2, 0.25), 1.959964)


def test_figures_and_their_errors_match_theory():
    found = js.study(sample, z_interval, COUNT, truth=0.5)["estimate"]
    bias, rmse = np.array([0, 0.25]), 0.25 * np.sqrt([1, 2])
    coverage = np.diff(stats.norm.cdf([[-1.959964, 1.959964]], [[0], [1]]))[:, 0]
    power = stats.norm.sf(1.959964, [2, 3])
    for name, expected, error in [
        ("bias", bias, 0.25),
        ("rmse", rmse, np.sqrt([2, 6]) * 0.25**2 / (2 * rmse)),
        ("coverage", coverage, np.sqrt(coverage * (1 - coverage))),
        ("power", power, np.sqrt(power * (1 - power))),
        ("mean_coverage", coverage.mean(), np.sqrt(coverage @ (1 - coverage)) / 2),
        ("joint_coverage", coverage.prod(), np.sqrt(coverage.prod() * (1 - coverage.prod()))),
    ]:
        se = getattr(found, f"{name}_se")
        assert_allclose(se, error / np.sqrt(COUNT), rtol=0.04)
        assert np.all(np.abs(getattr(found, name) - expected) < 3.5 * se)


def test_compiled_and_interpreted_studies_agree(tmp_path):
    def analyse(y):
        mean = y[:, 0].mean()
        return {
            "z": z_interval(y),
            "large": mean > 0.6,
            "status": js.Status.SINGULAR.value * (mean < 0.2),
        }

    options = {"truth": lambda y: {"z": 0.5}, "null": {"z": 0.4}}
    tables = []
    for more in [{}, {"chunk_size": 7, "checkpoint": tmp_path}, {"jit": False}]:
        with pytest.warns(js.FitWarning, match=r"\d+ of 200 replicates failed"):
            tables.append(js.study(sample, analyse, 200, **options, **more).table())
    assert tables[0]["result"].tolist() == ["z[0]", "z[1]", "large"]
    assert 10 < tables[0]["n_failed"][0] < 40
    for table in tables[1:]:
        assert_allclose([*table.values()][1:], [*tables[0].values()][1:], rtol=1e-9)


def test_a_checkpoint_knows_the_functions(tmp_path):
    def run(weights):
        return js.study(sample, lambda y: weights @ y, 10, checkpoint=tmp_path)["estimate"].mean

    assert_allclose(run(np.ones(16)), run(np.ones(16)))
    with pytest.raises(js.InputError, match="belongs to other data"):
        run(np.arange(16.0))

    def power(shift):
        options = {"jit": False, "checkpoint": tmp_path / "python"}
        return js.study(lambda key: sample(key) + shift, lambda y: y.mean() > 5, 10, **options)

    assert power(0.0)["estimate"].power == 0
    with pytest.raises(js.InputError, match="belongs to other data"):
        power(0.1)


def test_slips_that_would_give_wrong_figures_are_refused():
    with pytest.raises(js.InputError, match="ignores its key"):
        js.study(lambda _: np.random.default_rng().normal(size=5), lambda y: y.mean())
    with pytest.raises(js.InputError, match="must be a fit's status"):
        js.study(sample, lambda y: {"mean": y.mean(), "status": y[0, 0] > 0})


def test_a_study_of_formulas():
    def generate(key):
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        x = rng.random(rng.integers(5, 30))
        return {"x": x, "y": np.where(x < 0.001, np.nan, rng.standard_normal(len(x)))}

    def analyse(data):
        m = js.lm("y ~ x", data)
        return {"coef": m.coef_interval(), "slope": m.p[1] < 0.05}

    with pytest.warns(js.FitWarning, match="replicates failed"):
        found = js.study(generate, analyse, 1000, truth={"coef": 0}, jit=False)
    assert_allclose(found["slope"].power, 1 - found["coef"].coverage[1])
    assert abs(found["slope"].power - 0.05) < 3 * found["slope"].power_se
    with pytest.raises(js.InputError, match="pass jit=False"):
        js.study(generate, analyse)
    with pytest.raises(js.InputError, match="no column 'z'"):
        js.study(generate, lambda data: js.lm("y ~ z", data).coef, jit=False)
    with pytest.raises(js.InputError, match=r"truth has shape \(3,\)"):
        js.study(sample, z_interval, truth=np.zeros(3))
