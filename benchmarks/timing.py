"""Timing calls against each other on a noisy machine."""

import time


def measure_runtimes(calls, seconds=1.0):
    """Each call's best time, and its result.

    After a warm-up, the calls take three turns each. A turn repeats its call for a third of
    `seconds`, because BLAS threads keep spinning for a while after the call before.
    """
    results = {name: call() for name, call in calls.items()}
    best = dict.fromkeys(calls, float("inf"))
    for name, call in [*calls.items()] * 3:
        deadline = (end := time.perf_counter()) + seconds / 3
        while end < deadline:
            start = time.perf_counter()
            result = call()
            best[name] = min(best[name], (end := time.perf_counter()) - start)
            del result
    return best, results


def format_duration(seconds):
    size, unit = next(
        pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"), (0, ""))
        if seconds >= pair[0]
    )  # fmt: skip
    return f"{format_number(seconds / size)} {unit}" if size else f"{seconds * 1e9:.2f} ns"


def format_number(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def format_ratio(value):
    return f"{format_number(value)}×"
