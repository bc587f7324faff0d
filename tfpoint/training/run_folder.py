"""The folder that a training leaves. Each file in it is replaced whole or not at all."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import filelock
import keras

from tfpoint.description import Description
from tfpoint.errors import InputError
from tfpoint.paths import as_path, flush

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.npz"
FINGERPRINTS = "trained_on.txt"
FILES = ("config.json", "model.keras", "history.csv", "classes.csv", "report.html", "metrics.json")


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path)

    def holds_run(self) -> bool:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; a run needs a folder.")
        return any((self.path / name).exists() for name in (*FILES, CHECKPOINT))

    def is_finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    def refuse_if_taken(self) -> None:
        if self.holds_run():
            remedy = "continue it with --resume" if (self.path / ".lock").exists() else "remove it"
            raise InputError(
                f"{self.path} already holds a run. Choose another folder, or {remedy}."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainings out. The lock ends with the process, however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is training in {self.path}.") from None
        try:
            yield
        finally:
            lock.release()
            if self.is_finished():  # Nothing writes to it again.
                for name in (CHECKPOINT, ".lock"):
                    (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def started(self, config: dict[str, Any]) -> Iterator[None]:
        """Writes the config. An error before the first checkpoint leaves the folder free again."""
        self.write_config(config)
        try:
            yield
        except Exception:
            if not (self.path / CHECKPOINT).exists():
                (self.path / "config.json").unlink()
            raise

    def read_config(self) -> dict[str, Any]:
        config = self.read_json("config.json")
        if config.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{self.path / 'config.json'} has format version {config.get('format_version')}; "
                f"this tfpoint reads version {FORMAT_VERSION}."
            )
        return config

    def read_description(self) -> Description:
        try:
            return Description.from_config(self.read_config())
        except KeyError, TypeError, AttributeError:
            raise self.damaged("config.json") from None

    def read_fingerprints(self) -> frozenset[str]:
        path = self.path / FINGERPRINTS
        return frozenset(path.read_text("ascii", "replace").split() if path.exists() else ())

    def read_json(self, name: str) -> dict[str, Any]:
        path = self._existing(name)
        try:
            return dict(json.loads(path.read_bytes()))
        except ValueError, TypeError:
            raise self.damaged(name) from None

    def read_model(self) -> keras.Model:
        path = self._existing("model.keras")
        try:
            return keras.saving.load_model(path, compile=False)
        except ValueError, KeyError, BadZipFile:
            raise self.damaged("model.keras") from None
        except TypeError:
            raise InputError(f"{path} has layers of its own. Import their module first.") from None

    def read_checkpoint(self) -> bytes | None:
        path = self.path / CHECKPOINT
        return path.read_bytes() if path.exists() else None

    def damaged(self, name: str) -> InputError:
        return InputError(f"{self.path / name} is damaged, or belongs to another run.")

    def write_config(self, config: dict[str, Any]) -> None:
        self.write_json("config.json", {"format_version": FORMAT_VERSION, **config})

    def write_checkpoint(self, content: bytes) -> None:
        self._replace(CHECKPOINT, lambda path: path.write_bytes(content))

    def write_model(self, model: keras.Model) -> None:
        self._replace("model.keras", model.save)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write_text(name, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def write_text(self, name: str, text: str) -> None:
        self._replace(name, lambda path: path.write_text(text, "utf-8", "backslashreplace"))

    def _existing(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise InputError(f"{self.path} has no {name}: it is no run, or one without an epoch.")
        return self.path / name

    def _replace(self, name: str, write: Callable[[Path], object]) -> None:
        partial = self.path / f".partial-{name}"
        try:
            write(partial)
            flush(partial)
            partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)
