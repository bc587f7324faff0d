"""Prints the tables of docs/speed.md: `python -m benchmarks [PART ...]`."""

import importlib
import os
import sys

PARTS = ["geometry", "networks", "serving", "interfaces"]

if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"The parts are {PARTS}.")
    for part in sys.argv[1:] or PARTS:
        importlib.import_module(f"benchmarks.{part}").main()
