"""All that a training needs to go on, as the bytes of one NumPy archive."""

import io
import json
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

History = list[dict[str, float]]


class Checkpoint(NamedTuple):
    """A row for each finished epoch, and the `Learner`'s state after the last."""

    history: History
    state: list[np.ndarray]

    def to_bytes(self) -> bytes:
        archive = io.BytesIO()
        np.savez(archive, np.frombuffer(json.dumps(self.history).encode(), np.uint8), *self.state)
        return archive.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Checkpoint:
        """Raises ValueError if `content` is damaged."""
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
                history, *state = (archive[f"arr_{number}"] for number in range(len(archive)))
        except (BadZipFile, EOFError, KeyError) as error:
            raise ValueError(error) from None
        return cls(json.loads(history.tobytes()), state)
