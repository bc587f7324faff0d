"""What serving/batching.config rests on: `python -m benchmarks.batching VERSION_FOLDER...`.

Clouds a second through a session, by batch size and by the batches that run at once. Each folder
is an export of a model that takes xyz and no category.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import timing
from benchmarks.serving import request
from tfpoint.inference import rehearsal

CLOUDS, POINTS, LARGE = 32, 1024, 100_000
BATCH_SIZES, THREADS = (1, 4, 16, 32), (1, 2, 4)


def serve(call: Callable, batches: list[rehearsal.Arrays], threads: int) -> None:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(call, batches))


def main() -> None:
    cases = {
        f"{size} × {threads}": ([request([POINTS] * size)] * (CLOUDS // size), threads)
        for size in BATCH_SIZES
        for threads in THREADS
        if size * threads <= CLOUDS
    }
    # Two large clouds among the rest, which a batch pads to their size.
    mixed = [LARGE, *[POINTS] * (CLOUDS // 2 - 1)]
    cases["mixed, 1 × 2"] = ([request([length]) for length in mixed] * 2, 2)
    cases["mixed, 16 × 2"] = ([request(mixed)] * 2, 2)
    rows = []
    for folder in map(Path, sys.argv[1:]):
        with rehearsal.in_session(folder) as call:
            timers = {
                name: partial(timing.seconds, partial(serve, call, *case), 1)
                for name, case in cases.items()
            }
            times = timing.in_turns(timers, rounds=3)
        rows.append([folder.parent.name, *(f"{CLOUDS / time:.0f}" for time in times.values())])
    timing.print_table(["Batch × threads", *cases], rows)


if __name__ == "__main__":
    main()
