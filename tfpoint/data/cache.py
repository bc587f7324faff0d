"""Folders in the user's cache that are either complete or absent."""

import logging
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout
from tfpoint_custom_ops.cache import cache_dir

from tfpoint.errors import InputError
from tfpoint.paths import flush


def cached_folder(name: str, version: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` writes, once among all processes. It replaces other versions."""
    entry = cache_dir() / "data" / name
    complete, partial = entry / version, entry / "partial"
    if complete.is_dir():
        return complete
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with _lock(entry):
            if not complete.is_dir():
                shutil.rmtree(entry, ignore_errors=True)
                partial.mkdir(parents=True)
                try:
                    fill(partial)
                    flush(partial)
                    partial.rename(complete)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {entry}: {error}. TFPOINT_CACHE_DIR chooses another folder."
        ) from None
    return complete


def require_space(folder: Path, size: int, purpose: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{purpose} needs {size / 1e9:,.1f} GB in {cache_dir()}, which has {free / 1e9:,.1f} "
            "GB free. TFPOINT_CACHE_DIR chooses another folder."
        )


def _lock(entry: Path) -> AbstractContextManager[object]:
    lock = FileLock(f"{entry}.lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        logging.getLogger("tfpoint").warning("Waiting for another process to write %s.", entry)
        return lock.acquire()
