"""The folder that a training leaves. Each file in it is replaced whole or not at all."""

import csv
import io
import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import keras

from tfpoint.errors import InputError

FORMAT_VERSION = 1
FILES = ("config.json", "model.keras", "history.csv", "metrics.json", "report.html")


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        """Names a folder that holds no run. Nothing is written before `claim`."""
        self.path = Path(path).expanduser()
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; a run needs a folder.")
        if any((self.path / name).exists() for name in FILES):
            raise self._taken()

    def claim(self, config: dict[str, Any]) -> None:
        """Starts the run. Of two trainings that name one folder, only one gets past this."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            (self.path / "config.json").touch(exist_ok=False)
        except FileExistsError:
            raise self._taken() from None
        self.write_json("config.json", {"format_version": FORMAT_VERSION, **config})

    def write_model(self, model: keras.Model) -> None:
        self._replace("model.keras", model.save)

    def write_history(self, rows: list[dict[str, float]]) -> None:
        text = io.StringIO()
        table = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        self.write_text("history.csv", text.getvalue())

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        self.write_text(name, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def write_text(self, name: str, text: str) -> None:
        self._replace(name, lambda path: path.write_text(text, encoding="utf-8"))

    def _replace(self, name: str, write: Callable[[Path], object]) -> None:
        partial = self.path / f".partial-{name}"
        try:
            write(partial)
            partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)

    def _taken(self) -> InputError:
        return InputError(f"{self.path} already holds a run. Choose another folder, or remove it.")
