"""Writes predictions as labelled clouds, pictures and a table. No file is ever replaced."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfpoint import io, pictures
from tfpoint.description import Channels, Description, are_numbers
from tfpoint.errors import InputError
from tfpoint.inference.results import Classification, Segmentation
from tfpoint.inference.sources import Source
from tfpoint.training import tables

FORMATS = {".las": "las", ".laz": "laz", **dict.fromkeys((".csv", ".txt", ".xyz", ".pts"), "csv")}


class OutputFolder:
    """Files from one of the folders among `inputs` keep their subfolders."""

    def __init__(
        self,
        path: Path,
        inputs: Sequence[Path],
        description: Description,
        file_format: str | None,
        png: bool,
    ) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; --out needs a folder.")
        self.path, self.file_format, self.png = path, file_format, png
        self.roots = [root for root in inputs if root.is_dir()]
        self.has_words = description.part_counts is None and not are_numbers(
            description.class_names
        )

    def write(self, source: Source, result: Classification | Segmentation) -> dict[str, str]:
        """Returns the paths of the `output` and the `picture`, as far as there are any."""
        assert source.file
        assert source.cloud
        written = {}
        if isinstance(result, Segmentation):
            suffix = self.file_format or FORMATS.get(source.file.suffix.lower(), "ply")
            written["output"] = target = self._target(source.file, suffix)
            labels = result.labels
            if self.has_words:
                labels = np.array([*result.names.values(), "-1"])[labels]
            io.write_labels(source.file, source.cloud, labels, result.confidence, target)
        if self.png:
            written["picture"] = target = self._target(source.file, "png")
            self._create(target, self._picture(source, result))
        return {kind: str(path) for kind, path in written.items()}

    def write_table(self, rows: Sequence[dict[str, Any]]) -> None:
        text = tables.as_csv(rows).encode(errors="backslashreplace")
        self._create(self._target(Path("predictions"), "csv"), text)

    def _picture(self, source: Source, result: Classification | Segmentation) -> bytes:
        assert source.cloud
        columns, signs = Channels().turning(result.up_axis, "y")
        name = tables.printable(Path(source.name).name)
        if isinstance(result, Segmentation):
            xyz = source.cloud.xyz[:, columns] * signs
            return pictures.prediction_picture(xyz, name, result.labels, result.names)
        title = f"{name}: {tables.printable(result.name)} ({result.probability:.0%})"
        return pictures.prediction_picture(source.points[:, columns] * signs, title)

    def _target(self, file: Path, suffix: str) -> Path:
        """The first free path of `STEM.SUFFIX`, `STEM-2.SUFFIX` and so on."""
        within = next(
            (file.parent.relative_to(root) for root in self.roots if file.is_relative_to(root)),
            Path(),
        )
        folder = self.path if ".." in within.parts else self.path / within
        folder.mkdir(parents=True, exist_ok=True)
        stems = (f"{file.stem}-{n}" if n > 1 else file.stem for n in itertools.count(1))
        return next(path for stem in stems if not (path := folder / f"{stem}.{suffix}").exists())

    def _create(self, path: Path, content: bytes) -> None:
        with path.open("xb") as file:
            file.write(content)
