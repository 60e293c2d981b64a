"""How often the default 95% band covers the true curve: python benchmarks/coverage.py"""

import numpy as np

import jaxsmooth as js

DATA_SETS, REPLICATES, N = 1000, 400, 200
GRID = np.linspace(0.02, 0.98, 49)


def bumps(x):
    return 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10


def study(noise, kind):
    pointwise, simultaneous, widths, edf = [], [], [], []
    for seed in range(DATA_SETS):
        rng = np.random.default_rng(seed)
        x = rng.random(N)
        y = bumps(x) + noise(x) * rng.standard_normal(N)
        reps = js.bootstrap(x, y, REPLICATES, kind=kind, seed=seed)
        band, whole = reps.interval(GRID), reps.interval(GRID, simultaneous=True)
        error = np.abs(band.fit - bumps(GRID))
        pointwise.append(error < band.upper - band.fit)
        simultaneous.append((error < whole.upper - whole.fit).all())
        widths.append(band.upper - band.lower)
        edf.append([reps.original.edf, reps.edf.mean()])
    coverage = 100 * np.mean(pointwise, axis=0)
    return (
        f"{coverage.mean():.1f} | {coverage.min():.1f} | {100 * np.mean(simultaneous):.1f} | "
        f"{np.mean(widths):.2f} | " + " / ".join(f"{e:.1f}" for e in np.mean(edf, axis=0))
    )


print("| Noise | Kind | Mean % | Worst x % | Simultaneous % | Width | edf, original / replicates |")
print("|---|---|---|---|---|---|---|")
for label, noise in {"sd 2": lambda x: 2, "sd 0.5 + 3x": lambda x: 0.5 + 3 * x}.items():
    for kind in ["pairs", "residual", "wild"]:
        print(f"| {label} | {kind} | {study(noise, kind)} |", flush=True)
