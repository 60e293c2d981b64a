"""Memory for a million replicates, and the gain from more cores: python benchmarks/scaling.py"""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor

CORES = sorted(os.sched_getaffinity(0))


def measure(cores, terms, n, k, count, keep):
    """In a fresh process: seconds for a warm bootstrap and its band, and the peak in GB."""
    os.sched_setaffinity(0, CORES[:cores])
    import jaxsmooth as js

    X, y, _ = js.datasets.gu_wahba(n, terms=terms)
    data = {f"x{j}": column for j, column in enumerate(X.T)}
    m = js.gam("y ~ " + " + ".join(f"s({x}, bs='cr', k={k})" for x in data), data | {"y": y})
    new = {name: column[:50] for name, column in data.items()}
    m.bootstrap(1000)
    start = time.perf_counter()
    m.bootstrap(count, keep=keep).interval(new, simultaneous=True)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main():
    print(f"| Job | 1 core | {len(CORES)} cores | Peak memory |\n" + "|---" * 4 + "|")
    for label, *job in [
        ("One smooth, 1,000,000 replicates", [2], 1000, 20, 1_000_000, True),
        ("The same with `keep=False`", [2], 1000, 20, 1_000_000, False),
        ("Four smooths, 20,000 replicates", [0, 1, 2, 3], 2000, 10, 20_000, True),
    ]:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            (one, _), (every, peak) = (
                pool.submit(measure, cores, *job).result() for cores in (1, len(CORES))
            )
        print(f"| {label} | {one:.1f} s | {every:.1f} s ({one / every:.2f}x) | {peak:.2f} GB |")


if __name__ == "__main__":
    main()
