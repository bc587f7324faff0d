"""The classifiers' training and inference. Contenders have a process each, and take turns."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import Work, ellipsoids, in_turns, print_table, seconds

BATCH, SIZE = 16, 1024
CONTENDERS = ["tfpoint", "TensorFlow", "TensorFlow, XLA", "PyTorch", "torch.compile"]
REPEATS = {"train": 1, "infer": 1, "latency": 5}

_steps: dict[str, Work] = {}  # of the contender that this process runs


def _set_up(family: str, name: str, xyz: np.ndarray, indices: np.ndarray) -> None:
    labels = np.arange(len(xyz)) % 40
    if name == "tfpoint":
        import tfpoint

        model = getattr(tfpoint.models, f"{family}Classifier")(40)
        model.compile("adam", "sparse_categorical_crossentropy")
        _steps["train"] = partial(model.train_on_batch, xyz, labels)
        _steps["infer"] = partial(model.predict_on_batch, xyz)
        _steps["latency"] = partial(model.predict_on_batch, xyz[:1])
    elif name.startswith("TensorFlow"):
        from benchmarks import plain_tensorflow

        _steps.update(plain_tensorflow.steps(family, xyz, labels, xla="XLA" in name))
    else:
        from benchmarks import plain_pytorch

        _steps.update(plain_pytorch.steps(family, xyz, labels, indices, compiled="compile" in name))


def _time(step: str) -> float:
    return seconds(_steps[step], REPEATS[step])


def _peak_megabytes() -> int:
    # getrusage would count the parent's peak too.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def main() -> None:
    _input_pipeline(min(_compare(family) for family in ("OECNN", "PSNet")))


def _compare(family: str) -> float:
    """Prints a table, and returns the seconds of our training step."""
    from tfpoint import ops

    xyz = ellipsoids(BATCH, SIZE)
    indices = ops.octant_search(xyz, radius=0.2, per_octant=2).indices.numpy()
    context = multiprocessing.get_context("spawn")
    workers = {
        name: ProcessPoolExecutor(1, context, _set_up, (family, name, xyz, indices))
        for name in CONTENDERS
    }

    def ask(name: str, step: str) -> float:
        return workers[name].submit(_time, step).result()

    train, infer, latency = (
        in_turns({name: partial(ask, name, step) for name in workers}, rounds=7) for step in REPEATS
    )
    rows = [
        [
            name,
            f"{BATCH / train[name]:.1f}",
            f"{BATCH / infer[name]:.1f}",
            f"{1e3 * latency[name]:.1f}",
            f"{worker.submit(_peak_megabytes).result():,}",
        ]
        for name, worker in workers.items()
    ]
    for title, peers in (("best TensorFlow", CONTENDERS[1:3]), ("best peer", CONTENDERS[1:])):
        ratios = [
            min(times[peer] for peer in peers) / times["tfpoint"]
            for times in (train, infer, latency)
        ]
        rows.append([f"**Ratio to the {title}**", *(f"**{ratio:.1f}×**" for ratio in ratios), ""])
    title = f"{family}, {BATCH} × {SIZE:,}"
    print_table(
        [title, "Training, clouds/s", "Inference, clouds/s", "One cloud, ms", "Peak MB"], rows
    )
    for worker in workers.values():
        worker.shutdown()
    return train["tfpoint"]


def _input_pipeline(step_seconds: float) -> None:
    from tfpoint import data
    from tfpoint.training import find_recipe

    split = data.Split(ellipsoids(4096, SIZE), np.zeros(4096, np.int32))
    rows = []
    for name in ("paper", "modern"):
        recipe = find_recipe(name, "oecnn", "classification")
        batches = data.training_batches(split, BATCH, recipe.augmentation)
        each = seconds(partial(list, batches), 3) / len(batches)
        rows.append([name, f"{1e3 * each:.2f}", f"{each / step_seconds:.1%}"])
    print_table(["Input pipeline, by recipe", "ms a batch", "Share of a training step"], rows)
