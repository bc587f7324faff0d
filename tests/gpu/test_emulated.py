"""Runs the .cu files on the CPU, under AddressSanitizer, and shows that this can find faults."""

import os
import subprocess
from pathlib import Path

import pytest
from support import run_python
from tfpoint_custom_ops.builder import SOURCE_DIR

from gpu.cases import CASES

pytestmark = pytest.mark.xdist_group("emulator")

TESTS = Path(__file__).parents[1]
TESTING = TESTS.parent / "custom_ops" / "testing"
KERNELS = sorted(SOURCE_DIR.glob("cuda/*.cu"))
COMPILER = ["g++", "-std=c++17", "-O1", "-g1", "-fPIC", "-ffp-contract=off", "-fsanitize=address"]


def compile_to(folder, source, *flags):
    target = folder / f"{source.stem}.o"
    includes = [f"-I{SOURCE_DIR}", f"-I{TESTING / 'emulator'}"]
    subprocess.run([*COMPILER, *includes, *flags, "-xc++", "-c", source, "-o", target], check=True)
    return target


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulated")
    sources = [*KERNELS, TESTING / "standalone.cc", TESTING / "emulator" / "emulator.cc"]
    return {source.name: compile_to(folder, source) for source in sources}


def run_case(case, objects, folder):
    library = folder / "emulated.so"
    subprocess.run([*COMPILER, "-shared", *objects.values(), "-o", library], check=True)
    preloaded = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    changes = {
        "LD_PRELOAD": " ".join(preloaded),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    }
    return run_python("-m", "gpu.cases", library, case, cwd=TESTS, env=os.environ | changes)


@pytest.mark.parametrize("case", CASES)
def test_kernels_match_reference(objects, tmp_path, case):
    result = run_case(case, objects, tmp_path)
    assert result.returncode == 0, result.stderr


def test_turings_own_reduction(objects, tmp_path):
    turing = compile_to(tmp_path, SOURCE_DIR / "cuda" / "sampling.cu", "-D__CUDA_ARCH__=750")
    result = run_case("sampling", objects | {"sampling.cu": turing}, tmp_path)
    assert result.returncode == 0, result.stderr


FAULTS = {
    "shared index": ("searches.cu", "i < kTileSize;", "i <= kTileSize;", "ball", "global-buffer"),
    "global index": (
        "gather.cu",
        "row() >= plan.rows",
        "row() > plan.rows",
        "gather",
        "heap-buffer",
    ),
    "no barrier after a write": ("searches.cu", "__syncthreads();", "", "knn", "not equal"),
    "no barrier after a read": (
        "searches.cu",
        "__syncthreads_and(done)",
        "false",
        "knn",
        "not equal",
    ),
    "divergent barrier": (
        "searches.cu",
        "__syncthreads_and(done)",
        "done",
        "ball",
        "different places",
    ),
    "no warp barrier": ("searches.cu", "__syncwarp();", "", "ball", "not equal"),
    "one buffer": ("sampling.cu", "teams, step % 2", "teams, 0", "sampling", "not equal"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(objects, tmp_path, fault):
    file, right, wrong, case, symptom = FAULTS[fault]
    source = (SOURCE_DIR / "cuda" / file).read_text("utf-8")
    assert right in source
    (tmp_path / file).write_text(source.replace(right, wrong), "utf-8")
    result = run_case(case, objects | {file: compile_to(tmp_path, tmp_path / file)}, tmp_path)
    assert result.returncode != 0
    assert symptom in result.stderr
