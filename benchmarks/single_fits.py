"""One call of js.smooth with each basis, beside the peers: python benchmarks/single_fits.py"""

from harness import smooth_in_r, warm_in_r  # isort: skip

import gamrs
from timing import first_and_warm, header, row, warm

import jaxsmooth as js


def compare(n, basis):
    x, y, _ = js.datasets.gu_wahba(n, terms=2)
    ours = first_and_warm(lambda: js.smooth(x, y, basis=basis, k=20))
    # gamrs has no other one-dimensional basis in common with jaxsmooth.
    terms = [gamrs.CrTerm(0, k=20)]
    rust = basis == "cr" and warm(lambda: gamrs.fit_additive("gaussian", x[:, None], y, terms))
    call = smooth_in_r(["x"], basis, 20)
    row(f"`{basis}`, n = {n:,}", *ours, rust, warm_in_r(call, {"x": x, "y": y}))


header("Job", "First call", "Warm", "gamrs", "R")
for n in [100, 1000, 100_000]:
    for basis in ["cr", "ps", "tp", "cc", "ss"]:
        compare(n, basis)
