"""From files, folders and arrays to results, wherever the model runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tfpoint import ops
from tfpoint.description import Description, checked_up_axis
from tfpoint.errors import InputError
from tfpoint.inference.results import Classification, Segmentation
from tfpoint.inference.sources import Source, is_path, read_all
from tfpoint.paths import as_path

Result = Classification | Segmentation
# A batch ends at this many clouds, or at this many points with its padding.
MOST_CLOUDS = {"classification": 16, "segmentation": 4}
MOST_PADDED_POINTS = 2**17


class Labeler(ABC):
    """Reads clouds, batches them and makes their results. A subclass runs the model."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.class_names = description.output_names
        self._names = dict(zip(description.output_labels.tolist(), self.class_names, strict=True))

    def predict(
        self, source: Any, *, up_axis: str | None = None, category: str | int | None = None
    ) -> Any:
        """Gives a result for a file or an array `[N, 3+]`, and a list for a folder or a list.

        Args:
            up_axis: `"x"`, `"y"` or `"z"`. By default that of the training's files; after a
                benchmark, whichever of Y and Z gives the surer answer.
            category: its name or number, for a segmenter that takes one.

        Raises:
            InputError: for the first cloud that cannot be used.
        """
        is_list = _is_list(source)
        results = []
        for _, result in self.each(source if is_list else [source], up_axis, category):
            if isinstance(result, InputError):
                raise result
            results.append(result)
        return results if is_list or (is_path(source) and as_path(source).is_dir()) else results[0]

    def each(
        self, sources: Iterable[Any], up_axis: str | None = None, category: str | int | None = None
    ) -> Iterator[tuple[Source | None, Result | InputError]]:
        """Yields each cloud with its result, or with its error. A file's error may come early."""
        up_axis = checked_up_axis(up_axis) if up_axis else self.description.up_axis
        answer = partial(self._answer, up_axis, self._category(category))
        batch: list[Source] = []
        for source in read_all(sources, self.description):
            if isinstance(source, InputError):
                yield None, source
                continue
            if batch and not self._fits([*batch, source]):
                yield from answer(batch)
                batch = []
            batch.append(source)
        if batch:
            yield from answer(batch)

    def _fits(self, batch: list[Source]) -> bool:
        padded = len(batch) * max(len(source.points) for source in batch)
        return len(batch) <= MOST_CLOUDS[self.description.task] and padded <= MOST_PADDED_POINTS

    def _category(self, category: str | int | None) -> int:
        if self.description.part_counts is None:
            if category is not None:
                raise InputError("This model takes no category.")
            return 0
        names = self.description.class_names
        for spellings in (names, [name.casefold() for name in names], map(str, range(len(names)))):
            for number, spelling in enumerate(spellings):
                if category is not None and spelling in (str(category), str(category).casefold()):
                    return number
        raise InputError(
            f"This segmenter needs the object's category (--category), one of {', '.join(names)}; "
            f"received {category}."
        )

    @abstractmethod
    def _run(
        self, up_axis: str | None, points: np.ndarray, lengths: np.ndarray, category: np.ndarray
    ) -> dict[str, np.ndarray]:
        """An export's outputs for a padded batch. Those for each point may be padded further."""

    def _answer(
        self, up_axis: str | None, category: int, batch: list[Source]
    ) -> Iterator[tuple[Source, Result | InputError]]:
        lengths = np.array([len(source.points) for source in batch], np.int32)
        points = np.zeros((len(batch), max(*lengths, 1), self.description.channels.raw_count))
        for row, source in zip(points, batch, strict=True):
            row[: len(source.points)] = source.points
        arrays = self._run(up_axis, points, lengths, np.full_like(lengths, category))
        for number, source in enumerate(batch):
            found = {name: array[number] for name, array in arrays.items()}
            if np.any(found["label" if "label" in found else "labels"] != -1):
                yield source, self._result(source, found)
            else:
                yield source, self._refusal(source, found["radius"])

    def _result(self, source: Source, found: dict[str, Any]) -> Result:
        up_axis = str(found["up_axis"])
        if self.description.task == "classification":
            label, scores = int(found["label"]), found["probabilities"]
            name, best = self._names[label], float(scores.max())
            return Classification(source.file, label, name, best, scores, up_axis)
        labels, confidence = (found[key][: len(source.points)] for key in ("labels", "confidence"))
        if source.is_surface and source.cloud:
            near = ops.knn(source.points[None, :, :3], source.cloud.xyz[None], k=1)
            rows, real = near.indices.numpy().ravel(), near.counts.numpy().ravel() > 0
            labels, confidence = np.where(real, labels[rows], -1), confidence[rows] * real
        return Segmentation(source.file, labels, confidence, self._names, up_axis)

    def _refusal(self, source: Source, radius: float) -> InputError:
        radii = self.description.channels.radii
        smallest, largest = self.description.channels.accepted_radii
        if not np.isfinite(source.points).all(axis=1).any():
            return InputError(f"{source.name} has no finite point.")
        if radii is None or not np.isfinite(radius) or smallest <= radius < largest:
            return InputError(
                f"The model gives no finite scores for {source.name}. Does it hold huge values?"
            )
        return InputError(
            f"{source.name} has a radius of {radius:.3g}, but the model takes size as an input and "
            f"was trained on radii from {radii[0]:.3g} to {radii[1]:.3g}. Is it in other units?"
        )


def _is_list(source: Any) -> bool:
    """Whether it holds clouds, as opposed to being one, perhaps as a list of points."""
    if hasattr(source, "shape"):
        return len(source.shape) == 3
    if not isinstance(source, list | tuple):
        return isinstance(source, Iterator)
    first: Any = source[0] if source else []
    is_row = isinstance(first, list | tuple | np.ndarray) and len(first) and np.ndim(first[0]) == 0
    return not is_row
