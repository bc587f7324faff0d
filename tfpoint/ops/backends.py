"""Chooses between the compiled ops and stock TensorFlow ops, when a function is traced."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import tensorflow as tf

from tfpoint.ops import native, placement, portable
from tfpoint.ops.native import gpu, library

# One choice for the whole process: tf.distribute traces its replicas in threads of their own.
_selected = "native" if library.is_loaded() else "portable"


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Selects `"native"` or `"portable"` for the ops that are run or traced inside the block."""
    global _selected
    if name not in ("native", "portable"):
        raise ValueError(f"backend must be 'native' or 'portable'; received {name!r}.")
    if name == "native" and not library.is_loaded():
        raise RuntimeError(library.FAILURE)
    previous, _selected = _selected, name
    try:
        yield
    finally:
        _selected = previous


def current_backend() -> str:
    """The backend that an op called here would use."""
    gpu.warn_of_unused_card()
    if (
        _selected == "portable"
        or placement.in_xla()
        or (placement.on_gpu() and not gpu.kernels_launch())
    ):
        return "portable"
    return "native"


def implementation(dtype: tf.DType = tf.float32) -> ModuleType:
    """The module that holds the current backend's ops. The native ones are float32 only."""
    return native if dtype == tf.float32 and current_backend() == "native" else portable


def cpu_only_implementation(dtype: tf.DType) -> ModuleType:
    """The same, for the ops that have no CUDA kernel."""
    return portable if placement.on_gpu() else implementation(dtype)
