"""Finds the library that fits this TensorFlow, and rebuilds it in the user's cache if none does."""

import logging
import os
from pathlib import Path

import platformdirs
from filelock import FileLock

from . import builder


def cache_dir() -> Path:
    """The folder for all that tfpoint keeps between runs."""
    name = os.environ.get("TFPOINT_CACHE_DIR") or platformdirs.user_cache_dir("tfpoint")
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (pathlib raises on ~nobody)


def find_or_build() -> Path:
    """Returns the library's path, or raises `BuildError`. A failed build is not tried again."""
    name = builder.library_name()
    cached, failure = _ops_dir() / name, _failure_log()
    # The newer may have the CUDA kernels: `tfpoint build` and a new install replace each other.
    if built := [library for library in (cached, builder.SOURCE_DIR / name) if library.exists()]:
        return max(built, key=lambda library: library.stat().st_mtime_ns)
    with _lock():
        if cached.exists():
            return cached
        if failure.exists():
            raise builder.BuildError(f"the compiler failed; its output is in {failure}")
        builder.find_compiler()
        logging.getLogger("tfpoint").warning(
            "tfpoint is compiling its ops for this TensorFlow. It does so once, in a minute or two."
        )
        lines: list[str] = []
        try:
            return _build(lines.append)
        except builder.BuildError as error:
            failure.write_text("\n".join(lines), encoding="utf-8")
            raise builder.BuildError(f"{error}; its output is in {failure}") from None


def rebuild(log: builder.Log) -> Path:
    """Builds the library in the cache, whatever happened before."""
    with _lock():
        _failure_log().unlink(missing_ok=True)
        return _build(log)


def _ops_dir() -> Path:
    return cache_dir() / "ops"


def _failure_log() -> Path:
    return _ops_dir() / f"{builder.library_name()}.failed.log"


def _lock() -> FileLock:
    _ops_dir().mkdir(parents=True, exist_ok=True)
    return FileLock(_ops_dir() / "build.lock")


def _build(log: builder.Log) -> Path:
    return builder.build(_ops_dir(), _ops_dir() / "objects", log)
