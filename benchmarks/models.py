"""Time per refit of a formula model, beside a loop over each peer: python benchmarks/models.py"""

from harness import warm_in_r  # isort: skip

import gamrs
import numpy as np
from timing import first_and_warm, header, row, warm

import jaxsmooth as js

rng = np.random.default_rng(0)


def report(label, job, fits, *peers):
    first, seconds = first_and_warm(job)
    row(label, first - seconds, seconds / fits, *peers)


def problem(n, terms, k, family="gaussian", method="GCV"):
    """The model, and the time of one fit by gamrs and by mgcv, without drawing."""
    X, y, truth = js.datasets.gu_wahba(n, terms=terms)
    y = 1.0 * rng.poisson(np.exp(truth / 5)) if family == "poisson" else y
    data = {f"x{j}": column for j, column in enumerate(X.T)}
    formula = "y ~ " + " + ".join(f"s({name}, bs = 'cr', k = {k})" for name in data)
    smooths = [gamrs.CrTerm(j, k=k) for j in range(len(terms))]

    def fit():
        if family == "gaussian":
            gamrs.fit_additive(family, X, y, smooths)
        else:
            gamrs.Gam(terms=smooths, family=family, method=method).fit(X, y)

    call = f"{'bam' if method == 'fREML' else 'gam'}({formula}, data = d, family = {family})"
    m = js.gam(formula, data | {"y": y}, family=family, method=method)
    return m, (warm(fit), warm_in_r(call, data | {"y": y}))


header("Job", "Compiling", "Per fit", "gamrs", "R")
m, peers = problem(1000, [2], 20)
Y, W = m.simulate(10_000), rng.exponential(size=(4000, 1000))
report("`refit(y=)`", lambda: m.refit(y=Y), len(Y), *peers)
report("`refit(weights=)`", lambda: m.refit(weights=W), len(W), *peers)
for kind in ["pairs", "bayesian", "block", "residual", "wild", "parametric"]:
    report(f"Bootstrap, {kind}", lambda kind=kind: m.bootstrap(5000, kind=kind), 5000, *peers)
report("Cross-validation, 500 × 10 folds", lambda: m.cross_validate(10, 500), 5000, *peers)
report("Permutation test", lambda: m.permutation_test(), 1000, *peers)

for label, options in {
    "": {},
    ", Poisson, fREML": {"family": "poisson", "method": "fREML"},
}.items():
    m, peers = problem(2000, [0, 1, 2, 3], 10, **options)
    report(f"Pairs, four smooths{label}", lambda m=m: m.bootstrap(1000), 1000, *peers)
    report("The same, 100 × 10 folds", lambda m=m: m.cross_validate(10, 100), 1000, *peers)

for n, count in [(100, 10_000), (30_000, 500)]:
    m, peers = problem(n, [0, 2], 15)
    report(f"Pairs, n = {n:,}, 2 × k = 15", lambda m=m, c=count: m.bootstrap(c), count, *peers)
    data = {"y": m.fitted + m.residuals, "a": rng.random(n), "b": rng.random(n)}
    line = js.lm("y ~ a * b", data)
    fit = ".lm.fit(cbind(1, a, b, a * b)[r, ], y[r])"
    in_r = warm_in_r(f"{{r <- sample({n}, replace = TRUE); with(d, {fit})}}", data)
    report(f"Pairs, `lm`, n = {n:,}", lambda m=line, c=count: m.bootstrap(c), count, None, in_r)

for n in [100, 1000]:
    sizes = rng.integers(n // 2, 3 * n // 2, 1000)
    xs, ys, _ = zip(*(js.datasets.gu_wahba(m, terms=2, seed=m) for m in sizes), strict=True)
    _, peers = problem(n, [2], 20)
    label = f"`smooth_many`, n = {n // 2:,} to {3 * n // 2:,}"
    report(label, lambda xs=xs, ys=ys: js.smooth_many(xs, ys), 1000, *peers)
