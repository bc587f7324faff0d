"""How the .cu files are compiled, for the builder, for Bazel and for the standalone benchmark.

As a script, it runs nvcc with these flags and with its own arguments, or takes --print-runtime.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TURING = 75
# Without contraction, and with subnormals flushed as TensorFlow's CPU threads flush them, distances
# are the CPU's to the last bit.
FLAGS = [
    "-std=c++17",
    "-O3",
    "-fmad=false",
    "-ftz=true",
    "-Xcompiler=-fPIC",
    f"-I{Path(__file__).parent}",
]


def find() -> str | None:
    """nvcc's path. `NVCC` names another, or none if it is empty."""
    if "NVCC" in os.environ:
        return shutil.which(os.environ["NVCC"])
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc")


def command(nvcc: str) -> list[str]:
    """Builds for Turing and every later generation that nvcc knows, and PTX for those to come."""
    listing = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True, check=False)
    known = {int(number) for number in re.findall(r"sm_(\d+)\b", listing.stdout)}
    # Code for x.0 runs on every x.y.
    targets = [TURING, *sorted(number for number in known if number > TURING and number % 10 == 0)]
    codes = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in targets]
    ptx = f"-gencode=arch=compute_{targets[-1]},code=compute_{targets[-1]}"
    return [nvcc, *FLAGS, "-Xcompiler=-fvisibility=hidden", *codes, ptx]


def static_runtime(nvcc: str) -> str:
    """The CUDA runtime that goes with this nvcc. It may be a wrapper, so it is asked."""
    plan = subprocess.run([nvcc, "--dryrun", "none.o"], capture_output=True, text=True, check=False)
    paths = [
        Path(folder, "libcudart_static.a") for folder in re.findall(r'"-L([^"]+)"', plan.stderr)
    ]
    return next((str(path) for path in paths if path.exists()), "-lcudart_static")


if __name__ == "__main__":
    found = find() or sys.exit("nvcc was not found.")
    if sys.argv[1:] == ["--print-runtime"]:
        print(static_runtime(found))
    else:
        sys.exit(subprocess.call([*command(found), *sys.argv[1:]]))
