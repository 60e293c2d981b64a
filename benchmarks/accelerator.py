"""An accelerator beside the same machine's CPU: python benchmarks/accelerator.py [job ...]

Every fit selects its own λ. `Error` is the largest difference from the CPU's float64 result, over
that result's standard deviation, for the median fit and for the 99th percentile.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from timing import header, show, warm

import jaxsmooth as js

# The CPU fits only the first of this many parts of each batch.
PARTS = 32
GRID = np.linspace(0.02, 0.98, 25)


def data(n, terms, dtype):
    return jax.device_put([a.astype(dtype) for a in js.datasets.gu_wahba(n, terms=terms)])


def pairs(n, terms, k):
    def job(count, dtype):
        x, y, _ = data(n, terms, dtype)
        grid = GRID if x.ndim == 1 else np.tile(GRID[:, None], x.shape[1])
        return lambda: js.bootstrap(x, y, count, k=k), lambda reps: reps.predict(grid)

    return job


def simulation(family, draw):
    def job(count, dtype):
        x, _, truth = data(1000, 2, dtype)
        Y = jnp.asarray(draw(np.random.default_rng(0), np.tile(truth, (count, 1))), dtype)
        fit = jax.jit(jax.vmap(lambda y: js.smooth(x, y, family=family)(GRID)))
        return lambda: fit(Y), np.asarray

    return job


def gradient(count, dtype):
    x, _, truth = data(1000, 2, dtype)
    Y = jnp.asarray(np.random.default_rng(0).normal(np.tile(truth, (count, 1)), 2), dtype)
    slope = jax.jit(jax.vmap(jax.grad(lambda y: js.smooth(x, y)(0.3))))
    return lambda: slope(Y), np.asarray


def segmented(count, dtype):
    x, _, truth = data(1000, 2, dtype)
    Y = jnp.asarray(np.random.default_rng(0).normal(np.tile(truth, (count, 1)), 2), dtype)
    fit = jax.jit(jax.vmap(lambda y: js.segmented(x, y, 2)(GRID)))
    return lambda: fit(Y), np.asarray


def large(_, dtype):
    x, y, _ = data(1_000_000, (0, 1, 2, 3), dtype)
    return lambda: js.smooth(x, y, method="fREML"), lambda fit: fit(x[:100])[None]


def plain(count, dtype):
    """The pairs bootstrap as a textbook has it: gather rows, and solve at each of 24 λ."""
    x, y, _ = data(1000, 2, dtype)
    basis = js.bases.cubic_regression(x, k=20)
    X, S = basis(x), basis.penalties[0]

    def one(key):
        rows = jax.random.randint(key, y.shape, 0, len(y), jnp.int32)
        G, b, total = X[rows].T @ X[rows], y[rows] @ X[rows], y[rows] @ y[rows]

        def trial(lam):
            inverse = jax.scipy.linalg.cho_solve(
                jax.scipy.linalg.cho_factor(G + lam * S), jnp.eye(len(G), dtype=dtype)
            )
            coef = inverse @ b
            return (total + coef @ (G @ coef - 2 * b)) / (len(y) - jnp.vdot(inverse, G)) ** 2, coef

        scores, coef = jax.lax.map(trial, jnp.logspace(-2, 6, 24, dtype=dtype))
        return coef[scores.argmin()]

    fit, keys = jax.jit(jax.vmap(one)), jax.random.split(jax.random.key(0), count)
    return lambda: fit(keys), np.asarray


JOBS = {
    "pairs": ("Pairs bootstrap", 131_072, pairs(1000, 2, 20)),
    "plain": ("The same by plain `vmap`", 8192, plain),
    "four": ("Pairs bootstrap, n = 2,000, 4 × k = 10", 30_000, pairs(2000, (0, 1, 2, 3), 10)),
    "gaussian": ("Simulation", 32_768, simulation("gaussian", lambda rng, f: rng.normal(f, 2))),
    "poisson": (
        "Poisson simulation",
        8192,
        simulation("poisson", lambda rng, f: rng.poisson(np.exp(f / 4))),
    ),
    "gradient": ("Gradient of a fit in y", 8192, gradient),
    "segmented": ("Segmented, 2 knots", 4096, segmented),
    "large": ("One fit, n = 1,000,000, 4 × k = 20", 1, large),
}


def measure(names, platform=None):
    """Seconds per fit and the results, by job and precision. All compile before any is timed."""
    jax.config.update("jax_platforms", platform)
    jax.config.update("jax_enable_x64", True)
    counts = {name: -(-JOBS[name][1] // (PARTS if platform else 1)) for name in names}

    def prepare(case):
        run, read = JOBS[case[0]][2](counts[case[0]], case[1])
        return run, np.asarray(read(run()))

    cases = [(name, dtype) for name in names for dtype in ["float64", "float32"]]
    with ThreadPoolExecutor(len(cases)) as pool:
        ready = dict(zip(cases, pool.map(prepare, cases), strict=True))
    return {case: (warm(run) / counts[case[0]], result) for case, (run, result) in ready.items()}


def main(names):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        cpu = pool.submit(measure, names, "cpu").result()
    device = measure(names)
    header("Job", "Batch", "Precision", "Per fit", "CPU", "Error")
    for (name, dtype), (seconds, result) in device.items():
        (label, count, _), on_cpu, exact = JOBS[name], cpu[name, dtype][0], cpu[name, "float64"][1]
        errors = np.abs(result[: len(exact)] - exact).max(1) / exact.std()
        median, most = np.quantile(errors, [0.5, 0.99])
        print(
            f"| {label} | {count:,} | {dtype} | {show(seconds)} | {show(on_cpu)} "
            f"({on_cpu / seconds:.0f}x) | {median:.0e}, {most:.0e} |"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(JOBS))
