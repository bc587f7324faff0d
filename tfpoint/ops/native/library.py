"""Loads the compiled library on import: a SavedModel needs its ops registered before it loads."""

import ctypes
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf
from tfpoint_custom_ops import builder, cache


def _load() -> tuple[Path | None, Any, str | None]:
    try:
        path = cache.find_or_build()
        return path, tf.load_op_library(str(path)), None
    except (builder.BuildError, OSError) as error:
        cause = str(error)
    except tf.errors.OpError:
        cause = f"{path} does not load under TensorFlow {tf.__version__}"
    failure = (
        f"tfpoint's compiled ops are unavailable: {cause}. The portable backend gives the same "
        "results more slowly. To mend this, install a C++ compiler (g++ or clang++) and run "
        "`tfpoint build`."
    )
    warnings.warn(failure, RuntimeWarning, stacklevel=1)
    return None, None, failure


PATH, OPS, FAILURE = _load()


def is_loaded() -> bool:
    return OPS is not None


def has_cuda() -> bool:
    return is_loaded() and bool(ctypes.CDLL(str(PATH)).TfpointHasCuda())


def vector_bits() -> int:
    """The width of the vectors that the CPU kernels use."""
    return ctypes.CDLL(str(PATH)).TfpointVectorBits()


def limit_vector_bits(bits: int) -> None:
    ctypes.CDLL(str(PATH)).TfpointLimitVectorBits(bits)


@contextmanager
def vector_bits_at_most(bits: int) -> Iterator[None]:
    before = vector_bits()
    limit_vector_bits(bits)
    try:
        yield
    finally:
        limit_vector_bits(before)


if is_loaded() and (_bits := os.environ.get("TFPOINT_MAX_VECTOR_BITS", "").strip()):
    if _bits not in ("128", "256", "512"):
        raise ValueError(f"TFPOINT_MAX_VECTOR_BITS must be 128, 256 or 512; received {_bits!r}.")
    limit_vector_bits(int(_bits))
