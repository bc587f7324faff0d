"""The inputs and the clock that all benchmarks share."""

import itertools
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

Work = Callable[[], object]

OUTPUTS = 40  # the classes, or the parts, of every network that is timed


def ellipsoids(batch: int, size: int) -> np.ndarray:
    """Points on a surface, in random order."""
    directions = np.random.default_rng(0).standard_normal((batch, size, 3), np.float32)
    return (
        directions
        * np.array([1, 0.6, 0.4], np.float32)
        / np.linalg.norm(directions, axis=2)[..., None]
    )


def radius_for(size: int) -> float:
    """Keeps about 23 points of such a surface in a ball."""
    return 0.2 * (1024 / size) ** 0.5


def seconds(work: Work, repeats: int) -> float:
    """The median time of `repeats` calls in a row."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each contender's median over rounds in which all take a turn, after a round of warm-up.

    A machine's speed drifts, and turns give every contender the same share of the drift.
    """
    results: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds + 1):
        for name, timer in timers.items():
            time.sleep(0.05)  # The last contender's threads spin for a while before they sleep.
            results[name].append(timer())
    return {name: statistics.median(times[1:]) for name, times in results.items()}


RATIO_HEADER = ["Clouds × points", "tfpoint, ms", "Best peer, ms", "Best peer", "Ratio"]


def against_best(times: Mapping[str, float]) -> list[str]:
    """The last four cells under `RATIO_HEADER`."""
    best = min(times.keys() - {"tfpoint"}, key=times.__getitem__)
    ours, theirs = times["tfpoint"], times[best]
    return [f"{1e3 * ours:.2f}", f"{1e3 * theirs:.2f}", best, f"{theirs / ours:.1f}×"]


def peak_megabytes() -> int:
    # getrusage would count the parent's peak too.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(row), "|", flush=True)
    print(flush=True)
