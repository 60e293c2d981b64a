"""Single additive models by REML, beside gamrs and mgcv: python benchmarks/additive.py"""

from harness import warm_in_r  # isort: skip

import gamrs
import numpy as np
import pandas as pd
from timing import first_and_warm, header, row, warm

import jaxsmooth as js

rng = np.random.default_rng(0)


def compare(label, right, data, terms, family="gaussian", call="gam", options="method = 'REML'"):
    """Each side fits the model and finds its covariance. gamrs is given arrays."""
    formula = f"y ~ {right}"
    ours = first_and_warm(lambda: js.gam(formula, data, family=family, method="REML").se)
    X = data.drop(columns="y").astype(float).to_numpy()
    y = data["y"].to_numpy(float)
    rust = warm(lambda: gamrs.fit_additive(family, X, y, terms))
    named = data.assign(g="g" + data["g"].astype(str)) if "g" in data else data
    in_r = warm_in_r(f"{call}({formula}, data = d, family = {family}, {options})", named)
    row(f"{label}, n = {len(y):,}", *ours, rust, in_r)


header("Model", "First call", "Warm", "gamrs", "mgcv")
for n in [2000, 50_000]:
    x, y, truth = js.datasets.gu_wahba(n)
    data = pd.DataFrame(x, columns=list("abcd")).assign(y=y)
    four = " + ".join(f"s({name}, bs = 'cr')" for name in "abcd")
    terms = [gamrs.CrTerm(j, k=10) for j in range(4)]
    compare("Gaussian, 4 × `cr`", four, data, terms)
    counts = data.assign(y=rng.poisson(np.exp(truth / 5)))
    compare("Poisson, 4 × `cr`", four, counts, terms, "poisson")
    compare("`te`, 5 × 5", "te(a, c)", data, [gamrs.TeTerm((0, 2), k=(5, 5))])

x, y, _ = js.datasets.gu_wahba(10_000, terms=2)
g = rng.integers(1000, size=len(y))
data = pd.DataFrame({"x": x, "g": pd.Categorical(g), "y": y + rng.standard_normal(1000)[g]})
compare(
    "`cr` and 1,000 random levels (`bam` in R)",
    "s(x, bs = 'cr') + s(g, bs = 're')",
    data,
    [gamrs.CrTerm(0, k=10), gamrs.ReTerm(1)],
    call="bam",
    options="discrete = TRUE",
)
