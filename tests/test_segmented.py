"""Segmented regression of arrays, against exhaustive search and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from oracle import exhaustive_knots
from scipy import optimize

import jaxsmooth as js

quiet = pytest.mark.filterwarnings("ignore::jaxsmooth.FitWarning")


@pytest.fixture
def bent():
    """60 points with a knot at 0.4."""
    rng = np.random.default_rng(0)
    x = rng.random(60)
    return x, 1 + x - 4 * np.maximum(x - 0.4, 0) + 0.1 * rng.standard_normal(60)


def rss_of(columns, y):
    X = np.column_stack([np.ones_like(y), *columns])
    return np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2)


def lowest(function, low, high):
    """The global minimum of a function of one knot."""
    grid = np.linspace(low, high, 1500)
    best = np.argmin([function(knot) for knot in grid])
    bounds = grid[np.clip([best - 1, best + 1], 0, 1499)]
    return optimize.minimize_scalar(function, bounds=bounds, options={"xatol": 1e-12})


@quiet
@pytest.mark.parametrize(("count", "n", "problems"), [(1, 60, 60), (2, 50, 40), (4, 24, 12)])
def test_knots_are_those_of_an_exhaustive_search(count, n, problems):
    on_a_point = 0
    for seed in range(problems):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(size=n) if seed % 2 else rng.random(n)
        hinges = np.maximum(x[:, None] - rng.choice(x, count), 0)
        y = hinges @ rng.standard_normal(count) + 10.0 ** -(seed % 3) * rng.standard_normal(n)
        fit, (rss, knots) = js.segmented(x, y, count), exhaustive_knots(x, y, count, 3)
        assert_allclose(fit.rss, rss, rtol=1e-7)
        assert_allclose(fit.knots, knots, rtol=1e-6)
        assert_allclose(np.sum((y - fit(x)) ** 2), rss, rtol=1e-7)
        on_a_point += np.isclose(fit.knots[:, None], x, rtol=1e-14).any()
    assert 0 < on_a_point < problems or count == 4


@quiet
@pytest.mark.parametrize("degree", [2, 3])
def test_higher_degrees(bent, degree):
    x, y = bent[0], np.sin(7 * bent[0]) + bent[1]
    powers, ordered = [x**p for p in range(1, degree + 1)], np.sort(x)
    expected = lowest(
        lambda knot: rss_of([*powers, np.maximum(x - knot, 0) ** degree], y),
        *ordered[[degree + 1, -degree - 2]],
    )
    fit = js.segmented(x, y, degree=degree)
    assert_allclose([fit.rss, fit.knots[0]], [expected.fun, expected.x], rtol=1e-6)
    ends = np.r_[ordered[0], fit.knots, ordered[-1]]
    assert_allclose(fit.slopes, np.diff(fit(ends)) / np.diff(ends))


@quiet
def test_fixed_slopes(bent):
    x, y = bent
    limits = np.sort(x)[[2, -3]]
    fit = js.segmented(x, y, flat="first")
    expected = lowest(lambda knot: rss_of([np.maximum(x, knot)], y), *limits)
    assert_allclose([fit.rss, fit.knots[0], fit.slopes[0]], [expected.fun, expected.x, 0], 1e-6)
    fit = js.segmented(5 * x, y, slopes=[None, -0.5])
    expected = lowest(lambda k: rss_of([np.minimum(x, k)], y + 2.5 * np.maximum(x, k)), *limits)
    assert_allclose(
        [fit.rss, fit.knots[0] / 5, fit.slopes[1]], [expected.fun, expected.x, -0.5], 1e-6
    )


def test_a_jump_is_offered_and_fitted(bent):
    x, y = bent[0], bent[1] + 2 * (bent[0] > 0.7)
    with pytest.warns(js.FitWarning, match="Set the option jump"):
        assert js.segmented(x, y).status == js.Status.JUMP
    fit, ordered = js.segmented(x, y, jump=True), np.sort(x)
    middles = (ordered[2:-3] + ordered[3:-2]) / 2
    each = [rss_of([x, x > knot, x * (x > knot)], y) for knot in middles]
    assert_allclose([fit.rss, fit.knots[0]], [min(each), middles[np.argmin(each)]])
    assert_allclose(fit.jumps, np.diff(fit(fit.knots[0] + np.array([-1e-9, 1e-9]))), rtol=1e-6)


def test_no_break_and_a_break_at_the_edge_are_flagged(bent):
    x, noise = bent[0], np.random.default_rng(1).standard_normal(60)
    for y in [2 * x + noise, 2 * x + 1e6, np.full(60, 3.0)]:
        with pytest.warns(js.FitWarning, match="no clear break"):
            fit = js.segmented(x, y)
        assert fit.status == js.Status.NO_BREAK
    assert_allclose([*fit(x), *fit.slopes], [3] * 60 + [0, 0], atol=1e-12)
    with pytest.warns(js.FitWarning, match="edge of the data"):
        fit = js.segmented(*bent, min_size=np.sum(x < 0.4) + 3)
    assert (fit.status, np.sum(x < fit.knots - 1e-12)) == (js.Status.AT_BOUND, np.sum(x < 0.4) + 2)


def test_exact_data_give_the_exact_knots(bent):
    x = bent[0]
    fit = js.segmented(x, np.interp(x, [0, 0.3, x[0], 1], [0, 1, -1, 2]), 2)
    assert_allclose(fit.knots, [0.3, x[0]], rtol=1e-10)


@pytest.mark.parametrize(
    ("origin", "unit"),
    [(1950, 70), (1.7e9, 1e7), (0, 1e-9), (0, 1e9), (np.datetime64(0, "s"), 1e9)],
)
def test_units_do_not_matter(bent, origin, unit):
    x, y = (1e9 * bent[0]).round() / 1e9, bent[1]
    dated, expected = isinstance(origin, np.datetime64), js.segmented(x, y)
    held = origin + ((unit * x).round().astype("m8[s]") if dated else unit * x)
    fit = js.segmented(held, 1 + 1e-9 * y, weights=np.full(60, 1e-9))
    assert_allclose((fit.knots - (0 if dated else origin)) / unit, expected.knots, rtol=1e-5)
    assert_allclose(1e9 * (fit(held) - 1), expected(x), atol=1e-5)
    assert_allclose(1e9 * unit * fit.slopes, expected.slopes, rtol=1e-5)


def test_zero_weights_ties_and_an_outlying_x(bent):
    x, y = bent
    used = np.arange(60) % 3 > 0
    fit = js.segmented(np.where(used, x, 50 - x), np.where(used, y, 1e6), weights=used)
    dropped = js.segmented(x[used], y[used])
    assert_allclose(
        [*fit.knots, *fit.slopes, fit.bic], [*dropped.knots, *dropped.slopes, dropped.bic]
    )
    tied = np.where(np.arange(60) < 42, 0.5, x)
    assert_allclose(js.segmented(tied, np.abs(tied - 0.3)).knots, 0.3)
    far = np.r_[x[1:], 1000]
    assert_allclose(js.segmented(far, np.maximum(far, 0.4)).knots, 0.4)


@quiet
def test_the_users_own_start_and_optimiser(bent):
    x, y = bent[0], np.abs(np.sin(7 * bent[0])) + bent[0]
    options = {"optimizer": optax.sgd(0.01), "steps": 5}
    fits = [js.segmented(x, y, start=start, **options) for start in (0.1, 0.8)]
    assert fits[0].knots < 0.3 < fits[1].knots
    for fit in fits:
        near = [rss_of([x, np.maximum(x, fit.knots[0] + h)], y) for h in (-1e-4, 0, 1e-4)]
        assert np.argmin(near) == 1


@pytest.mark.usefixtures("x64")
def test_gradients_inside_a_cell_and_on_a_point(bent):
    def loss(data):
        fit = js.segmented(data[0], data[1], weights=data[2])
        return fit.knots[0] + fit(0.7) + fit.slopes[0] ** 2, fit.knots[0]

    x, rng = bent[0], np.random.default_rng(2)
    Y = bent[1] + 0.1 * rng.standard_normal((12, 60))
    data = np.stack(np.broadcast_arrays(x, Y, np.r_[0, np.ones(59)]), 1)
    direction = rng.standard_normal((3, 60)) * data[0, 2]
    batch = jax.jit(jax.vmap(jax.value_and_grad(loss, has_aux=True)))
    (_, knots), gradient = batch(data)
    assert 0 < np.isclose(np.asarray(knots)[:, None], x, rtol=1e-13).any(1).sum() < 12
    assert_allclose(knots[0], js.segmented(x[1:], Y[0, 1:]).knots[0])
    after, before = (batch(data + h * direction)[0][0] for h in (1e-7, -1e-7))
    assert_allclose(np.tensordot(gradient, direction), (after - before) / 2e-7, rtol=1e-5)


def test_float32_batch_isolates_bad_input_and_lowers(bent):
    x, y = bent
    Y = jnp.stack([y, 2 * y, np.r_[np.nan, y[1:]]])
    job = jax.jit(jax.vmap(lambda y: js.segmented(x, y)))
    fits = job(Y)
    assert fits.status.tolist() == [0, 0, js.Status.BAD_INPUT]
    assert_allclose(fits(x)[1], 2 * js.segmented(x, y)(x), atol=1e-3 * y.std())
    job = jax.jit(lambda y: js.segmented(x, y).knots)
    assert "callback" not in jax.export.export(job, platforms=["cuda", "tpu"])(Y[0]).mlir_module()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_knots": 13}, "at most 12"),
        ({"n_knots": 5, "min_size": 11}, "too few for 6 segments"),
        ({"degree": 4}, "at most 3"),
        ({"flat": "both"}, "no knot between them"),
        ({"flat": "first", "degree": 2}, "need degree 1"),
        ({"slopes": [0]}, "must hold 2 numbers"),
        ({"start": [0.2, 0.5]}, "start must have shape"),
        ({"optimizer": "adam"}, "must come from optax"),
    ],
)
def test_refusals(bent, options, message):
    with pytest.raises(js.InputError, match=message):
        js.segmented(*bent, **options)
