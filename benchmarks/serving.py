"""Exports through a session, as the server runs them, with their preprocessing."""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfpoint
from benchmarks import plain_tensorflow
from benchmarks.timing import (
    OUTPUTS,
    ellipsoids,
    in_turns,
    peak_megabytes,
    print_table,
    seconds,
)
from tfpoint.inference import rehearsal

SIZE, LARGE = 1024, 1_000_000


def request(lengths: list[int]) -> rehearsal.Arrays:
    points = ellipsoids(len(lengths), max(lengths)).astype(np.float64)
    return {"points": points, "lengths": np.array(lengths, np.int32)}


def _exports(name: str, folder: Path) -> tuple[tfpoint.inference.Predictor, list[Path]]:
    """The predictor, its stock export and its native one."""
    tfpoint.save(getattr(tfpoint.models, name)(OUTPUTS), folder / name, num_points=SIZE)
    predictor = tfpoint.load(folder / name)
    return predictor, [tfpoint.export(predictor, folder, native=native) for native in (False, True)]


def _speed(name: str, model: Callable[..., object], exports: list[Path], batch: int) -> list[str]:
    xyz, inputs = ellipsoids(batch, SIZE), request([SIZE] * batch)
    plain = tf.function(plain_tensorflow.network(name, batch, SIZE))
    with rehearsal.in_session(exports[0]) as stock, rehearsal.in_session(exports[1]) as native:
        contenders = {
            "stock": partial(stock, inputs),
            "plain": partial(plain, xyz),
            "native": partial(native, inputs),
            "keras": partial(tf.function(model), xyz),
        }
        repeats = 7 if batch == 1 else 1
        timers = {key: partial(seconds, work, repeats) for key, work in contenders.items()}
        times = in_turns(timers, rounds=9)
    cells = [name, str(batch)]
    for ours, theirs in (("stock", "plain"), ("native", "keras")):
        cells += [f"{1e3 * times[key]:.0f}" for key in (ours, theirs)]
        cells.append(f"{times[theirs] / times[ours]:.2f}×")
    return cells


def _large_request(export: Path) -> str:
    """Runs in a process of its own, so that the peak is this request's."""
    with rehearsal.in_session(export) as call:
        call(request([SIZE]))
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of the loading.
        before, work = peak_megabytes(), partial(call, request([LARGE]))
        return f"{seconds(work, 1):.1f} s, {peak_megabytes() - before:,} MB more"


def main() -> None:
    speeds, large = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name in plain_tensorflow.NETWORKS:
            predictor, exports = _exports(name, Path(folder))
            if "Classifier" in name:
                speeds += [_speed(name, predictor.model, exports, batch) for batch in (1, 16)]
            if "OECNN" in name:
                context = multiprocessing.get_context("spawn")
                with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as worker:
                    large.append([name, *worker.map(_large_request, exports)])
    header = ["Network", "Batch", "Stock export, ms", "Plain TensorFlow, ms", "Ratio"]
    print_table([*header, "Native export, ms", "Keras model, ms", "Ratio"], speeds)
    print_table([f"A request of {LARGE:,} points", "Stock export", "Native export"], large)
