"""Point clouds and meshes, from files to arrays and back. `docs/files.md` gives the rules."""

from tfpoint.io.cloud import Cloud
from tfpoint.io.folders import find_files
from tfpoint.io.reading import SUFFIXES, read
from tfpoint.io.side_labels import side_files
from tfpoint.io.writing import OUTPUT_SUFFIXES, write_labels

__all__ = [
    "OUTPUT_SUFFIXES",
    "SUFFIXES",
    "Cloud",
    "find_files",
    "read",
    "side_files",
    "write_labels",
]
