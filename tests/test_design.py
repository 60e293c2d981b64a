"""Design matrices against R's model.matrix, and the regression bases under JAX."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import stored

import jaxsmooth as js

R = stored("models")
pytestmark = pytest.mark.filterwarnings("ignore:Aliased")


@pytest.mark.parametrize("case", R["designs"], ids=lambda case: case["formula"])
def test_design_equals_model_matrix(case):
    m = js.lm(case["formula"], R["data"], contrasts=case["contrasts"])
    X = m.design_matrix()
    assert m.coef_names == case["names"]
    assert_allclose(X[:3], case["head"], rtol=1e-10, atol=1e-11)
    assert_allclose(R["data"]["v"] @ X, case["projection"], rtol=1e-10, atol=1e-10)
    assert_allclose(m.coef, np.array(case["coef"], float), rtol=1e-8, atol=1e-10)
    if case["new"]:
        assert_allclose(m.design_matrix(R["new"]), case["new"], rtol=1e-10, atol=1e-11)
    assert_allclose(m.update(data=R["data"]).fitted, m.fitted, atol=1e-9)
    assert m.drop_rows([]).coef_names == m.coef_names
    for row in [0, 7]:
        one = {name: column[row : row + 1] for name, column in R["data"].items()}
        assert_allclose(m.design_matrix(one), X[row : row + 1], rtol=1e-12, atol=1e-13)


WITH_KNOTS = {
    "bs": lambda x, knots: js.bases.bs(x, knots=knots, degree=2),
    "ns": lambda x, knots: js.bases.ns(x, knots=knots),
    "rcs": js.bases.rcs,
    "linear_spline": js.bases.linear_spline,
    "truncated_power": js.bases.truncated_power,
    "periodic": lambda x, knots: js.bases.periodic(x, knots=knots, period=(0, 1)),
}
LEARNED = {
    "poly": lambda x, _: js.bases.poly(x, 4),
    "raw": lambda x, _: js.bases.poly(x, 3, raw=True),
    "ns by df": lambda x, _: js.bases.ns(x, 4),
    "rcs by number": lambda x, _: js.bases.rcs(x, 4),
    "cut": lambda x, _: js.bases.cut(x, 4),
}


@pytest.mark.parametrize("name", WITH_KNOTS | LEARNED)
def test_basis_is_pure_and_differentiable(sine, name):
    make, (x, y), knots = (WITH_KNOTS | LEARNED)[name], sine, np.array([0.2, 0.45, 0.8])

    def loss(x, knots):
        return ((y @ make(x, knots)(x)) ** 2).sum()

    basis, on_host = jax.jit(make)(x, knots), make(x, knots)
    assert_allclose(jax.jit(jax.vmap(on_host.__call__))(x), on_host(x), atol=1e-4)
    assert basis(x).dtype == np.float32
    assert_allclose(basis(x), make(x, knots)(x), atol=1e-4)
    with jax.enable_x64(True):
        dx, dknots = map(np.asarray, jax.jit(jax.grad(loss, (0, 1)))(x, knots))
    h, direction = 1e-7, np.cos(np.arange(200))
    difference = loss(x + h * direction, knots + h) - loss(x - h * direction, knots - h)
    assert_allclose(dx @ direction + dknots.sum(), difference / (2 * h), rtol=1e-5, atol=1e-6)


def test_basis_feeds_the_array_solver(sine):
    x, y = sine
    basis = js.bases.ns(x, 5, intercept=True)
    fit = js.penalized_fit(basis(x), y, basis.penalties)
    assert_allclose(fit.coef, js.lm("y ~ 0 + ns(x, 5, intercept = TRUE)", {"x": x, "y": y}).coef)


def test_basis_takes_dates(sine):
    days = (1000 * sine[0]).astype(int)
    dates = np.datetime64("2020-01-01") + days.astype("m8[D]")
    assert_allclose(js.bases.ns(dates, 4)(dates), js.bases.ns(days, 4)(days), atol=1e-12)
