"""Time free knots and nls beside their peers: python benchmarks/knots.py"""

from harness import warm_in_r  # isort: skip

import numpy as np
import pwlf
from scipy import optimize
from timing import first_and_warm, header, row, warm

import jaxsmooth as js

rng = np.random.default_rng(0)


def broken(n, count):
    x = rng.random(n)
    corners = np.linspace(0, 1, count + 2)
    return {"x": x, "y": np.interp(x, corners, np.arange(count + 2) % 2) + rng.normal(0, 0.2, n)}


def report(label, job, *peers, fits=1):
    first, seconds = first_and_warm(job)
    row(label, first, seconds / fits, *peers)


header("Job", "First call", "Warm", "pwlf", "R's segmented")
for n, count in [(100, 1), (1000, 1), (1000, 2), (1000, 4), (50_000, 2), (1_000_000, 2)]:
    data, peers = broken(n, count), [None, None]
    if n < 100_000:
        peers[0] = warm(lambda d=data, c=count: pwlf.PiecewiseLinFit(d["x"], d["y"]).fit(c + 1))
        peers[1] = warm_in_r(f"segmented::segmented(lm(y ~ x, d), ~x, npsi = {count})", data)
    label = f"n = {n:,}, {count} knot{'s' * (count > 1)}"
    report(f"`js.segmented`, {label}", lambda d=data, c=count: js.segmented(*d.values(), c), *peers)
    if count == 2:
        report("The same by `lm`", lambda d=data: js.lm("y ~ seg(x, 2)", d), *peers)
    if (n, count) == (1000, 2):
        m = js.lm("y ~ seg(x, 2)", data)
        report("Its bootstrap, each of 2,000", lambda m=m: m.bootstrap(2000), *peers, fits=2000)

data = broken(1000, 1)
data["y"] = rng.poisson(np.exp(1 + data["y"]))
in_r = warm_in_r("segmented::segmented(glm(y ~ x, poisson, d), ~x)", data)
report("Poisson, n = 1,000", lambda: js.glm("y ~ seg(x)", data, family="poisson"), None, in_r)


def logistic(x, a, b, c):
    return a / (1 + np.exp((b - x) / c))


header("Logistic curve", "First call", "Warm", "SciPy's curve_fit", "R's nls")
formula, start = "y ~ a / (1 + exp((b - x) / c))", {"a": 1, "b": 0.3, "c": 0.2}
for n in [100, 10_000, 1_000_000]:
    x = rng.random(n)
    data = {"x": x, "y": logistic(x, 2, 0.5, 0.1) + rng.normal(0, 0.1, n)}
    peers = (
        warm(lambda d=data: optimize.curve_fit(logistic, *d.values(), [*start.values()])),
        warm_in_r(f"nls({formula}, d, list(a = 1, b = 0.3, c = 0.2))", data),
    )
    report(f"`nls`, n = {n:,}", lambda d=data: js.nls(formula, d, start=start), *peers)
    if n == 100:
        m = js.nls(formula, data, start=start)
        report("Its bootstrap, each of 2,000", lambda m=m: m.bootstrap(2000), *peers, fits=2000)
