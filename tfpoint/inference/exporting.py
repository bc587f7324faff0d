"""Writes a run as the next version of a SavedModel for TensorFlow Serving."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from tfpoint import ops
from tfpoint.description import checked_up_axis
from tfpoint.errors import InputError
from tfpoint.inference import freezing, rehearsal, signature
from tfpoint.inference.predictor import Predictor, load
from tfpoint.ops.native import library
from tfpoint.paths import as_path, flush

WARM_UP_FILE = "tf_serving_warmup_requests"


def export(
    run: str | os.PathLike[str] | Predictor,
    out: str | os.PathLike[str],
    *,
    native: bool = False,
    up_axis: str | None = None,
) -> Path:
    """Writes `out/<next version>/`, which answers raw clouds as `run` does, and returns its path.

    The folder appears only once a session has loaded it and agreed with the predictor.

    Args:
        run: a run's folder, or its predictor. `tfpoint.save` makes a run of a Keras model.
        native: keep tfpoint's compiled ops, which only a server built with them can load.
        up_axis: that of the requests. By default that of the training's files; after a benchmark,
            Y and Z are both tried, in twice the time.
    """
    base = as_path(out)
    if base.is_file():
        raise InputError(f"{base} is a file; an export needs a folder.")
    if (base / "saved_model.pb").exists():
        raise InputError(f"{base} is one version of an export. Give the folder above it.")
    up_axis = None if up_axis is None else checked_up_axis(up_axis)
    if native and not library.is_loaded():
        raise InputError(library.FAILURE)
    predictor = run if isinstance(run, Predictor) else load(run)
    description = predictor.description
    if up_axis:
        description = replace(description, up_axis=up_axis)

    with ops.backend("native" if native else "portable"):
        score = freezing.frozen_scorer(predictor.model, description, batched=native)
        endpoints = signature.endpoints(score, description)
    with _scratch_in(base) as folder:
        tf.saved_model.save(freezing.owner_of(endpoints[signature.PREDICT]), folder, endpoints)
        freezing.fold(folder, native)
        extras = folder / "assets.extra"
        extras.mkdir()
        text = signature.description_text(description)
        (extras / signature.DESCRIPTION_FILE).write_text(text, "ascii")
        requests = rehearsal.requests(description)
        rehearsal.write_warm_up(extras / WARM_UP_FILE, requests)
        rehearsal.compare(folder, requests, predictor, description.up_axis)
        return _publish(folder, base)


@contextmanager
def _scratch_in(base: Path) -> Iterator[Path]:
    """A path that the server skips, since its name is no number. An error leaves nothing."""
    made = [folder for folder in (base, *base.parents) if not folder.exists()]
    base.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=base, prefix=".partial-") as scratch:
            yield Path(scratch, "model")  # The scratch folder itself is readable by us alone.
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def _publish(folder: Path, base: Path) -> Path:
    flush(folder)
    while True:
        taken = [int(path.name) for path in base.iterdir() if path.name.isdecimal()]
        version = base / str(max(taken, default=0) + 1)
        try:
            return folder.rename(version)
        except OSError:
            if not version.exists():  # If it does, another export came first.
                raise
