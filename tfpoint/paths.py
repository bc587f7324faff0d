"""Paths as users type them."""

import os
from pathlib import Path


def as_path(name: str | os.PathLike[str]) -> Path:
    """Expands `~`. Unlike pathlib, it leaves a name such as `~scans` alone if no user has it."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def flush(path: Path) -> None:
    """Sends a file, or all in a folder, to disk. Or a power cut could keep only its next name."""
    for each in filter(Path.is_file, [path, *path.rglob("*")]):
        with each.open("r+b") as file:
            os.fsync(file.fileno())
