"""The formula language: its grammar, its errors and its limits."""

import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsmooth as js
from jaxsmooth.formula import algebra
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.syntax import parse

RNG = np.random.default_rng(0)
DATA = {name: RNG.uniform(0.5, 2, 40) for name in "yabcd"} | {"f": RNG.choice(["u", "v"], 40)}


def arithmetic(rng, depth):
    """Random arithmetic whose grouping is left to precedence, which R and Python share."""
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["a", "b", "2.0", "0.5"])
    left, right = arithmetic(rng, depth - 1), arithmetic(rng, depth - 1)
    return rng.choice([f"({left})", f"-{left}", *(f"{left}{op} {right}" for op in "+-*/^")])


def test_precedence_and_printing():
    rng, scope = random.Random(0), Scope(DATA, 40, {})
    compared = 0
    for _ in range(500):
        text = f"a + {arithmetic(rng, 4)}"
        node = parse(text)
        assert parse(node.text).text == node.text
        with np.errstate(all="ignore"):
            expected = eval(text.replace("^", "**"), {}, DATA)
        if np.isrealobj(expected) and np.isfinite(expected).all():
            assert_allclose(scope.variable(node), expected, rtol=1e-12)
            compared += 1
    assert compared > 400


def model(rng, depth):
    """A random right-hand side, with its terms by the definitions of the operators."""
    if depth == 0:
        name = rng.choice("abcd")
        return name, {frozenset(name)}
    (left, A), (right, B) = model(rng, depth - 1), model(rng, rng.randrange(depth))
    crossed = {a | b for a, b in itertools.product(A, B)}
    return rng.choice(
        [
            (f"({left} + {right})", A | B),
            (f"({left} - {right})", A - B),
            (f"({left}:{right})", crossed),
            (f"({left} * {right})", A | B | crossed),
            (f"({left} / {right})", A | {b.union(*A) for b in B}),
            (f"({left}^2)", {a | b for a, b in itertools.product(A, A)}),
        ]
    )


def test_algebra_follows_its_definitions():
    rng = random.Random(1)
    for _ in range(500):
        text, expected = model(rng, 3)
        terms = algebra.expand(f"y ~ {text}", ()).terms
        assert {frozenset(variable.text for variable in term) for term in terms} == expected
        assert [len(term) for term in terms] == sorted(map(len, expected))


@pytest.mark.filterwarnings("ignore::jaxsmooth.FitWarning")
def test_any_text_fits_or_is_refused():
    rng, fitted = random.Random(2), 0
    atoms = [*"abf.012", "'u'", "TRUE", "1e999", "NULL", "c()", "1:3", "`", "é"]
    calls = "I log ns bs rcs cut poly factor c seq pmax ifelse scale offset mean C relevel round"

    def text(depth):
        if depth == 0 or rng.random() < 0.25:
            return rng.choice(atoms if rng.random() < 0.5 else "abf23")
        if rng.random() < 0.5:
            args = ", ".join(text(depth - 1) for _ in range(rng.randint(1, 3)))
            return f"{rng.choice(calls.split())}({args})"
        return text(depth - 1) + rng.choice([*"+++-*:/^~|>(,=", "==", "%in%"]) + text(depth - 1)

    for _ in range(5000):
        try:
            m = js.lm(f"y ~ {text(2)}", DATA)
        except js.InputError:
            continue
        assert_allclose(m.predict(DATA), m.fitted, atol=1e-8, err_msg=m.formula)
        fitted += 1
    assert fitted > 300


@pytest.mark.parametrize(
    ("formula", "place", "message"),
    [
        ("y ~ a + * b", 8, "Expected a name"),
        ("y ~ log(a", 9, "Expected ',' or '\\)'"),
        ("y ~ a b", 6, "backticks"),
        ("y ~ `a + b", 4, "never closed"),
        ("y + a", 0, "needs a '~'"),
        ("y ~ a + 2", 8, "not a term"),
        ("y ~ a + bb", 8, "no column 'bb'. Did you mean 'b'"),
        ("y ~ . - bb", 8, "no column 'bb'"),
        ("y ~ a + sqr(b)", 8, "Did you mean 'sqrt'"),
        ("y ~ __import__('os')", 4, "not a known function"),
        ("y ~ a + log(b - 1)", 8, r"NaN or infinite in \d+ rows"),
        ("y ~ a + log(f)", 8, "needs numbers"),
        ("y ~ a + ns(b, knots = 7)", 8, "within the boundary"),
        ("y ~ a + s(b)", 8, "needs gam"),
        ("y ~ a + (1 | f)", 9, "Random effects"),
        ("f ~ a", 0, "must be numbers"),
        ("y ~ " + "(" * 5000 + "a", 54, "at most 50 levels"),
        ("y ~ I(" + "a * " * 500 + "a)", 6, "at most 50 levels"),
        ("y ~ " + " * ".join(f"log(a + {i})" for i in range(30)), 4, "at most 2,000 terms"),
        ("y ~ bs(a, 1e9)", 4, "at most 500"),
        ("y ~ poly(a, 1e6)", 4, "at most 25"),
        ("y ~ ns(a, knots = 1:1e12)", 18, "at most 10,000"),
        ("y ~ bs(a, 400):bs(b, 400)", 15, "at most 2,000 columns"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_error_points_at_its_place(formula, place, message):
    with pytest.raises(js.FormulaError, match=message) as caught:
        js.lm(formula, DATA)
    assert caught.value.position == place
    quoted, marks = str(caught.value).splitlines()[-2:]
    assert quoted[marks.index("^") :][:1] == formula[place : place + 1]


def test_long_sums_are_not_nesting():
    m = js.lm(
        "y ~ " + " + ".join(["a", "b"] * 2000) + " + I(" + " + ".join(["c"] * 2000) + ")", DATA
    )
    assert_allclose(m.fitted, js.lm("y ~ a + b + c", DATA).fitted)


def test_users_extend_the_functions():
    m = js.lm("y ~ hinge(a, at = 1)", DATA, functions={"hinge": lambda x, at: (x - at).clip(0)})
    assert_allclose(m.coef, js.lm("y ~ pmax(a - 1, 0)", DATA).coef)
    assert_allclose(m.derivative({"a": [0.7, 1.5]}).fit, [0, m.coef[1]])
    m = js.lm("y ~ pick(f, a)", DATA, functions={"pick": lambda f, x: np.where(f == "u", x, 0)})
    assert_allclose(m.coef, js.lm("y ~ ifelse(f == 'u', a, 0)", DATA).coef)
