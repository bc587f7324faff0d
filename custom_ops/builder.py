"""Compiles the sources in this folder into one library, for the TensorFlow that is installed.

`setup.py` imports this before tfpoint is installed, so it imports nothing of tfpoint.
"""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import nvcc

SOURCE_DIR = Path(__file__).parent
STAMPED = [
    "builder.py",
    "nvcc.py",
    "*.h",
    "cpu/*.h",
    "cpu/*.cc",
    "cuda/*.h",
    "cuda/*.cu",
    "ops/*.h",
    "ops/*.cc",
]
Log = Callable[[str], object]

# Each compiler process that reads TensorFlow's headers takes about a gigabyte.
MOST_JOBS = 6


class BuildError(RuntimeError):
    """A compiler is missing or failed. The message is one line; its output went to the log."""


def library_name() -> str:
    """Stamps the library with all that it depends on, so that no other is ever loaded."""
    import tensorflow as tf

    sources = [path for pattern in STAMPED for path in _files(pattern)]
    abi = [flag for flag in tf.sysconfig.get_compile_flags() if not flag.startswith("-I")]
    facts = [tf.version.GIT_VERSION, tf.version.COMPILER_VERSION, platform.machine(), *abi]
    digest = _digest([*facts, *_extra_flags()], sources)
    return f"libtfpoint_ops-tf{tf.__version__}-{digest}.so"


def build(library_dir: Path, object_dir: Path, log: Log) -> Path:
    """Builds the library in `library_dir`, with the CUDA kernels if there is an nvcc that works.

    Objects kept in `object_dir` speed up the next build.
    """
    compiler, cuda_compiler = find_compiler(), nvcc.find()
    object_dir.mkdir(parents=True, exist_ok=True)
    library_dir.mkdir(parents=True, exist_ok=True)
    library = library_dir / library_name()
    if cuda_compiler and _files("cuda/*.cu"):
        try:
            command = nvcc.command(cuda_compiler)
            objects = _compile(dict.fromkeys(_files("cuda/*.cu"), command), object_dir, log)
            # The runtime must precede TensorFlow's library and stay private. Otherwise its calls
            # bind, silently, to TensorFlow's stubs for another CUDA release.
            runtime = [
                nvcc.static_runtime(cuda_compiler),
                "-ldl",
                "-lrt",
                "-lpthread",
                "-Wl,--exclude-libs,ALL",
            ]
            return _build_with(compiler, [*objects, *runtime], library, object_dir, log)
        except (BuildError, OSError) as error:
            log(f"{error}. Building without the CUDA kernels.")
    return _build_with(compiler, [], library, object_dir, log)


def _build_with(
    compiler: list[str], cuda: list[str], library: Path, object_dir: Path, log: Log
) -> Path:
    import tensorflow as tf

    # The glue takes longest, so it starts first.
    sources = _files("ops/*.cc") + _files("cpu/*.cc")
    commands = {source: [*compiler, *_compile_flags(source, bool(cuda))] for source in sources}
    objects = _compile(commands, object_dir, log)
    link = [*compiler, "-shared", *_extra_flags(), *objects, *cuda, *tf.sysconfig.get_link_flags()]
    _run(link, library, library.name, log)
    return library


def _compile(commands: dict[Path, list[str]], object_dir: Path, log: Log) -> list[str]:
    import tensorflow as tf

    def compile_one(source: Path) -> str:
        release = subprocess.run([*commands[source], "--version"], capture_output=True, check=False)
        words = [tf.__version__, tf.version.GIT_VERSION, release.stdout.hex(), *commands[source]]
        target = object_dir / f"{source.stem}-{_digest(words, sorted(_with_headers(source)))}.o"
        if not target.exists():
            name = str(source.relative_to(SOURCE_DIR))
            _run([*commands[source], "-c", str(source)], target, name, log)
        return str(target)

    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, MOST_JOBS)) as pool:
        return list(pool.map(compile_one, commands))


def _files(pattern: str) -> list[Path]:
    return sorted(SOURCE_DIR.glob(pattern))


def _extra_flags() -> list[str]:
    return shlex.split(os.environ.get("TFPOINT_CXXFLAGS", ""))


def find_compiler() -> list[str]:
    """Returns the command that compiles C++."""
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]
    for command in map(shlex.split, names):
        if shutil.which(command[0]):
            return command
    raise BuildError(f"no C++ compiler was found (looked for {', '.join(names)})")


def _compile_flags(source: Path, with_cuda: bool) -> list[str]:
    import tensorflow as tf

    include = Path(tf.sysconfig.get_include())
    flags = [flag for flag in tf.sysconfig.get_compile_flags() if not flag.startswith("-I")]
    flags += ["-fPIC", "-fvisibility=hidden", "-Wall", "-DNDEBUG", f"-I{SOURCE_DIR}"]
    if source.parent.name == "ops":
        flags += ["-O2", "-ftree-vectorize", "-isystem", str(include)]
        if with_cuda and SOURCE_DIR / "ops" / "gpu.h" in _with_headers(source):
            flags.append("-DTFPOINT_WITH_CUDA")
    else:
        # The folder of TensorFlow's copy of Highway changes its name between releases.
        for highway in include.glob("external/*highway"):
            flags += ["-isystem", str(highway)]
        flags += ["-O3", "-ffp-contract=off"]
    return flags + _extra_flags()


def _with_headers(source: Path) -> set[Path]:
    names = re.findall(r'^#include "(.+)"', source.read_text(encoding="utf-8"), re.MULTILINE)
    headers = [SOURCE_DIR / name for name in names if (SOURCE_DIR / name).exists()]
    return {source}.union(*map(_with_headers, headers))


def _digest(words: Iterable[str], files: Iterable[Path]) -> str:
    parts = [*(word.encode() for word in words), *(path.read_bytes() for path in files)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def _run(command: list[str], target: Path, what: str, log: Log) -> None:
    """Runs a compiler. The target appears whole or not at all."""
    partial = target.with_name(f"{target.name}.{os.getpid()}.part")
    log(f"Building {what}")
    result = subprocess.run(
        [*command, "-o", str(partial)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    if result.stdout or result.returncode:
        log(f"{shlex.join(command)}\n{result.stdout}")
    if result.returncode or not partial.exists():
        partial.unlink(missing_ok=True)
        raise BuildError(f"{command[0]} failed on {what}")
    partial.replace(target)
