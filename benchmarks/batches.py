"""Time per fit in a batch, beside a loop over each peer: python benchmarks/batches.py"""

from harness import warm_in_r  # isort: skip

import gamrs
import jax
import numpy as np
from timing import first_and_warm, header, row, warm

import jaxsmooth as js

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)


def peers(x, y, k, resample):
    """One fit by gamrs and one by mgcv, drawing the rows first if `resample`."""
    X = x.reshape(len(y), -1)
    terms = [gamrs.CrTerm(j, k=k) for j in range(X.shape[1])]

    def job():
        rows = rng.integers(len(y), size=len(y)) if resample else slice(None)
        gamrs.fit_additive("gaussian", X[rows], y[rows], terms)

    data = {f"x{j}": column for j, column in enumerate(X.T)}
    smooths = " + ".join(f"s({name}, bs = 'cr', k = {k})" for name in data)
    rows = "sample(nrow(d), replace = TRUE)" if resample else ""
    return warm(job), warm_in_r(f"gam(y ~ {smooths}, data = d[{rows}, ])", data | {"y": y})


def report(label, job, fits, others):
    first, seconds = first_and_warm(job)
    row(label, first - seconds, seconds / fits, *others)


def pairs(n, terms, k, count):
    x, y, _ = js.datasets.gu_wahba(n, terms=terms)
    label = f"Pairs bootstrap, n = {n:,}, {np.size(terms)} × k = {k}, {count:,} replicates"
    report(label, lambda: js.bootstrap(x, y, count, k=k), count, peers(x, y, k, resample=True))


header("Job", "Compiling", "Per fit", "gamrs", "mgcv")
pairs(1000, 2, 20, 10_000)
pairs(100, 2, 20, 10_000)
pairs(100_000, 2, 20, 400)
pairs(2000, (0, 1, 2, 3), 10, 1000)

x, y, truth = js.datasets.gu_wahba(1000, terms=2)
single = peers(x, y, 20, resample=False)
Y = jax.device_put(truth + 2 * rng.standard_normal((2000, 1000)))
W = jax.device_put(rng.exponential(size=(2000, 1000)))
over_y = jax.jit(jax.vmap(lambda y: js.smooth(x, y).coef))
over_weights = jax.jit(jax.vmap(lambda w: js.smooth(x, y, weights=w).coef))
report("Residual bootstrap", lambda: js.bootstrap(x, y, 10_000, kind="residual"), 10_000, single)
report("Wild bootstrap", lambda: js.bootstrap(x, y, 10_000, kind="wild"), 10_000, single)
report("Cross-validation, 100 × 10 folds", lambda: js.cross_validate(x, y), 1000, single)
report("`jit(vmap(smooth))` over 2,000 y", lambda: over_y(Y), 2000, single)
report("`jit(vmap(smooth))` over 2,000 weights", lambda: over_weights(W), 2000, single)
