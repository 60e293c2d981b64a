"""lm and gam through the formula, beside R and statsmodels: python benchmarks/formulas.py"""

from harness import warm_in_r  # isort: skip

import gamrs
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from timing import first_and_warm, header, row, warm

import jaxsmooth as js


def table(n):
    x, y, _ = js.datasets.gu_wahba(n)
    group = np.random.default_rng(0).choice(["north", "south", "east", "west"], n)
    return pd.DataFrame(x, columns=list("abcd")).assign(y=y, f=pd.Categorical(group))


def linear(n, right):
    """Each side fits the model and finds its standard errors."""
    data, formula = table(n), f"y ~ {right}"
    ours = first_and_warm(lambda: js.lm(formula, data).se)
    in_r = warm_in_r(f"summary(lm({formula}, d))", data)
    row(f"`{right}`, n = {n:,}", *ours, in_r, warm(lambda: smf.ols(formula, data).fit().bse))


def additive(n, names, basis, method="GCV"):
    data, right = table(n), " + ".join(f"s({name}, bs = '{basis}')" for name in names)
    ours = first_and_warm(lambda: js.gam(f"y ~ {right}", data, method=method).se)
    in_r = warm_in_r(f"gam(y ~ {right}, data = d, method = '{method.replace('V', 'V.Cp')}')", data)
    X, y = data[list(names)].to_numpy(), data["y"].to_numpy()
    terms = [gamrs.CrTerm(j, k=10) for j in range(len(names))]
    rust = basis == "cr" and warm(lambda: gamrs.fit_additive("gaussian", X, y, terms))
    row(f"{len(names)} × `{basis}`, {method}, n = {n:,}", *ours, in_r, rust)


header("lm", "First call", "Warm", "R", "statsmodels")
for n in [100, 1000, 1_000_000]:
    for right in ["a + b + c", "bs(c, df = 6) + a * f"]:
        linear(n, right)

header("gam", "First call", "Warm", "mgcv", "gamrs, on arrays")
for n in [100, 1000, 100_000]:
    additive(n, "c", "tp")
    additive(n, "c", "cr")
    additive(n, "abcd", "cr")
additive(1000, "c", "cr", "REML")
additive(1000, "abcd", "tp", "REML")
