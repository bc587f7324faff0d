"""Finds out whether the CUDA kernels can run here, and says so once if they cannot."""

import functools
import os
import warnings
from pathlib import Path

import tensorflow as tf

from tfpoint.ops.native import library

PCI_DEVICES = Path("/sys/bus/pci/devices")
WSL_DRIVER = Path("/usr/lib/wsl/lib/libcuda.so")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"


@functools.cache
def kernels_launch() -> bool:
    """Tries a kernel on each GPU: our CUDA runtime may need a newer driver than TensorFlow's."""
    if library.has_cuda():
        try:
            for device in tf.config.list_logical_devices("GPU"):
                _launch_on(device.name)
            return True
        except tf.errors.OpError as error:
            problem = (
                f"cannot launch ({' '.join(error.message.split())}). Update the NVIDIA driver, or "
                "run `tfpoint build` with the nvcc of a CUDA release that this driver supports"
            )
    else:
        problem = (
            "were not built. Install the CUDA toolkit, which has nvcc, and run `tfpoint build`, "
            "which shows any error of nvcc's"
        )
    warnings.warn(
        f"tfpoint's CUDA kernels {problem}. Until then, the slower portable backend "
        "runs on the GPU.",
        RuntimeWarning,
        stacklevel=1,
    )
    return False


def _launch_on(device: str) -> None:
    with tf.init_scope(), tf.__internal__.eager_context.eager_mode(), tf.device(device):
        point = tf.zeros([1, 1, 3])
        library.OPS.tfpoint_knn(point, [], point, [], k=1).counts.numpy()


@functools.cache
def warn_of_unused_card() -> None:
    """Speaks up about an NVIDIA card that TensorFlow cannot use, unless it is hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not hidden and not tf.config.list_physical_devices("GPU") and _has_nvidia_card():
        warnings.warn(
            "This machine has an NVIDIA card that TensorFlow cannot use, so tfpoint runs on the "
            "CPU. Check that `nvidia-smi` works, and run `pip install 'tensorflow[and-cuda]'`.",
            RuntimeWarning,
            stacklevel=1,
        )


def _has_nvidia_card() -> bool:
    return WSL_DRIVER.exists() or any(
        (device / "vendor").read_text().startswith(NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(DISPLAY_CLASS)
        for device in PCI_DEVICES.glob("*")
    )
