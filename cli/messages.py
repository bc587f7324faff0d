"""Errors, as the user sees them."""

import sys


def print_error(message: str) -> None:
    """One line. A file's name may hold control characters, which a terminal would obey."""
    line = " ".join(message.split())
    print("error:", "".join(c if c.isprintable() else "?" for c in line), file=sys.stderr)
