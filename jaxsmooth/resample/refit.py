"""One replicate's fit: the original task with another y, or with other weights.

Drawing and fitting compile apart, so every kind of replicate shares one of two compiled solvers.
"""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsmooth.arrays import AnyArray, Precision, is_traced, pad, precise, pytree
from jaxsmooth.families import Tweedie
from jaxsmooth.families.family import Theta
from jaxsmooth.fit.response import Fit
from jaxsmooth.fit.solver import Solution, Start
from jaxsmooth.fit.task import Nonlinear, Task
from jaxsmooth.linalg.arrow import Grouped
from jaxsmooth.linalg.dense import Design
from jaxsmooth.linalg.hardware import sizes
from jaxsmooth.linalg.spectral import Spectral
from jaxsmooth.linalg.state_space import Chain
from jaxsmooth.resample import draws
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import Apply, Cost, Job

# A row with leverage this near 1 has a residual of zero, which cannot be inflated.
MOST_LEVERAGE = 1 - 1e-4

#: The fields of the `Response` that a replicate replaces, and any `gamma` that multiplies γ.
type Changes = dict[str, jax.Array]


@pytree
class Source:
    """The original fit, on the response's standard scale, from which replicates are drawn."""

    task: Task
    solution: AnyArray
    lam: AnyArray
    scale: AnyArray
    theta: Theta
    leverage: AnyArray

    @property
    def fitted(self) -> jax.Array:
        """The means."""
        return self.task.family.mean(self.task.eta(self.solution))

    @property
    def residuals(self) -> jax.Array:
        """The residuals, with their leverage undone."""
        room = 1 - jnp.minimum(self.leverage, MOST_LEVERAGE)
        return (self.task.response.y - self.fitted) / jnp.sqrt(room)

    def weighted(self, weights: jax.Array, copies: jax.Array, gamma: Any = 1.0) -> Changes:
        """The changes when each row has this weight and comes up this many times."""
        copies = jnp.where(weights > 0, copies, 0).astype(weights.dtype)
        changes = {"weights": copies * weights, "n": copies.sum()}
        changes["gamma"] = jnp.asarray(gamma, weights.dtype)
        plain = self.task.family.linear and not isinstance(self.task.design, Grouped)
        return changes if plain else changes | {"copies": copies}

    def repeated(self, copies: jax.Array) -> Changes:
        """The changes when each row comes up this many times, with the criterion told of it.

        Copies of a row vouch for each other, so every criterion would undersmooth. Leaving all c
        copies out together charges Σ c²h in place of edf = Σ ch, where h is the leverage of one
        copy. γ is the ratio of the two, taken at the original λ with each h updated for its own
        row's count. It is at least the ratio at interpolation, or GCV would fall to zero there.
        """
        response, h = self.task.response, jnp.minimum(self.leverage, MOST_LEVERAGE)
        c = jnp.where(response.weights > 0, copies, 0).astype(h.dtype)
        if response.lam is not None or response.options.method == "LOOCV":
            return self.weighted(response.weights, c)
        joint = c * h / (1 + (c - 1) * h)
        gamma = jnp.maximum(jnp.sum(c * joint) / joint.sum(), c.sum() / jnp.minimum(c, 1).sum())
        return self.weighted(response.weights, c, gamma)

    def cost(self, own_design: bool = False) -> Cost:
        """What one fit needs while it runs."""
        task, design = self.task, self.task.design
        rows, size = len(task.response.y), self.solution.size
        if isinstance(design, Chain):
            return Cost(150 * rows * self.solution.dtype.itemsize, 8 * rows)
        own_design |= isinstance(task, Nonlinear)
        dense = len(design.dense.aliased) if isinstance(design, Grouped) else size
        numbers = 6 * rows + (24 + 4 * len(self.lam) * isinstance(design, Grouped)) * size * dense
        if not task.family.linear:
            numbers += rows * (400 if isinstance(task.family, Tweedie) else 30)
        if own_design or isinstance(design, Grouped):
            numbers += 4 * rows * dense
        elif task.response.options.method == "LOOCV":
            numbers += 3 * (1 + len(self.lam)) ** 2 * (rows + min(rows, sizes().block_rows) * dense)
        numbers += getattr(task, "workspace", 0)
        elements = rows * (dense if own_design else 1) + size * dense
        return Cost(
            numbers * self.solution.dtype.itemsize, elements + getattr(task, "workspace", 0)
        )


@dataclass(frozen=True, eq=False)
class Refitter:
    """A source of `rows` rows, and what a checkpoint knows it by."""

    source: Source
    rows: int
    precision: Precision
    identity: Callable[[], Any]

    @property
    def weights(self) -> AnyArray:
        """The padded rows' weights."""
        return self.source.task.response.weights

    def job(
        self,
        stage: Callable[[Any, Any], Changes],
        plan: Any,
        count: int,
        changing: Collection[str],
        warm: bool = False,
    ) -> Job:
        """Fit what `stage((source, plan), batch)` makes of each replicate.

        That is `changing` "y", "weights" or both. A search that is not `warm` starts as a single
        fit's does, and so ends at the same one of any several minima.
        """
        source, task = self.source, self.source.task
        if set(changing) == {"y"} and _diagonalises(task) and not is_traced(source, plan):
            task = replace(task, design=self.precision.run(_spectral, task))
        # For least squares with one λ, the start is a mere pilot.
        warm |= task.family.linear and len(source.lam) < 2 and not isinstance(task.design, Grouped)
        start = Start(source.solution, source.lam) if warm and "y" not in changing else None
        shared = (source, plan), (task, start)
        identity = functools.partial(self.identify, type(plan).__name__, plan)
        cost = source.cost()._replace(light=isinstance(task.design, Spectral))
        return Job(_Chunk(stage), shared, count, cost, self.precision, identity)

    def identify(self, *others: Any) -> Any:
        """What a checkpoint knows a job by."""
        return self.identity(), others


@dataclass(frozen=True)
class _Chunk:
    stage: Callable[[Any, Any], Changes]

    def __call__(self, apply: Apply, shared: Any, batch: AnyArray) -> Block:
        block = apply(fit_each, shared[1], apply(self.stage, shared[0], batch))
        return {name: values for name, values in block.items() if name != "solution"}


def shaken(job: Job, seed: AnyArray, root: AnyArray) -> Job:
    """Add normal errors with the covariance root root' to the coefficients, if there is a root."""
    if root is None:
        return job
    return replace(job, chunk=_Shaken(job.chunk), shared=(job.shared, (seed, root)))


@dataclass(frozen=True)
class _Shaken:
    chunk: Callable[[Apply, Any, AnyArray], Block]

    def __call__(self, apply: Apply, shared: Any, numbers: AnyArray) -> Block:
        block = self.chunk(apply, shared[0], numbers)
        return block | {"coef": apply(_shake, shared[1], (numbers, block["coef"]))}


def each[S, T, R](function: Callable[[S, T], R]) -> Callable[[S, T], R]:
    """A stage that treats each replicate of a batch separately."""
    return precise(jax.vmap(function, (None, 0)))


@each
def fit_each(shared: tuple[Task, Start | None], changes: Changes) -> Block:
    """Fit, and select each λ that is not held."""
    task, start = shared
    task = changed(task, changes)
    solved = task.solve(jax.lax.stop_gradient(start))
    return record(task.report(solved)) | {"solution": solved.solution}


@each
def given_each(shared: tuple[Source, None], given: dict[str, jax.Array]) -> Changes:
    """The changes that the user's own y, weights or counts make."""
    source, response = shared[0], shared[0].task.response
    rows = {name: pad(values, len(response.y)) for name, values in given.items()}
    changes = source.repeated(rows["counts"]) if "counts" in rows else {}
    if "weights" in rows:
        changes = source.weighted(rows["weights"] / response.weight_unit, jnp.ones_like(response.y))
    if "y" in rows:
        changes["y"] = (rows["y"] - response.centre) / response.spread
    return changes


@each
def _shake(shared: tuple[jax.Array, jax.Array], fit: tuple[jax.Array, jax.Array]) -> jax.Array:
    (seed, root), (number, coef) = shared, fit
    key = jax.random.fold_in(draws.key_for(seed, number), np.uint32(2**32 - 1))
    return coef + root @ jax.random.normal(key, root.shape[1:], root.dtype)


def changed(task: Task, changes: Changes) -> Task:
    """The task of one replicate."""
    fields: dict[str, Any] = dict(changes)
    options = task.response.options
    fields["options"] = replace(options, gamma=options.gamma * fields.pop("gamma", 1.0))
    return replace(task, response=replace(task.response, **fields))


def record(fit: Fit | Any) -> Block:
    """What is kept of a fit."""
    kept = {name: getattr(fit, name) for name in ["coef", "lam", "edf", "scale", "status"]}
    return kept | {f"theta/{name}": value for name, value in fit.theta.items()}


def theta_of(block: Block) -> Theta:
    """The family's parameters in a record."""
    return {name[6:]: value for name, value in block.items() if name.startswith("theta/")}


def source_of(task: Task, solved: Solution) -> Source:
    """The source that a solved task makes."""
    theta = getattr(solved, "theta", {})
    leverage = task.design.leverage(task.information(solved.solution, theta), solved.lam)
    return Source(task, solved.solution, solved.lam, task.scale(solved), theta, leverage)


def _diagonalises(task: Task) -> bool:
    design, options = task.design, task.response.options
    plain = options.family.linear and options.method in ("GCV", "REML") and task.constraints is None
    return (
        plain
        and type(task) is Task
        and isinstance(design, Design)
        and np.shape(design.penalties)[0] == 1
    )


@jax.jit
@precise
def _spectral(task: Task) -> Spectral:
    return Spectral.of(task.design, task.response.weights)
