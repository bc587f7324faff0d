"""Converts and checks arguments, the same for every backend."""

import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfpoint.ops import placement

# A tensor, a NumPy array, or nested lists.
TensorLike = Any

LARGEST_SIZE = 2**31 - 1


def positive_int(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a positive integer; received {value!r}.")
    if not 0 < int(value) <= LARGEST_SIZE:
        raise ValueError(f"{name} must be a positive integer below 2**31; received {value}.")
    return int(value)


def positive_ints(name: str, values: Any) -> tuple[int, ...]:
    if not isinstance(values, Sequence | np.ndarray) or len(values) == 0:
        raise TypeError(f"{name} must be a list of positive integers; received {values!r}.")
    return tuple(positive_int(name, value) for value in values)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be true or false; received {value!r}.")
    return bool(value)


def positive_float(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a positive number; received {value!r}.")
    overflows = isinstance(value, int) and abs(value) > sys.float_info.max
    if overflows or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number; received {value}.")
    return float(value)


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}; received {value!r}.")
    return value


def to_tensor(name: str, value: TensorLike) -> tf.Tensor:
    if isinstance(value, tf.Tensor):
        return value
    try:
        # Through NumPy, Python's floats keep their 64 bits.
        return tf.convert_to_tensor(value if tf.is_tensor(value) else _to_array(value))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a tensor or an array of numbers: {error}") from None


def _to_array(value: TensorLike) -> Any:
    holds_tensors = isinstance(value, list | tuple) and any(map(tf.is_tensor, value))
    return value if holds_tensors else np.asarray(value)


def check_layout(name: str, shape: Any, last: int | None = None) -> None:
    """Checks a static shape against `[B, N, last]`."""
    shape = tf.TensorShape(shape)
    if shape.is_compatible_with([None, None, last]):
        return
    hint = ""
    if shape.is_compatible_with([None, last]):
        hint = f" For a single cloud, pass {name}[None]."
    elif shape.is_compatible_with([None, last, None]):
        hint = " Channels go last: transpose the last two axes."
    raise ValueError(
        f"{name} must have shape [B, N, {last or 'C'}]; received {shape.as_list()}.{hint}"
    )


def refuse_rounded(name: str, dtype: Any) -> None:
    if tf.as_dtype(dtype) in (tf.float16, tf.bfloat16):
        raise TypeError(
            f"{name} arrived as {tf.as_dtype(dtype).name}, which is too coarse for coordinates. "
            "Pass float32. Under mixed precision, build the enclosing model with the Functional "
            "API, or set `self.autocast = False` in it."
        )


def coordinates(name: str, value: TensorLike, *, may_be_empty: bool = False) -> tf.Tensor:
    """Returns `[B, N, 3]` in float32 or float64. Integers become float64, which holds them."""
    xyz = to_tensor(name, value)
    if xyz.dtype != tf.float32:
        refuse_rounded(name, xyz.dtype)
        if not (xyz.dtype.is_integer or xyz.dtype == tf.float64):
            raise TypeError(f"{name} must be float32 or float64; received {xyz.dtype.name}.")
        xyz = tf.cast(xyz, tf.float64)
    return _points(name, xyz, 3, may_be_empty)


def features(name: str, value: TensorLike, *, floating: bool = True) -> tf.Tensor:
    """Returns `[B, N, C]`."""
    tensor = to_tensor(name, value)
    if floating and not tensor.dtype.is_floating:
        raise TypeError(f"{name} must hold floating-point numbers; received {tensor.dtype.name}.")
    return _points(name, tensor, None, False)


def _points(name: str, tensor: tf.Tensor, last: int | None, may_be_empty: bool) -> tf.Tensor:
    shape = tensor.shape
    if shape.rank != 3 or (last and shape[2] != last):
        check_layout(name, shape, last)
        tensor = tf.ensure_shape(tensor, [None, None, last])
    elif shape[1] == 0 and not may_be_empty:
        raise ValueError(f"{name} must have at least one point; received shape {shape.as_list()}.")
    return tensor


def same_leading(
    name: str, tensor: tf.Tensor, other_name: str, other: tf.Tensor, axes: int
) -> None:
    """Checks that two tensors have as many clouds (`axes=1`), or clouds and points (`axes=2`)."""
    ours, theirs = tensor.shape[:axes], other.shape[:axes]
    message = (
        f"{name} must have as many {'clouds' if axes == 1 else 'clouds and points'} as {other_name}"
    )
    if not ours.is_compatible_with(theirs):
        raise ValueError(f"{message}; received shapes {tensor.shape} and {other.shape}.")
    if not (ours.is_fully_defined() and theirs.is_fully_defined()):
        require(tf.shape(tensor)[:axes] == tf.shape(other)[:axes], message, tf.shape(tensor)[:axes])


def integers(name: str, value: TensorLike) -> tf.Tensor:
    """Returns int32. A value beyond its range becomes the nearest, and so stays out of range."""
    tensor = to_tensor(name, value)
    if not tensor.dtype.is_integer:
        raise TypeError(f"{name} must hold integers; received {tensor.dtype.name}.")
    return tensor if tensor.dtype == tf.int32 else tf.saturate_cast(tensor, tf.int32)


def per_cloud(
    name: str, value: TensorLike, clouds: tf.Tensor, largest: TensorLike, rule: str
) -> tf.Tensor:
    """Returns int32 `[B]`, from 0 to `largest`."""
    tensor = integers(name, value)
    if not tensor.shape.is_compatible_with([None]):
        raise ValueError(f"{name} must have shape [B]; received {tensor.shape.as_list()}.")
    if tensor.shape.rank is None:
        tensor = tf.ensure_shape(tensor, [None])
    same_leading(name, tensor, "the points", clouds, 1)
    require((tensor >= 0) & (tensor <= largest), f"{name} must be from 0 to {rule}", tensor)
    return tensor


def lengths(name: str, value: TensorLike | None, clouds: tf.Tensor) -> tf.Tensor | None:
    if value is None:
        return None
    return per_cloud(name, value, clouds, tf.shape(clouds)[1], "the number of points")


def require(holds: tf.Tensor, message: str, received: tf.Tensor) -> None:
    """Raises, where the device can, unless `holds` is true throughout. Quotes what broke it."""
    if tf.executing_eagerly():
        if not np.all(holds):
            raise ValueError(f"{message}; received {np.asarray(received)[~np.asarray(holds)][0]}.")
    elif placement.on_plain_cpu():
        tf.Assert(tf.reduce_all(holds), [f"{message}; received", received], summarize=16)
