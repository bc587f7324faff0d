"""Imports run one way, as docs/architecture.md lists them."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "tfpoint"
ORDER = [
    "errors",
    "paths",
    "ops",
    "layers",
    "models",
    "description",
    "preprocessing",
    "answers",
    "io",
    "metrics",
    "pictures",
    "data",
    "training",
    "inference",
    "__init__",
]


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = f"{prefix}{alias.name}.__init__".split(".")
                assert package != "tfpoint_cli"
                if package == "tfpoint":
                    yield part


def test_each_part_imports_only_from_those_before_it():
    pairs = {
        (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), part)
        for file in PACKAGE.rglob("*.py")
        for part in imported_parts(file)
    }
    assert ("layers", "ops") in pairs
    assert {(user, used) for user, used in pairs if ORDER.index(user) < ORDER.index(used)} == set()
