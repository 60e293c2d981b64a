"""How often js.segmented finds the best knots that any peer does: python benchmarks/knot_quality.py

Peers' knots count only where they keep js.segmented's least size of a segment.
"""

import json
import math
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pwlf

import jaxsmooth as js

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oracle import exhaustive_knots

PROBLEMS, MOST_FITS = 200, 1_000_000
IN_R = """
    problems <- jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE)
    found <- lapply(problems, function(d) tryCatch(
      I(suppressWarnings(segmented::segmented(lm(y ~ x, d[1:2]), ~x, npsi = d$count))$psi[, 2]),
      error = function(e) NULL))
    cat("\\n", jsonlite::toJSON(found, digits = NA, null = "null"))
"""


def problem(count, number):
    """Sizes, spreads of x and noise take turns. The noise is 0.02 to 5 times the breaks' effect."""
    rng, n = np.random.default_rng([1, count, number]), [30, 100, 300, 1000][number % 4]
    x = rng.random(n) if number % 3 else rng.lognormal(size=n)
    knots = np.quantile(x, rng.uniform(0.08, 0.92, count))
    f = np.maximum(x[:, None] - knots, 0) @ rng.standard_normal(count)
    f -= np.polyval(np.polyfit(x, f, 1), x)
    return x, f / f.std() + [0.02, 0.2, 1, 2, 5][number % 5] * rng.standard_normal(n)


def rss_at(x, y, knots, count, least):
    if knots is None or len(knots) != count:
        return np.inf
    ends = np.r_[0, np.searchsorted(np.sort(x), np.sort(knots)), len(x)]
    X = np.column_stack([np.ones_like(x), x, np.maximum(x[:, None] - np.array(knots), 0)])
    return (
        np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2) if min(np.diff(ends)) >= least else np.inf
    )


warnings.simplefilter("ignore")
print("| Knots | jaxsmooth | Worst excess | pwlf | R's segmented | Searched exhaustively |")
print("|---" * 6 + "|")
for count in map(int, sys.argv[1:] or [1, 2, 4]):
    problems = [problem(count, number) for number in range(PROBLEMS)]
    text = json.dumps([{"x": x.tolist(), "y": y.tolist(), "count": count} for x, y in problems])
    output = subprocess.check_output(["Rscript", "-e", IN_R], input=text, text=True)
    rows = []
    for (x, y), in_r in zip(problems, json.loads(output.splitlines()[-1]), strict=True):
        least = max(math.ceil(len(x) / 50), 3)
        fits = math.comb(len(x) - least * (count + 1) + count, count) * 3**count
        theirs = pwlf.PiecewiseLinFit(x, y, seed=0).fit(count + 1)[1:-1]
        exact = exhaustive_knots(x, y, count, least)[0] if fits <= MOST_FITS else np.inf
        peers = [rss_at(x, y, knots, count, least) for knots in (theirs, in_r)]
        rows.append([js.segmented(x, y, count).rss, *peers, exact])
    excess = np.array(rows) / np.min(rows, 1, keepdims=True) - 1
    ours, first, second, _ = np.mean(excess <= 1e-4, 0)
    cells = f"{ours:.1%} | {excess[:, 0].max():.2%} | {first:.1%} | {second:.1%}"
    print(f"| {count} | {cells} | {np.isfinite(excess[:, 3]).sum()} |", flush=True)
