"""Builds the CUDA kernels alone, checks them, and times them against PyTorch on the same card.

Run `python -m benchmarks.gpu` in a clone. It needs nvcc, NumPy and PyTorch, and no install.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import pytorch_geometry as peer
from benchmarks.timing import (
    RATIO_HEADER,
    Work,
    against_best,
    ellipsoids,
    in_turns,
    print_table,
    radius_for,
    seconds,
)
from custom_ops import nvcc

ROOT = Path(__file__).parents[1]
SIZES = [(32, 1024), (8, 8192), (1, 131_072)]
CHANNELS = 128


class TorchMemory:
    def __init__(self, device: str) -> None:
        self.device = device
        self.stream = torch.cuda.current_stream().cuda_stream if device == "cuda" else None

    def empty(self, shape: tuple[int, ...], dtype: type) -> torch.Tensor:
        return torch.empty(tuple(shape), dtype=getattr(torch, dtype.__name__), device=self.device)

    def upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.array(array, order="C")).to(self.device)

    def download(self, tensor: torch.Tensor) -> np.ndarray:
        return tensor.cpu().numpy()

    def address(self, tensor: torch.Tensor) -> int:
        return tensor.data_ptr()


def build(library: Path, emulate: bool) -> None:
    folder = ROOT / "custom_ops"
    sources = [*folder.glob("cuda/*.cu"), folder / "testing" / "standalone.cc"]
    if emulate:
        stand_in = folder / "testing" / "emulator"
        sources.append(stand_in / "emulator.cc")
        compiler = ["g++", "-std=c++17", "-O2", "-fPIC", "-ffp-contract=off", "-xc++"]
        compiler += [f"-I{folder}", f"-I{stand_in}"]
    else:
        compiler = [nvcc.find() or sys.exit("nvcc was not found."), *nvcc.FLAGS, "-lineinfo"]
        compiler += ["-arch=sm_{}{}".format(*torch.cuda.get_device_capability())]
    subprocess.run([*compiler, "-shared", *map(str, sources), "-o", library], check=True)


def contests(kernels: Any, xyz: torch.Tensor) -> Iterator[tuple[str, Work, dict[str, Work]]]:
    batch, size, _ = xyz.shape
    radius = radius_for(size)
    yield (
        "Sampling to N/4",
        partial(kernels.farthest_point_sample, xyz, size // 4),
        peer.sampling(xyz, size // 4),
    )
    yield "kNN, k = 16", partial(kernels.knn, xyz, xyz, k=16), peer.knn(xyz, 16)
    yield (
        "Ball query, k = 32",
        partial(kernels.ball_query, xyz, xyz, radius=radius, k=32),
        peer.ball_query(xyz, radius, 32),
    )
    search = partial(kernels.octant_search, xyz, radius=radius, per_octant=2)
    yield "Octant search, m = 2", search, peer.octant_search(xyz, radius, 2)

    near = search()[0]
    for title, planes, terms in [
        ("Grouping", 1, 1),
        ("Gathered sum", 2, 2),
        ("Interpolation's sum", 1, 3),
    ]:
        table = torch.randn(batch, size, planes, CHANNELS, device=xyz.device)
        indices = kernels.knn(xyz, xyz, k=3)[0] if terms == 3 else near.view(batch, -1, terms)
        weights = torch.rand(indices.shape, device=xyz.device) if terms == 3 else None
        inputs = table, indices, weights
        upstream = torch.randn(*indices.shape[:2], CHANNELS, device=xyz.device)
        yield title, partial(kernels.gather_sum, *inputs), peer.gather_sum(*inputs)
        yield (
            f"{title}, gradient",
            partial(kernels.gather_sum_grad, *inputs, upstream),
            peer.gather_sum_grad(*inputs, upstream),
        )
    features = torch.randn(batch, size, CHANNELS, device=xyz.device)
    yield (
        "Top-4 pooling",
        partial(kernels.top_k_pool, features, 4),
        {"topk": partial(features.topk, 4, 1)},
    )


def timer(work: Work, wait: Callable[[], object]) -> Callable[[], float]:
    """Queues enough calls between two waits that the waits do not count."""

    def run(calls: int) -> None:
        for _ in range(calls):
            work()
        wait()

    run(1)
    calls = int(np.clip(0.02 / seconds(partial(run, 1), 1), 1, 200))
    return lambda: seconds(partial(run, calls), 1) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check-only", action="store_true", help="as under compute-sanitizer")
    parser.add_argument("--emulate", action="store_true", help="try this script on the CPU")
    options = parser.parse_args()
    if not (options.emulate or torch.cuda.is_available()):
        sys.exit("PyTorch sees no GPU.")
    memory = TorchMemory("cpu" if options.emulate else "cuda")
    sys.path.insert(0, str(ROOT / "tests"))  # for the reference and its cases
    cases = importlib.import_module("gpu.cases")
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder, "kernels.so"), options.emulate)
        kernels = cases.Kernels(Path(folder, "kernels.so"), memory)
    for name, case in cases.CASES.items():
        case(kernels, np.random.default_rng(0))
        print(f"{name}: matches the reference", file=sys.stderr)
    if not options.emulate:
        cases.crowded_sampling(kernels, np.random.default_rng(0))
    if options.check_only:
        return

    rows, wait = [], torch.cpu.synchronize if options.emulate else torch.cuda.synchronize
    for batch, size in [(2, 64)] if options.emulate else SIZES:
        for title, ours, peers in contests(kernels, memory.upload(ellipsoids(batch, size))):
            _outputs = ours()  # The repeated launches write to these.
            contenders = {"tfpoint": kernels.last_launch, **peers}
            times = in_turns({name: timer(work, wait) for name, work in contenders.items()}, 3)
            rows.append([title, f"{batch} × {size:,}", *against_best(times)])
    card = (
        "the emulator, whose times mean nothing"
        if options.emulate
        else torch.cuda.get_device_name()
    )
    print(f"On {card}, with PyTorch {torch.__version__}:\n")
    print_table(["Kernel", *RATIO_HEADER], rows)


if __name__ == "__main__":
    main()
