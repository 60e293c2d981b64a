"""Time per fit in a batch, beside a loop over each peer: python benchmarks/batches.py"""

from harness import smooth_in_r, warm_in_r  # isort: skip

import gamrs
import jax
import numpy as np
from timing import first_and_warm, header, row, warm

import jaxsmooth as js

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)


def peers(x, y, k, resample, basis="cr"):
    """One fit by gamrs, if it has the basis, and one by R, drawing the rows first if `resample`."""
    X = x.reshape(len(y), -1)
    terms = [gamrs.CrTerm(j, k=k) for j in range(X.shape[1])]

    def job():
        rows = rng.integers(len(y), size=len(y)) if resample else slice(None)
        gamrs.fit_additive("gaussian", X[rows], y[rows], terms)

    data = {f"x{j}": column for j, column in enumerate(X.T)}
    table = "d[sample(nrow(d), replace = TRUE), ]" if resample else "d"
    call = smooth_in_r(list(data), basis, k, table)
    return basis == "cr" and warm(job), warm_in_r(call, data | {"y": y})


def report(label, job, fits, others):
    first, seconds = first_and_warm(job)
    row(label, first - seconds, seconds / fits, *others)


def pairs(n, terms, k, count, basis="cr"):
    x, y, _ = js.datasets.gu_wahba(n, terms=terms)
    model = f"{np.size(terms)} × k = {k}" if basis == "cr" else f"`{basis}`"
    label = f"Pairs bootstrap, n = {n:,}, {model}, {count:,} replicates"
    others = peers(x, y, k, resample=True, basis=basis)
    report(label, lambda: js.bootstrap(x, y, count, basis=basis, k=k), count, others)


header("Job", "Compiling", "Per fit", "gamrs", "R")
pairs(1000, 2, 20, 10_000)
pairs(100, 2, 20, 10_000)
pairs(100_000, 2, 20, 400)
for basis in ["ps", "tp", "cc", "ss"]:
    pairs(100, 2, 20, 2000, basis)
    pairs(100_000, 2, 20, 20 if basis == "ss" else 400, basis)

x, y, truth = js.datasets.gu_wahba(1000, terms=2)
single = peers(x, y, 20, resample=False)
Y = jax.device_put(truth + 2 * rng.standard_normal((2000, 1000)))
W = jax.device_put(rng.exponential(size=(2000, 1000)))
over_y = jax.jit(jax.vmap(lambda y: js.smooth(x, y).coef))
over_weights = jax.jit(jax.vmap(lambda w: js.smooth(x, y, weights=w).coef))
report("`jit(vmap(smooth))` over 2,000 y", lambda: over_y(Y), 2000, single)
report("`jit(vmap(smooth))` over 2,000 weights", lambda: over_weights(W), 2000, single)
