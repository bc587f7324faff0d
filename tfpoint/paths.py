"""Paths as users type them."""

import os
from pathlib import Path


def as_path(name: str | os.PathLike[str]) -> Path:
    """Expands `~`. Unlike pathlib, it leaves a name such as `~scans` alone if no user has it."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
