"""Smooth terms: their columns and penalties against mgcv's, and their handling of bad input."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import stored

import jaxsmooth as js
from jaxsmooth.bases import shapes
from jaxsmooth.formula import algebra, recipe
from jaxsmooth.formula.scope import Scope

R = stored("terms")
DATA, NEW = ({name: np.array(x) for name, x in R[table].items()} for table in ["data", "new"])
Y = DATA["y"]
# mgcv finds a thin plate spline's eigenvectors by an iteration of about this accuracy.
MGCV = 1e-6


def learn(right, data=DATA, **options):
    formula = algebra.expand(f"y ~ {right}", tuple(data))
    return recipe.learn(formula, Scope(data, len(data["a"]), {}), "treatment", **options)[:2]


def fit(right, lam=1.0, data=DATA, **options):
    """Penalised least squares in the terms' working coordinates."""
    learned, X = learn(right, data, **options)
    smooths = [term for term in learned.terms if term.smooth]
    sp = np.concatenate([term.smooth.sp for term in smooths])
    sp[np.isnan(sp)] = lam
    rotation, ridge, lams = np.eye(X.shape[1]), np.zeros(X.shape[1]), iter(sp)
    for term in smooths:
        rotation[term.columns, term.columns] = term.smooth.rotation
        for penalty in term.smooth.penalties:
            ridge[term.columns][-len(penalty) :] += next(lams) * penalty
    Q, T = np.linalg.qr(np.vstack([X @ rotation, np.diag(np.sqrt(ridge))]))
    working = np.linalg.solve(T, Q[: len(Y)].T @ Y)
    coef, left = rotation @ working, len(Y) - np.sum(ridge == 0)
    misfit = np.sum((Y - X @ coef) ** 2) + ridge @ working**2
    volume = np.log(np.abs(T.diagonal())).sum() - np.log(ridge[ridge > 0]).sum() / 2
    return SimpleNamespace(
        recipe=learned,
        labels=[term.label for term in smooths],
        coef=coef,
        fitted=X @ coef,
        predict=lambda new: learned.design(new, len(new["a"]))[0] @ coef,
        edf=np.sum(Q[: len(Y)] ** 2),
        reml=left * (1 + np.log(2 * np.pi * misfit / left)) / 2 + volume,
    )


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["right"])
def test_term_matches_mgcv(case):
    m = fit(case["right"], case["sp"], select=case["select"], knots=case["knots"])
    assert (m.labels, len(m.coef)) == (case["labels"], case["size"])
    assert_allclose(m.fitted[:4], case["fitted"], atol=MGCV)
    assert_allclose(m.predict(NEW), case["predicted"], rtol=MGCV, atol=MGCV)
    assert_allclose([m.edf, m.reml], [case["edf"], case["reml"]], rtol=MGCV)
    assert_allclose(m.predict(DATA), m.fitted, atol=MGCV)
    for term in filter(lambda term: term.smooth, m.recipe.terms):
        rotation, penalties = term.smooth.rotation, term.smooth.penalties
        free = len(rotation) - penalties.shape[1]
        assert_allclose(rotation[:, :free].T @ rotation, np.eye(free, len(rotation)), atol=1e-12)
        assert (penalties.sum(0) > 0).all()


@pytest.mark.parametrize(
    ("short", "long", "knots"),
    [
        ("s(a, sp = 2) + te(b, v, sp = c(-1, 3))", "s(a, sp = 2) + te(b, v, sp = c(1, 3))", None),
        ("s(a, bs = 'cr', knots = 0:4 / 4)", "s(a, bs = 'cr', k = 5)", {"a": np.arange(5) / 4}),
        (
            "te(a, month, bs = c('cr', 'cc'), period = 12)",
            "te(a, month, bs = c('cr', 'cc'))",
            {"month": [1, 13]},
        ),
        (
            "te(a, month, bs = 'cc', period = c(2, 12))",
            "te(a, month, bs = 'cc')",
            {"a": DATA["a"].min() + np.array([0, 2]), "month": [1, 13]},
        ),
        ("s(a, by = v > 0)", "s(a, by = ifelse(v > 0, 'yes', 'no'))", None),
        ("s(a, by = 0 * z + 1, k = NULL)", "s(a, by = NULL)", None),
        ("te(I(a * 1e9), I(b + 1e6)) + s(I(v / 1e9), m = 1)", "te(a, b) + s(v, m = 1)", None),
    ],
)
def test_two_spellings_agree(short, long, knots):
    assert_allclose(fit(short).predict(NEW), fit(long, knots=knots).predict(NEW), atol=MGCV)


def test_terms_describe_themselves():
    right = "s(g, bs = 're') + s(g, z, bs = 're') + te(a, b, by = v > 0) + s(a, f, bs = 'fs')"
    learned, X = learn(right)
    group, slopes, _, second, curves = (term.smooth for term in learned.terms)
    assert (group.group, slopes.group, slopes.covariates, group.by) == (True, None, (), None)
    assert [v.text for v in second.covariates + curves.covariates] == ["a", "b", "a"]
    assert (second.by[0].text, second.by[1]) == ("v > 0", "TRUE")
    assert learned.names[:2] == ("(Intercept)", "s(g).1")
    assert learned.design({name: x[:0] for name, x in DATA.items()}, 0)[0].shape == X[:0].shape
    labels = fit("s(z) + s(z, bs = 're') + s(z, by = a)").labels
    assert labels == ["s(z)", 's(z, bs = "re")', "s(z):a"]


def test_unseen_level_of_a_fixed_factor_is_refused():
    with pytest.raises(js.FormulaError, match="'unseen' is not among the known levels"):
        fit("s(a, by = g)").predict(NEW)


@pytest.mark.parametrize(
    "right",
    [
        "s(a, b)",
        "s(a, b, v, k = 15)",
        "te(a, b, by = f, k = 3)",
        "s(a, g, bs = 'fs') + s(g, a, bs = 're') + s(b, by = a)",
    ],
)
def test_design_has_derivatives_even_at_knots(right, x64):
    learned, data = learn(right)[0], {name: x[:20] for name, x in DATA.items()}

    def design(a):
        return learned.design(data | {"a": a}, 20)[0]

    def slope(a):
        return jax.jvp(design, (a,), (np.ones(20),))[1]

    first, second = jax.jit(lambda a: jax.jvp(slope, (a,), (np.ones(20),)))(data["a"])
    expected = (design(data["a"] + 1e-6) - design(data["a"] - 1e-6)) / 2e-6
    assert_allclose(first, expected, atol=1e-5)
    assert np.isfinite(second).all()


def test_many_points_are_thinned_whatever_their_order():
    a, b = np.random.default_rng(0).random((2, 2500))
    X = learn("s(a, b, k = 12)", {"a": a, "b": b})[1]
    assert_allclose(learn("s(a, b, k = 12)", {"a": a[::-1], "b": b[::-1]})[1][::-1], X, atol=1e-8)


def test_few_points_reduce_k():
    with pytest.warns(js.FitWarning, match=r"s\(a,b\) has only 12 distinct points"):
        m = fit("s(a, b)", data={"a": np.arange(150) % 4, "b": np.arange(150) % 3})
    assert len(m.coef) == 12


@pytest.mark.parametrize("direction", ["", "increasing", "decreasing"])
@pytest.mark.parametrize("curvature", ["", "convex", "concave"])
def test_constraints_give_the_shape(direction, curvature):
    names = [name for name in (direction, curvature) if name]
    if not names:
        with pytest.raises(js.InputError, match="one of each"):
            shapes.constraints(names, 10)
        return
    learned, _ = learn(f"s(a, shape = c({', '.join(map(repr, names))}))")
    A = learned.terms[0].smooth.constraints
    assert np.linalg.matrix_rank(A) == len(A) == (9 if direction else 8)
    # Each edge of the feasible cone must have the shape, beyond the data too.
    edges = learned.design({"a": np.linspace(-0.5, 1.5, 200)}, 200)[0][:, 1:] @ np.linalg.pinv(A)
    for name in names:
        sign = 1 if name in ("increasing", "convex") else -1
        assert (sign * np.diff(edges, 1 if name == direction else 2, axis=0) > -1e-12).all()


@pytest.mark.parametrize(
    ("right", "fault", "message"),
    [
        ("s(month, bs = 're')", "month", r"Write factor\(month\)"),
        ("s(a, month, bs = 'fs')", "s(", "one factor"),
        ("s(a, f)", "f)", "For a factor, use by="),
        ("s(a, 5)", "5", "Name each option"),
        ("te(a, a)", "a)", "in this smooth twice"),
        ("s(a, kk = 5)", "5", "no option kk.*Did you mean 'k'"),
        ("s(g, bs = 're', pc = 0)", "0", "has no option pc"),
        ("te(a, b, shape = 'convex')", "'convex'", "has no option shape"),
        ("s(a, b, bs = 'cr')", "s(", "takes one variable"),
        ("s(a, I(2 * a))", "s(", "follows from the others"),
        ("s(month, I(a / 1e9))", "s(", "on one scale"),
        ("te(a, b, k = c(3, 4, 5))", "te(", "each of the 2 margins"),
        ("te(a, b, d = 1)", "te(", "d must sum"),
        ("te(a, b, bs = 'cs')", "te(", "select=True"),
        ("te(a, month, bs = c('cr', 'cc'))", "te(", "State the period"),
        ("te(a, b, knots = 1:5)", "te(", "knots={name"),
        ("s(a, bs = 'ps', m = 1)", "s(", "thin plate splines only"),
        ("s(a, sp = c(1, 2))", "s(", r"one value per penalty \(1\)"),
        ("te(a, b, pc = 0)", "te(", "each of the 2"),
        ("s(a, bs = 'cr', k = 5, knots = 1:4)", "s(", "takes 5 knots, not 4"),
        ("s(a, bs = 'cr', knots = c(0, 1, 1))", "s(", "distinct"),
        ("s(a, bs = 'ps', knots = c(0.5, 1))", "s(", "knots cover 0.5 to 1"),
        ("s(a, shape = 'rising')", "s(", "must be one of"),
        ("s(a, shape = c('convex', 'concave'))", "s(", "one of each"),
        ("s(a, shape = 'convex', bs = 'cr')", "s(", "bs = 'ps'"),
        ("s(a, shape = 'convex', knots = c(-3:0, 0.2, 1:4))", "s(", "evenly spaced"),
        ("z + te(a, b):f", "te(", "cannot be part of an interaction"),
        ("I(2 * ti(a))", "ti(", "a term of its own"),
        ("s(a) + s(a, k = 5)", "s(a, k", "in the formula twice"),
        ("z + te(a, b, v, k = 500)", "te(", "at most 2,000 columns"),
        ("s(factor(a), factor(b), bs = 're')", "s(", "at most 2,000 columns"),
        ("s(a, by = factor(b))", "s(", "smooths must be at most 50"),
    ],
)
def test_error_points_at_its_place(right, fault, message):
    with pytest.raises(js.FormulaError, match=message) as caught:
        learn(right)
    assert caught.value.position == f"y ~ {right}".index(fault)


def test_knots_must_belong_to_a_smooth():
    with pytest.raises(js.InputError, match="Did you mean 'month'"):
        learn("s(month)", knots={"months": [0, 12]})


@pytest.mark.parametrize(
    ("label", "left"),
    [
        ("te(a,b)", "s(v, k = 5) + s(v, by = f)"),
        ("s(v)", "te(a, b, k = 4) + s(v, by = f)"),
        ("s(v):f - te(a, b)", "s(v, k = 5)"),
    ],
)
def test_update_removes_a_term_by_its_label(label, left):
    formula = algebra.expand("y ~ te(a, b, k = 4) + s(v, k = 5) + s(v, by = f)", ())
    assert algebra.updated(formula, f". ~ . - {label}") == f"y ~ {left}"
