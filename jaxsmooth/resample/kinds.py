"""The kinds of bootstrap. Each draws one replicate's changes from a key."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import AnyArray, is_traced, namespace, pytree
from jaxsmooth.families import Family
from jaxsmooth.families.family import Theta
from jaxsmooth.resample import draws, units
from jaxsmooth.resample.refit import Changes, Refitter, Source, each
from jaxsmooth.resample.units import Units
from jaxsmooth.status import InputError


@pytree
class Kind:
    """A way to draw `units`. `length` is the number of them in a block."""

    seed: AnyArray
    units: Units
    length: AnyArray

    changing = "weights"

    def draw(self, source: Source, key: jax.Array) -> Changes:
        """One replicate."""
        raise NotImplementedError


@pytree
class Pairs(Kind):
    """Units drawn with replacement, as many from each stratum as it has."""

    def draw(self, source: Source, key: jax.Array) -> Changes:
        """One replicate."""
        drawn = self.units
        first, size = (0, drawn.count) if drawn.first is None else (drawn.first, drawn.size)
        picks = first + draws.rows(key, size, drawn.slots)
        return source.repeated(drawn.to_rows(draws.tally(picks, drawn.count)))


@pytree
class Bayesian(Kind):
    """Dirichlet weights on the units (Rubin, 1981)."""

    def draw(self, source: Source, key: jax.Array) -> Changes:
        """One replicate."""
        count, size, dtype = self.units.count, self.units.slots, source.leverage.dtype
        shares = jnp.where(jnp.arange(size) < count, draws.exponentials(key, size, dtype), 0)
        return source.repeated(self.units.to_rows(shares * count.astype(dtype) / shares.sum()))


@pytree
class Blocks(Kind):
    """Runs of consecutive units. They wrap around, so that the ends are drawn like the rest."""

    def draw(self, source: Source, key: jax.Array) -> Changes:
        """One replicate."""
        count, slot = self.units.count, jnp.arange(self.units.slots, dtype=jnp.int32)
        picks = draws.rows(key, count, len(slot))[slot // self.length] + slot % self.length
        return source.repeated(self.units.to_rows(draws.tally(picks % count, count)))


@pytree
class Parametric(Kind):
    """A new response from the fitted distribution."""

    changing = "y"

    def draw(self, source: Source, key: jax.Array) -> Changes:
        """One replicate."""
        fit = source.fitted, source.task.response.weights, source.scale, source.theta
        return {"y": simulate(source.task.family, key, *fit)}


@pytree
class Residual(Parametric):
    """The fitted values plus residuals drawn with replacement."""

    def draw(self, source: Source, key: jax.Array) -> Changes:
        """One replicate."""
        weights = source.task.response.weights
        root = jnp.sqrt(jnp.where(weights > 0, weights, 1))
        pool = self.units.from_rows(jnp.where(weights > 0, root * source.residuals, 0))
        pool -= pool.sum() / source.task.response.n
        picks = self.units.to_rows(draws.rows(key, self.units.count, len(pool)))
        return {"y": source.fitted + pool[picks] / root}


@pytree
class Wild(Kind):
    """Each unit's own residuals with a random sign, which preserves unequal noise."""

    changing = "y"

    def draw(self, source: Source, key: jax.Array) -> Changes:
        """One replicate."""
        signs = self.units.to_rows(draws.signs(key, self.units.slots))
        return {"y": source.fitted + signs.astype(source.leverage.dtype) * source.residuals}


@dataclass(frozen=True)
class _Entry:
    kind: type[Kind]
    takes: tuple[str, ...] = ()
    needs: str | None = None


KINDS = {
    "pairs": _Entry(Pairs, ("cluster", "strata")),
    "cluster": _Entry(Pairs, ("cluster", "strata"), "cluster"),
    "stratified": _Entry(Pairs, ("cluster", "strata"), "strata"),
    "bayesian": _Entry(Bayesian, ("cluster",)),
    "block": _Entry(Blocks, ("block", "time")),
    "residual": _Entry(Residual),
    "wild": _Entry(Wild, ("cluster",)),
    "parametric": _Entry(Parametric),
}


@each
def draw_each(shared: tuple[Source, Kind], number: jax.Array) -> Changes:
    """The changes of the replicate with this number."""
    source, kind = shared
    return kind.draw(source, draws.key_for(kind.seed, number))


def simulate(
    family: Family, key: jax.Array, mu: jax.Array, w: jax.Array, scale: jax.Array, theta: Theta
) -> jax.Array:
    """A response for each row. One of zero weight gets its mean."""
    drawn = family.sample(key, jnp.where(w > 0, mu, 0.5), jnp.where(w > 0, w, 1), scale, theta)
    return jnp.where(w > 0, drawn, mu)


def check(name: object, family: Family, **given: Any) -> None:
    """Refuse a kind that does not suit the family, or the arguments that are `given`."""
    entry = KINDS[inputs.choice("kind", name, KINDS)]
    for argument, value in given.items():
        if value is not None and argument not in entry.takes:
            kinds = " or ".join(repr(k) for k, other in KINDS.items() if argument in other.takes)
            raise InputError(f"{argument} goes with kind={kinds}, not with {name!r}.")
    if entry.needs and given[entry.needs] is None:
        raise InputError(f"kind={name!r} needs {entry.needs}=, with a label for each row.")
    if entry.kind in (Residual, Wild) and (family.discrete or not family.admits(np.float64(-1))):
        raise InputError(
            f"kind={name!r} would take the response out of the {family.name} family's range. Use "
            "'pairs', 'bayesian' or 'parametric'."
        )


def read(
    name: str, refitter: Refitter, seed: AnyArray, cluster: Any, strata: Any, block: Any, time: Any
) -> Kind:
    """A kind that has passed `check`, for these rows."""
    kind, rows, weights = KINDS[name].kind, refitter.rows, refitter.weights
    together = None if cluster is None else inputs.labels("cluster", cluster, rows)
    together = together if time is None else units.times("time", time, rows)
    strata = None if strata is None else inputs.labels("strata", strata, rows)
    drawn = Units.read(weights, rows, together, strata)
    length: Any = np.int32(1)
    if kind is Blocks:
        xp = namespace(drawn.count)
        length = xp.round(drawn.count ** (1 / 3)).astype(np.int32)
        if block is not None:
            most = rows if is_traced(drawn) else int(drawn.count)
            length = np.int32(inputs.integer("block", block, 1, most // 2))
    if kind is Parametric and not is_traced(weights):
        require_drawable(refitter.source.task.family, np.asarray(weights))
    if not is_traced(drawn) and drawn.count == drawn.strata:
        raise InputError(
            "There is nothing to resample: a stratum needs 2 or more rows, clusters or times."
        )
    return kind(seed, drawn, length)


def require_drawable(family: Family, weights: AnyArray) -> None:
    """Refuse weights that leave the distribution of a row undefined."""
    weights = weights[weights > 0]
    if not family.draws_weighted and (weights != 1).any():
        raise InputError(
            f"A weighted row of the {family.name} family has no distribution to draw from. Fit "
            "without weights, or resample the rows."
        )
    if family.discrete and family.proportion and (np.abs(weights - weights.round()) > 1e-3).any():
        raise InputError("Drawing a binomial response needs whole numbers of trials as weights.")
