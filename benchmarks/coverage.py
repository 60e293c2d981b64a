"""How often 95% bands cover the true mean: python benchmarks/coverage.py [kind]"""

import sys
import warnings

import jax
import numpy as np
from scipy.special import expit

import jaxsmooth as js

KIND = sys.argv[1] if sys.argv[1:] else "pairs"
REPLICATES = 256
GRID = np.linspace(0.02, 0.98, 49)
# Each family's mean from the sum of the curves, centred; and its draw, given the first x too.
DATA = {
    "Gaussian, sd 2": ("gaussian", lambda f: f, lambda rng, mu, x: rng.normal(mu, 2)),
    "Gaussian, sd 0.5 + 3x": (
        "gaussian",
        lambda f: f,
        lambda rng, mu, x: rng.normal(mu, 0.5 + 3 * x),
    ),
    "Poisson": ("poisson", lambda f: np.exp(1 + f / 5), lambda rng, mu, x: rng.poisson(mu)),
    "Binomial": ("binomial", lambda f: expit(f / 2), lambda rng, mu, x: rng.binomial(1, mu)),
}


def curves(X):
    """Gu and Wahba's functions, the bumps first, less their means."""
    a, b, c, _ = np.resize(X.T, (4, len(X)))
    bumps = 0.2 * a**11 * (10 * (1 - a)) ** 6 + 10 * (10 * a) ** 3 * (1 - a) ** 10 - 3.4
    return bumps if X.shape[1] == 1 else bumps + 2 * np.sin(np.pi * b) + np.exp(2 * c) - 4.5


def table(X):
    return {f"x{j}": column for j, column in enumerate(X.T)}


def run(label, smooths, n, k, data_sets):
    family, mean, draw = DATA[label]
    formula = "y ~ " + " + ".join(f"s(x{j}, bs='cr', k={k})" for j in range(smooths))
    others = [np.random.default_rng(j).permutation(GRID) for j in range(1, smooths)]
    points = np.column_stack([GRID, *others])

    def generate(key):
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        X = rng.random((n, smooths))
        return table(X) | {"y": draw(rng, mean(curves(X)), X[:, 0]), "seed": rng.integers(2**32)}

    def analyse(data):
        m, new = js.gam(formula, data, family=family), table(points)
        reps = m.bootstrap(REPLICATES, kind=KIND, seed=data["seed"])
        return {
            "bootstrap": reps.interval(new),
            "Bayesian": m.interval(new),
            "bootstrap, joint": reps.interval(new, simultaneous=True),
            "Bayesian, joint": m.interval(new, simultaneous=True),
            "figures": np.array([m.edf, np.nanmean(reps.edf), reps.n_failed / REPLICATES]),
        }

    names = [name + end for name in ("bootstrap", "Bayesian") for end in ("", ", joint")]
    truth = dict.fromkeys(names, mean(curves(points)))
    found = js.study(generate, analyse, data_sets, truth=truth, jit=False)
    both = [(found[name], found[f"{name}, joint"]) for name in ("bootstrap", "Bayesian")]
    figures = [
        [100 * each.mean_coverage, 100 * each.coverage.min(), 100 * joint.joint_coverage]
        for each, joint in both
    ]
    cells = [f"{ours:.1f} / {theirs:.1f}" for ours, theirs in zip(*figures, strict=True)]
    edf, again, failed = found["figures"].mean
    width = np.median(both[0][0].width / both[1][0].width)
    cells += [f"{width:.2f}", f"{edf:.1f}, {again / edf - 1:+.0%}", f"{failed:.2%}"]
    print(f"| {label} | {smooths} | " + " | ".join(cells) + " |", flush=True)


warnings.simplefilter("ignore", js.FitWarning)
print("| Data | Smooths | Mean % | Worst x % | Simultaneous % | Width | edf | Failed |")
print("|---" * 8 + "|")
for smooths, n, k, data_sets in [(1, 200, 20, 1000), (4, 400, 10, 500)]:
    for label, (family, *_) in DATA.items():
        if family == "gaussian" or KIND not in ("residual", "wild"):
            run(label, smooths, n * (2 if family == "binomial" else 1), k, data_sets)
