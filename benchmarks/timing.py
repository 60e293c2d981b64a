"""Time a job, and print rows of a Markdown table."""

import time

import jax

SECONDS, ROUNDS = 0.3, 5


def first_and_warm(job):
    """Seconds for the first call, which compiles, and for a warm call."""

    def run(calls):
        start = time.perf_counter()
        for _ in range(calls):
            jax.block_until_ready(job())
        return (time.perf_counter() - start) / calls

    first = run(1)
    calls = max(int(SECONDS / run(1)), 1)
    return first, sorted(run(calls) for _ in range(ROUNDS))[ROUNDS // 2]


def warm(job):
    return first_and_warm(job)[1]


def header(*columns):
    print(f"\nJAX {jax.__version__}, {jax.devices()[0].device_kind}\n")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def row(label, first, ours, *peers):
    """One job: our first call, our warm time, and each peer's time with its ratio to ours."""
    cells = [
        f"{show(peer)} ({peer / ours:,.{int(peer < 100 * ours)}f}x)" if peer else ""
        for peer in peers
    ]
    print("| " + " | ".join([label, f"{first:.1f} s", show(ours), *cells]) + " |", flush=True)


def show(seconds):
    if seconds < 1e-5:
        return f"{seconds * 1e6:.2f} µs"
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"
