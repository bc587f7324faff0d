"""The size limits, and how a failure becomes one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfpoint.errors import InputError

MOST_POINTS = 200_000_000
MOST_BYTES = 16 * 2**30
# Large files pass through memory in pieces of this many points.
CHUNK = 250_000


class Unusable(Exception):
    """What is wrong with a file, worded to follow its name: "is empty"."""


@contextmanager
def naming(path: Path, action: str = "read") -> Iterator[None]:
    """Turns whatever goes wrong with `path` into an InputError."""
    try:
        yield
    except InputError:
        raise
    except Unusable as problem:
        raise InputError(f"{path} {problem}.") from None
    except MemoryError:
        raise InputError(f"{path} cannot be {action}: there is not enough memory.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be {action}: {error.strerror or error}.") from None
    except Exception as error:  # The formats' libraries raise every kind on a damaged file.
        cause = repr(" ".join(str(error).split())[:160] or type(error).__name__)
        kind = path.suffix[1:].upper()
        raise InputError(f"{path} cannot be {action} as {kind}: {cause}.") from error


def require_within_limits(count: int = 0, what: str = "points", *, size: int = 0) -> None:
    if not 0 <= count <= MOST_POINTS:
        raise Unusable(f"declares {f'{count:,}':.40} {what}; the limit is {MOST_POINTS:,}")
    if size > MOST_BYTES:
        raise Unusable(f"comes to {size / 2**30:,.1f} GiB; the limit is {MOST_BYTES >> 30} GiB")


def require_all(declared: int, held: int, what: str = "points") -> None:
    require_within_limits(declared, what)
    if held < declared:
        raise Unusable(f"is cut off: it declares {declared:,} {what} and holds {max(held, 0):,}")
