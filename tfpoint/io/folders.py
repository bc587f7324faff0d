"""Finds the clouds in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfpoint.io.checks import naming
from tfpoint.io.reading import SUFFIXES

# By name alone: judged by its content, a broken cloud would pass for a note and go unreported.
_NOTES = re.compile(
    r"(read[-_ ]?me([-_. ].*)?|licen[cs]e|copying|copyright|notice|notes?|changelog|changes"
    r"|authors|citation|credits|todo|info|description|metadata|requirements)\.(txt|csv)",
    re.IGNORECASE,
)
_HIDDEN = (".", "~$", "__MACOSX")


def find_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The files at any depth whose format `read` knows, sorted; no hidden ones, notes or runs."""
    return sorted(_walk(Path(folder), frozenset()))


def _walk(folder: Path, above: frozenset[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in above:  # A link back up.
        return
    with naming(folder), os.scandir(folder) as entries:
        visible = [(e.name, e.is_dir()) for e in entries if not e.name.startswith(_HIDDEN)]
    for name, is_folder in visible:
        path = folder / name
        if is_folder and not _is_run(path):
            yield from _walk(path, above | {real})
        elif not is_folder and path.suffix.lower() in SUFFIXES and not _NOTES.fullmatch(name):
            yield path


def _is_run(folder: Path) -> bool:
    signs = ("model.keras", ".lock")
    return (folder / "config.json").exists() and any((folder / name).exists() for name in signs)
