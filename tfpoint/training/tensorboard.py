"""TensorBoard's logs, which are written only if it is installed."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import tensorflow as tf


@contextmanager
def epoch_log(folder: Path) -> Iterator[Callable[[dict[str, float]], None]]:
    """Gives a function that logs a row of the history."""
    if find_spec("tensorboard") is None:
        yield lambda row: None
        return
    with closing(tf.summary.create_file_writer(str(folder))) as writer:

        def log(row: dict[str, float]) -> None:
            with writer.as_default(step=int(row["epoch"])):
                for name in row.keys() - {"epoch"}:
                    tf.summary.scalar(name, row[name])
            writer.flush()

        yield log
