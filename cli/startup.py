"""Starts TensorFlow without its start-up messages."""

import gc
import os
import sys


def import_tensorflow_quietly() -> None:
    # Importing and tracing make millions of objects, which the collector would walk over and over.
    gc.set_threshold(100_000)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3":
        return
    # Its libraries write some lines before they read that setting.
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        tf.config.list_physical_devices()
        tf.get_logger().setLevel("ERROR")
    finally:
        os.dup2(saved, 2)
        os.close(saved)
