"""The builder and the cache, on a tiny source tree, and the fallback when there is no compiler."""

import ctypes
import os
import runpy
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from support import run_python
from tfpoint_custom_ops import builder, cache

from tfpoint.ops.native import library


@pytest.fixture
def sources(tmp_path, monkeypatch):
    folder = tmp_path / "with space" / "cpu"
    folder.mkdir(parents=True)
    (folder / "value.h").write_text("constexpr int kValue = 1;")
    (folder / "other.cc").write_text("int other;")
    (folder / "answer.cc").write_text(
        '#include "cpu/value.h"\n'
        'extern "C" __attribute__((visibility("default"))) int answer() { return kValue; }'
    )
    monkeypatch.setattr(tf.sysconfig, "get_link_flags", list)  # They take seconds to link.
    monkeypatch.setattr(builder, "SOURCE_DIR", folder.parent)
    monkeypatch.setenv("TFPOINT_CACHE_DIR", str(tmp_path / "cache"))
    return folder


def test_another_tensorflow_gets_another_library_once(sources, monkeypatch, caplog):
    installed = builder.build(sources.parent, sources.parent / "objects", print)
    assert cache.find_or_build() == installed
    monkeypatch.setattr(tf, "__version__", "2.99.0")
    with ThreadPoolExecutor(2) as pool:
        [rebuilt] = {*pool.map(lambda _: cache.find_or_build(), range(2))}
    assert "tf2.99.0" in rebuilt.name
    assert rebuilt.is_relative_to(cache.cache_dir())
    assert caplog.text.count("is compiling") == 1


def test_the_later_of_an_install_and_a_rebuild_is_loaded(sources):
    cache.rebuild(print)
    installed = builder.build(sources.parent, sources.parent / "objects", print)
    assert cache.find_or_build() == installed
    assert cache.rebuild(print) == cache.find_or_build() != installed


def test_an_nvcc_that_cannot_start_leaves_the_cpu_kernels(sources, monkeypatch):
    (sources.parent / "cuda").mkdir()
    (sources.parent / "cuda" / "kernel.cu").touch()
    (wrapper := sources.parent / "nvcc").write_text("#!/absent/shell\n")
    wrapper.chmod(0o755)
    monkeypatch.setenv("NVCC", str(wrapper))
    assert ctypes.CDLL(str(cache.rebuild(print))).answer() == 1


def test_only_what_changed_is_compiled_again(sources):
    cache.find_or_build()
    (sources / "value.h").write_text("constexpr int kValue = 42;")
    log = []
    rebuilt = cache.rebuild(log.append)
    assert log == ["Building cpu/answer.cc", f"Building {rebuilt.name}"]
    assert ctypes.CDLL(str(rebuilt)).answer() == 42


def test_an_upgraded_compiler_compiles_everything_again(sources, monkeypatch):
    wrapper, log = sources.parent / "compiler", []
    monkeypatch.setenv("CXX", shlex.quote(str(wrapper)))
    for release in (12, 13):
        wrapper.write_text(f'#!/bin/sh\necho {release}\nexec c++ "$@"\n')
        wrapper.chmod(0o755)
        cache.rebuild(log.append)
    assert log.count("Building cpu/other.cc") == 2


def test_the_cache_may_be_named_from_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TFPOINT_CACHE_DIR", "~/kept")
    assert cache.cache_dir() == tmp_path / "kept"


def test_a_failure_is_logged_and_not_repeated_until_asked(sources, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "false")
        with pytest.raises(builder.BuildError, match=r"false failed on .*failed\.log"):
            cache.find_or_build()
    with pytest.raises(builder.BuildError, match="its output is in"):
        cache.find_or_build()
    assert cache.rebuild(print) == cache.find_or_build()


def test_without_a_compiler_the_portable_backend_runs_with_one_warning(tmp_path):
    script = (
        "import tfpoint\n"
        "print(tfpoint.ops.current_backend())\n"
        "print(tfpoint.ops.farthest_point_sample([[[0, 0, 0], [1, 0, 0], [9, 0, 0]]], 2).numpy())"
    )
    # The flag changes the stamp, so the installed library does not fit.
    changes = {"CXX": "absent++", "TFPOINT_CXXFLAGS": "-DOTHER", "TFPOINT_CACHE_DIR": str(tmp_path)}
    result = run_python("-c", script, env=os.environ | changes, cwd=tmp_path)
    assert result.stdout.split("\n")[:2] == ["portable", "[[0 2]]"]
    [warning] = [line for line in result.stderr.splitlines() if "RuntimeWarning:" in line]
    assert "no C++ compiler" in warning
    assert "tfpoint build" in warning


def test_the_environment_limits_the_vector_width(monkeypatch):
    monkeypatch.setenv("TFPOINT_MAX_VECTOR_BITS", "255")
    with pytest.raises(ValueError, match="must be 128, 256 or 512; received '255'"):
        runpy.run_path(library.__file__)
    monkeypatch.setenv("TFPOINT_MAX_VECTOR_BITS", "128")
    with library.vector_bits_at_most(library.vector_bits()):
        runpy.run_path(library.__file__)
        assert library.vector_bits() == 128
