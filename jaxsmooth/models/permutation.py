"""Which rows and columns a model's permutation test shuffles, and what it measures."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import HOST, AnyArray, pad
from jaxsmooth.formula.recipe import Term
from jaxsmooth.models import subject
from jaxsmooth.models.fitted import Fitted
from jaxsmooth.resample import permutation
from jaxsmooth.resample.engine import Engine, Job
from jaxsmooth.resample.permutation import PermutationTest
from jaxsmooth.resample.replicates import Refit
from jaxsmooth.resample.statistic import Measure
from jaxsmooth.resample.units import Units
from jaxsmooth.status import InputError, has_failed


def test(
    m: Fitted,
    terms: str | Sequence[str] | None,
    count: int,
    seed: AnyArray,
    cluster: Any,
    strata: Any,
    statistic: Any,
    engine: Engine,
) -> PermutationTest:
    """See `Model.permutation_test`."""
    if m.sample.recipe.nonlinear:
        raise InputError("A permutation test needs a linear predictor. For knots, use break_test.")
    every = [term.label for term in m.sample.recipe.terms]
    labels = every if terms is None else [terms] if isinstance(terms, str) else terms
    if not (labels := [inputs.choice("terms", label, every) for label in labels]):
        raise InputError("A permutation test needs at least one term.")
    if not (statistic is None or callable(statistic)):
        raise InputError(f"statistic must be a function of a fit, not {statistic!r:.60}.")
    cluster, strata = (
        None if given is None else inputs.labels(name, subject.column(m, name, given), len(m.rows))
        for name, given in [("cluster", cluster), ("strata", strata)]
    )
    random = [t for t in m.sample.recipe.terms if t.smooth and t.smooth.random]
    if (random := [term for term in random if term.label not in labels]) and statistic is None:
        # A random effect would absorb the terms, at no cost to the conditional likelihood.
        m = m.of(replace(m.call, method="ML"))
    moving = [term for term in m.sample.recipe.terms if term.label in labels]
    moved = np.hstack([np.r_[term.columns] for term in moving])
    X, refitter = m.sample.X[:, moved], subject.refitter(m, moving)
    source = refitter.source
    units = Units.read(refitter.weights, len(X), _swapped(m, X, cluster, random), strata)
    part = pad(X @ source.task.design.to_coef[moved], units.slots)
    shuffle = permutation.Shuffle(seed, units, part, bool(random), statistic is not None)
    known = functools.partial(refitter.identify, moved, seed, units, shuffle.rowwise)
    job = Job(permutation.chunk, (source, shuffle), count + 1, source.cost(True), HOST, known)
    blocks = engine.blocks(replace(job, noun="permutations"))
    if statistic is None:
        values = np.hstack(
            [np.where(has_failed(b["status"]), np.nan, b["support"]) for b in blocks]
        )
    else:
        view = functools.partial(Refit, subject.Subject.of(m))
        trimmed = (block | {"eta": block["eta"][:, : len(X)]} for block in blocks)
        values = Measure(statistic, view, vectorized=False)(trimmed, ())
    return PermutationTest(float(values[0]), values[1:])


def _swapped(m: Fitted, X: AnyArray, cluster: AnyArray, random: list[Term]) -> AnyArray:
    """The labels of rows that swap together: those given, or a random factor's that X follows."""

    def follows(codes: AnyArray) -> bool:
        _, first, index = np.unique(codes, return_index=True, return_inverse=True)
        return np.allclose(X, X[first[index]], rtol=1e-10, atol=0)

    if cluster is not None and not follows(cluster):
        raise InputError("To swap whole clusters, the terms must be constant within each.")
    if cluster is not None:
        return cluster
    factors = [codes for term in random for codes in subject.random_factors(m, term)]
    return min(filter(follows, factors), key=lambda codes: len(np.unique(codes)), default=None)
