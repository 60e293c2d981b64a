"""Draw many data sets, analyse each, and keep only running sums of the results."""

import collections
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

from jaxsmooth import inputs
from jaxsmooth.arrays import HOST, AnyArray, namespace
from jaxsmooth.interval import Interval
from jaxsmooth.resample import draws
from jaxsmooth.resample.checkpoint import Block
from jaxsmooth.resample.engine import MAX_REPLICATES, Apply, Cost, Engine, Job, Run, regroup
from jaxsmooth.status import InputError, Status, has_failed
from jaxsmooth.studies.performance import Study, Tally

# The name of a result that the analysis returns on its own.
LONE = "estimate"
# Replicates are counted in blocks of this many, so that the sums do not depend on the chunks.
BLOCK = 1024
# An analysis in Python that refuses this many data sets from the start is taken to be at fault.
FIRST_TRIES = 20
# A replicate is taken to need this many arrays the size of its largest.
LIVE_ARRAYS = 8


def study(
    generate: Callable[[jax.Array], Any],
    analyse: Callable[[Any], Any],
    replicates: int = 1000,
    *,
    truth: Any = None,
    null: Any = 0.0,
    seed: Any = 0,
    jit: bool = True,
    **run: Unpack[Run],
) -> Study:
    """Measure the bias, RMSE, coverage and power of an analysis, in float64.

    Parameters
    ----------
    generate : function
        One data set, in any form, from a JAX key alone. It may draw x afresh, or keep it fixed.
    analyse : function
        From a data set to a result, or to a dict of them by name. A result is an estimate, an
        `Interval`, or true or false for a test that rejects. An entry "status" marks failed fits.
    truth : value, dict by name, or a function of the data set that gives one, optional
    null : value or dict by name
        Power is how often an interval excludes it.
    jit : bool
        Compile both functions and run them in batches. Otherwise they are called one data set at a
        time, and may use NumPy, tables and formulas. An `InputError` then marks a failure.

    `run` is as for `Model.bootstrap`.

    Examples
    --------
    >>> import jax, jaxsmooth as js
    >>> found = js.study(lambda key: jax.random.normal(key, (4,)), lambda y: y.var(), truth=1)
    >>> print(f"{found['estimate'].bias:.1f} ± {found['estimate'].bias_se:.2f}")
    -0.2 ± 0.02
    """
    engine, count = Engine.read(run), inputs.integer("replicates", replicates, 1, MAX_REPLICATES)
    if not (callable(generate) and callable(analyse)):
        raise InputError("generate and analyse must be functions.")
    seed, trial = np.asarray(draws.read_seed(seed)), _Trial(generate, analyse, truth)
    start = _compiled if inputs.flag("jit", jit) else _interpreted
    like, blocks = start(trial, seed, count, engine)
    shapes = {key.rpartition("/")[0]: a.shape for key, a in like.items() if key != "status"}
    nulls = _by_name(
        "null", null if isinstance(null, Mapping) else dict.fromkeys(shapes, null), shapes
    )
    tallies = {
        name: Tally(shape, np.asarray(nulls.get(name, 0.0))) for name, shape in shapes.items()
    }
    for block in regroup(blocks, BLOCK):
        for name, tally in tallies.items():
            own = {k[len(name) + 1 :]: a for k, a in block.items() if k.rpartition("/")[0] == name}
            tally.add(own, ~has_failed(block["status"]))
    return Study({name: tally.result() for name, tally in tallies.items()})


@dataclass(frozen=True, eq=False)
class _Trial:
    """One replicate of a study."""

    generate: Callable[[jax.Array], Any]
    analyse: Callable[[Any], Any]
    truth: Any

    def one(self, seed: jax.Array, number: Any) -> Block:
        return self.results(self.generate(draws.key_for(seed, number)))

    def results(self, data: Any) -> Block:
        found = self.analyse(data)
        named = dict(found) if isinstance(found, Mapping) else {LONE: found}
        if (status := _array("status", named.pop("status", Status.OK))).dtype.kind not in "iu":
            raise InputError("The entry 'status' must be a fit's status, or another js.Status.")
        block = {"status": status.max().astype(np.int32)}
        shapes = {}
        for name, result in named.items():
            if isinstance(result, Interval):
                parts = {"fit": result.fit, "lower": result.lower, "upper": result.upper}
            else:
                parts = {"decision" if _array(name, result).dtype == bool else "fit": result}
            block |= {f"{name}/{part}": _array(name, a).astype(float) for part, a in parts.items()}
            if "fit" in parts:
                shapes[str(name)] = block[f"{name}/fit"].shape
        if not named:
            raise InputError("analyse must return at least one result.")
        truth = self.truth(data) if callable(self.truth) else self.truth
        block |= {f"{k}/truth": a for k, a in _by_name("truth", truth, shapes).items()}
        # JAX would sort a plain dict.
        return collections.OrderedDict(block)

    def chunk(self, apply: Apply, seed: AnyArray, numbers: AnyArray) -> Block:
        return apply(self, seed, numbers)

    def __call__(self, seed: jax.Array, numbers: jax.Array) -> Block:
        return jax.vmap(self.traced, (None, 0))(seed, numbers)

    @functools.cached_property
    def traced(self) -> Any:
        return jax.jit(self.one)


def _compiled(trial: _Trial, seed: AnyArray, count: int, engine: Engine) -> tuple[Any, Any]:
    """The form of one replicate's results, and the blocks of all."""
    with HOST.scope():
        try:
            drawing = jax.make_jaxpr(trial.generate)(draws.key_for(seed, 0)).jaxpr
            traced = trial.traced.trace(seed, np.uint32(0))
        except jax.errors.JAXTypeError as error:
            raise InputError(
                "generate or analyse cannot be compiled. To use NumPy, tables or formulas in them, "
                "pass jit=False."
            ) from error
    used = [*drawing.outvars, *(v for eqn in drawing.eqns for v in eqn.invars)]
    if not any(v is drawing.invars[0] for v in used):
        raise InputError(
            "generate ignores its key, so every data set would be the same. Draw with jax.random, "
            "or pass jit=False."
        )
    largest = _largest(traced.jaxpr.jaxpr)

    def identity() -> Any:
        return str(traced.jaxpr), traced.jaxpr.consts, seed

    job = Job(trial.chunk, seed, count, Cost(8 * LIVE_ARRAYS * largest, largest), HOST, identity)
    return traced.out_info, engine.blocks(job)


def _largest(jaxpr: Any) -> int:
    """The most elements in any array that a computation makes."""
    sizes = [math.prod(getattr(v.aval, "shape", ())) for eqn in jaxpr.eqns for v in eqn.outvars]
    return max([1, *sizes, *map(_largest, jax.extend.core.subjaxprs(jaxpr))])


def _interpreted(trial: _Trial, seed: AnyArray, count: int, engine: Engine) -> tuple[Any, Any]:
    """The same, from a loop in Python."""

    def attempt(number: int) -> Block | InputError:
        with HOST.scope():
            data = trial.generate(draws.key_for(seed, number))
            try:
                return jax.device_get(trial.results(data))
            except InputError as error:
                return error

    for number in range(FIRST_TRIES):
        if not isinstance(like := attempt(number), InputError):
            break
    if isinstance(like, InputError):
        raise like
    failure = {name: np.full(a.shape, np.nan) for name, a in like.items()}
    failure["status"] = np.array(Status.BAD_INPUT, np.int32)

    def compute(first: int) -> Iterator[Block]:
        for number in range(first, count):
            found = failure if isinstance(result := attempt(number), InputError) else result
            if {k: a.shape for k, a in found.items()} != {k: a.shape for k, a in failure.items()}:
                raise InputError("analyse must return the same names and shapes every time.")
            yield {name: np.asarray(a)[None] for name, a in found.items()}

    def identity() -> Any:
        with HOST.scope():
            data = jax.tree.leaves(trial.generate(draws.key_for(seed, 0)))
        numbers = [(name, [f"{v:.6g}" for v in np.ravel(a)]) for name, a in like.items()]
        return seed, numbers, [*map(repr, data)], [*map(_constants, vars(trial).values())]

    return like, engine.follow(Job(trial.chunk, seed, count, Cost(1, 1), HOST, identity), compute)


def _constants(function: Any) -> list[Any]:
    """The numbers, text and arrays that a Python function names."""
    if not inspect.isfunction(function):
        return []
    scopes = inspect.getclosurevars(function)
    named = [*scopes.nonlocals.values(), *scopes.globals.values(), *(function.__defaults__ or ())]
    found = jax.tree.leaves([named, function.__code__.co_consts])
    return [
        value for value in found if np.isscalar(value) or isinstance(value, np.ndarray | jax.Array)
    ]


def _array(name: str, value: Any) -> AnyArray:
    try:
        array = namespace(value).asarray(value)
        if array.dtype.kind in "biuf" or jnp.issubdtype(array.dtype, jnp.floating):
            return array
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be numbers or an Interval, not {type(value).__name__}.")


def _by_name(argument: str, given: Any, shapes: Mapping[str, tuple[int, ...]]) -> Block:
    """Values for the results that have them, each in its result's shape."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(shapes) != 1:
            raise InputError(f"{argument} must be a dict by name, unless there is one estimate.")
        given = dict.fromkeys(shapes, given)
    found = {}
    for key, value in given.items():
        name, array = (
            inputs.choice(f"A key of {argument}", str(key), shapes),
            _array(argument, value),
        )
        if array.shape not in [(), shapes[name]]:
            raise InputError(
                f"{argument} has shape {array.shape}, but {name} has shape {shapes[name]}."
            )
        found[name] = namespace(array).broadcast_to(array.astype(float), shapes[name])
    return found
