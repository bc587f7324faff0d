"""The networks' training and inference. Each peer has a process, and takes turns with tfpoint's."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import (
    OUTPUTS,
    Work,
    ellipsoids,
    in_turns,
    peak_megabytes,
    print_table,
    seconds,
)

TENSORFLOW, PYTORCH = ["TensorFlow", "TensorFlow, XLA"], ["PyTorch", "torch.compile"]
PAPERS = ("OECNNClassifier", "PSNetClassifier")
REPEATS = {"train": 1, "infer": 1, "latency": 5, "limit": 3}
ROUNDS = 3
PRODUCT_SIZE = 2048
WITHOUT_AVX512 = {
    "TFPOINT_MAX_VECTOR_BITS": "256",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class Case(NamedTuple):
    model: str
    batch: int
    size: int = 1024
    setting: str = "float32"  # or a mixed policy, or "AVX2"
    steps: tuple[str, ...] = ("train", "infer")


WITH_LATENCY = ("train", "infer", "latency")
CASES = [
    *(Case(model, 16, steps=WITH_LATENCY) for model in PAPERS),
    Case("PointNet2Classifier", 16),
    Case("OECNNSegmenter", 8, 2048),
    Case("PSNetSegmenter", 8, 2048),
    *(Case(model, 16, setting=name) for name in ("mixed_bfloat16", "AVX2") for model in PAPERS),
    *(Case(model, batch) for batch in (8, 32) for model in PAPERS),
]

_steps: dict[str, Work] = {}  # of the contender that this process runs


def _set_up(case: Case, name: str, octants: np.ndarray) -> None:
    os.environ.update(WITHOUT_AVX512 if case.setting == "AVX2" else {})
    xyz, mixed = ellipsoids(case.batch, case.size), case.setting.startswith("mixed")
    shape = xyz.shape[: 2 if "Segmenter" in case.model else 1]
    labels = np.random.default_rng(0).integers(OUTPUTS, size=shape)
    if name in PYTORCH:
        from benchmarks import plain_pytorch

        compiled = "compile" in name
        _steps.update(plain_pytorch.steps(case.model, xyz, labels, octants, compiled, mixed))
        return
    import keras
    import tensorflow as tf

    keras.config.set_dtype_policy(case.setting if mixed else "float32")
    if name in TENSORFLOW:
        from benchmarks import plain_tensorflow

        _steps.update(plain_tensorflow.steps(case.model, xyz, labels, xla="XLA" in name))
        return
    import tfpoint

    model = getattr(tfpoint.models, case.model)(OUTPUTS)
    model.compile("adam", "sparse_categorical_crossentropy")
    square = tf.ones([PRODUCT_SIZE] * 2, model.compute_dtype)
    _steps["train"] = partial(model.train_on_batch, xyz, labels)
    _steps["infer"] = partial(model.predict_on_batch, xyz)
    _steps["latency"] = partial(model.predict_on_batch, xyz[:1])
    _steps["limit"] = partial(tf.matmul, square, square)


def _time(step: str) -> float:
    return seconds(_steps[step], REPEATS[step])


def _multiplications(case: Case) -> int:
    """In the matrix products of one cloud's inference, as the stock ops do it."""
    import tensorflow as tf

    import tfpoint

    with tfpoint.ops.backend("portable"):
        model = tf.function(getattr(tfpoint.models, case.model)(OUTPUTS), autograph=False)
        graph = model.get_concrete_function(tf.TensorSpec([1, case.size, 3])).graph
    products = [op.inputs for op in graph.get_operations() if op.type == "MatMul"]
    return sum(x.shape.num_elements() * kernel.shape[1] for x, kernel in products)


def _compare(case: Case) -> list[list[str]]:
    from tfpoint import ops

    near = ops.octant_search(ellipsoids(case.batch, case.size), radius=0.2, per_octant=2)

    def start(name: str) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, context, _set_up, (case, name, near.indices.numpy()))

    def timer(worker: ProcessPoolExecutor, step: str) -> Callable[[], float]:
        return lambda: worker.submit(_time, step).result()

    # The peers come one at a time, since together they would not fit in memory.
    times: dict[str, dict[str, dict[str, float]]] = {step: {} for step in case.steps}
    peaks = {}
    with start("tfpoint") as ours:
        for name in TENSORFLOW + PYTORCH * (case.model in PAPERS):
            with start(name) as peer:
                for step in case.steps:
                    timers = {"ours": timer(ours, step), "limit": timer(ours, "limit")}
                    times[step][name] = in_turns(timers | {"peer": timer(peer, step)}, ROUNDS)
                peaks[name] = peer.submit(peak_megabytes).result()
        memory = f"{ours.submit(peak_megabytes).result():,} ({min(peaks.values()):,})"

    rows, multiplications = [], _multiplications(case)
    for step, by_peer in times.items():
        best = min(by_peer, key=lambda name: by_peer[name]["peer"] / by_peer[name]["ours"])
        pair, clouds = by_peer[best], 1 if step == "latency" else case.batch
        work = clouds * multiplications * (3 if step == "train" else 1)
        rows.append(
            [
                case.model + f", {case.setting}" * (case.setting != "float32"),
                f"{clouds} × {case.size:,}",
                "training" if step == "train" else "inference",
                f"{1e3 * pair['ours']:,.0f}",
                f"{1e3 * pair['peer']:,.0f}",
                best,
                f"{pair['peer'] / pair['ours']:.1f}×",
                f"{work / PRODUCT_SIZE**3 * pair['limit'] / pair['ours']:.0%}",
                memory if step == "train" else "",
            ]
        )
    return rows


def _suits_the_processor(case: Case) -> bool:
    needs = {"AVX2": "avx512f", "mixed_bfloat16": "avx512_bf16"}.get(case.setting, "")
    return needs in Path("/proc/cpuinfo").read_text()


def main() -> None:
    header = ["Network", "Clouds × points", "Step", "tfpoint, ms", "Best peer, ms", "Best peer"]
    cases = filter(_suits_the_processor, CASES)
    header += ["Ratio", "Of the limit", "Peak MB (leanest peer)"]
    print_table(header, (row for case in cases for row in _compare(case)))
