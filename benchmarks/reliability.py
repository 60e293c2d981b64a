"""Statuses, and the size of smooth tests, on simulated data: python benchmarks/reliability.py

Each model has two smooths that matter and one that does not, on 200 rows.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy.special import expit

import jaxsmooth as js

DATA_SETS, N = 1000, 200
FORMULA = "y ~ s(a, bs = 'cr') + s(b, bs = 'cr') + s(c, bs = 'cr')"
DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, expit(1.5 * eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(2, np.exp(eta) / 2),
    "nb": lambda rng, eta: rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
    "nb1": lambda rng, eta: rng.negative_binomial(np.exp(eta + 1), 0.5),
    "tweedie": lambda rng, eta: rng.gamma(rng.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2),
    "beta": lambda rng, eta: rng.beta(10 * expit(eta), 10 * expit(-eta)),
    "scaled_t": lambda rng, eta: eta + rng.standard_t(4, len(eta)) / 2,
}


def study(name, method):
    family = js.families.Gamma("log") if name == "gamma" else name
    statuses, p, broken, misfits = Counter(), [], 0, 0
    for seed in range(DATA_SETS):
        rng = np.random.default_rng(seed)
        a, b, c = rng.random((3, N))
        eta = 1.5 * np.sin(np.pi * a) + 0.8 * np.sin(8 * b) - 1
        data = {"a": a, "b": b, "c": c, "y": DRAWS[name](rng, eta)}
        m = js.gam(FORMULA, data, family=family, method=method)
        statuses[m.status.name] += 1
        broken += not np.isfinite([*m.coef, *m.se, m.aic]).all()
        if m.status == js.Status.OK:
            error = m.linear_predictor - (1.5 if name == "binomial" else 1) * eta
            misfits += np.median(np.abs(error - np.median(error))) > 2
            p.append(m.summary().smooths["p"][2])
    flagged = ", ".join(f"{count} {key}" for key, count in statuses.items() if key != "OK")
    return f"{flagged} | {broken} | {misfits} | {100 * np.mean(np.array(p) < 0.05):.1f}"


warnings.simplefilter("ignore", js.FitWarning)
print("| Family | Method | Flagged | NaN | Unflagged and far off | Null p < 0.05, % |")
print("|---|---|---|---|---|---|")
for name in sys.argv[1:] or DRAWS:
    for method in ["GCV", "REML"][bool(js.families.read(name).free) :]:
        print(f"| {name} | {method} | {study(name, method)} |", flush=True)
