"""Knots' intervals, and the test of no break: python benchmarks/knot_inference.py"""

import warnings

import jax
import numpy as np

import jaxsmooth as js

N, KNOT = 200, 0.4


DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.2),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "binomial": lambda rng, eta: rng.binomial(1, 1 / (1 + np.exp(15 - 10 * eta))),
}


def generator(family, change):
    def generate(key):
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        x = rng.random(N)
        return {"x": x, "y": DRAWS[family](rng, 2 - x + change * np.maximum(x - KNOT, 0))}

    return generate


def intervals(data):
    m = js.lm("y ~ seg(x, 1)", data)
    knot = m.bootstrap(256).statistic(lambda fit: fit.knots["x"], vectorized=True)
    found = {kind: m.knot_interval(kind=kind)["x"] for kind in ["wald", "profile"]}
    return found | {"bootstrap": knot.interval()}


warnings.simplefilter("ignore", js.FitWarning)
truth = dict.fromkeys(["wald", "profile", "bootstrap"], KNOT)
for name, result in js.study(generator("gaussian", 3), intervals, truth=truth, jit=False).items():
    print(f"{name}: covers {result.mean_coverage:.1%} ± {result.mean_coverage_se:.1%}", flush=True)

for family in DRAWS:

    def rejects(data, family=family):
        return js.glm("y ~ seg(x, 1)", data, family=family).break_test()["p"][0] < 0.05

    result = js.study(generator(family, 0), rejects, 2000, jit=False)["estimate"]
    print(f"{family}, no break: rejects {result.power:.1%} ± {result.power_se:.1%}", flush=True)
