"""Compiles custom_ops/ into the package. pyproject.toml says everything else."""

import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext


class BuildOps(build_ext):
    """A failure leaves the install whole: tfpoint then runs on its portable backend."""

    def run(self) -> None:
        sys.path.insert(0, str(Path(__file__).resolve().parent))
        from custom_ops import builder

        in_place = self.editable_mode or self.inplace
        package = Path("custom_ops") if in_place else Path(self.build_lib, "tfpoint_custom_ops")
        for stale in package.glob("*.so"):
            stale.unlink()
        try:
            builder.build(package, Path(self.build_temp), print)
        except (builder.BuildError, ImportError, OSError) as error:
            print(f"warning: tfpoint's ops were not compiled: {error}", file=sys.stderr)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"build_ext": BuildOps}, distclass=BinaryDistribution)
