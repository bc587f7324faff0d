"""What is stored with a model so that a raw cloud can be prepared for it, and its answer read."""

import re
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from tfpoint.errors import InputError

Task = Literal["classification", "segmentation"]

# The columns of each feature, in the order in which they follow xyz.
FEATURES = {"normals": 3, "colors": 3, "intensity": 1}
# The rotation that makes each axis Y.
_TO_Y_UP = {
    "x": np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "y": np.eye(3, dtype=int),
    "z": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
}
UP_AXES = tuple(_TO_Y_UP)
LIKELY_UP_AXES = ("y", "z")
# A cloud this many times smaller or larger than any in training is probably in other units.
SIZE_MARGIN = 4


@dataclass(frozen=True)
class Channels:
    """A model's inputs after xyz.

    Attributes:
        features: keys of `FEATURES`, in its order.
        others: the columns after those, which only an array can supply.
        intensity_scale: intensity is divided by this, the largest in training.
        radii: the smallest and largest cloud in training, if the logarithm of a cloud's radius is
            the last channel.
    """

    features: tuple[str, ...] = ()
    others: int = 0
    intensity_scale: float = 1.0
    radii: tuple[float, float] | None = None

    @property
    def raw_count(self) -> int:
        """The columns of a raw cloud, xyz included."""
        return 3 + sum(FEATURES[name] for name in self.features) + self.others

    @property
    def count(self) -> int:
        """The columns of the model's input."""
        return self.raw_count + (self.radii is not None)

    @property
    def accepted_radii(self) -> tuple[float, float]:
        low, high = self.radii or (0, np.inf)
        return low / SIZE_MARGIN, high * SIZE_MARGIN

    def raw_columns(self, cloud: Any, name: str) -> np.ndarray:
        """float64 `[N, raw_count]` of an `io.Cloud`."""
        missing = [feature for feature in self.features if getattr(cloud, feature) is None]
        if missing or self.others:
            needed = " and ".join(missing) or f"{self.others} channels that only an array can give"
            raise InputError(f"{name} is missing {needed}, which the model takes as input.")
        if not self.features:
            return cloud.xyz
        return np.column_stack([cloud.xyz, *(getattr(cloud, name) for name in self.features)])

    def scales(self) -> np.ndarray:
        """float32 `[count]`: what each column is multiplied by, once."""
        scales = np.ones(self.count, np.float32)
        if "intensity" in self.features:
            scales[self.raw_count - self.others - 1] = 1 / self.intensity_scale
        return scales

    def turning(self, source: str, target: str) -> tuple[np.ndarray, np.ndarray]:
        """`points[..., columns] * signs` has `target` up, if `points` has `source` up."""
        rotation, matrix = (
            _TO_Y_UP[target].T @ _TO_Y_UP[source],
            np.eye(self.count, dtype=np.float32),
        )
        matrix[:3, :3] = rotation
        if "normals" in self.features:
            matrix[3:6, 3:6] = rotation
        return np.abs(matrix).argmax(axis=1), matrix.sum(axis=1)


@dataclass(frozen=True)
class Description:
    """The part of a run's `config.json` that prediction needs.

    Attributes:
        class_names: of the classes; of a segmenter's categories; or, without `part_counts`, of a
            segmenter's labels.
        part_counts: the parts of each category, if a segmenter takes the category.
        up_axis: that of the clouds to expect. With `None`, Y and Z are both tried.
        model_up_axis: that of the model's input.
        logits: the model does not end in a softmax.
    """

    task: Task
    class_names: tuple[str, ...]
    part_counts: tuple[int, ...] | None
    num_points: int
    channels: Channels
    up_axis: str | None
    model_up_axis: str = "y"
    logits: bool = False

    def to_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Description:
        """Raises KeyError or TypeError if it is damaged."""

        def frozen(values: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

        values = frozen({name: config[name] for name in cls.__dataclass_fields__})
        values["channels"] = Channels(**frozen(config["channels"]))
        return cls(**values)

    @property
    def output_names(self) -> tuple[str, ...]:
        """A name for each of the model's outputs."""
        if self.part_counts is None:
            return self.class_names
        categories = zip(self.class_names, self.part_counts, strict=True)
        return tuple(f"{name} {part}" for name, count in categories for part in range(1, count + 1))

    @property
    def output_labels(self) -> np.ndarray:
        """The label for each output: its name if all are whole numbers, and otherwise its place."""
        names = self.output_names
        return np.array(
            list(map(int, names)) if are_numbers(names) else range(len(names)), np.int64
        )


def checked_up_axis(name: str) -> str:
    """One of `UP_AXES`, given in either case."""
    if not (isinstance(name, str) and name.lower() in UP_AXES):
        raise InputError(f"The up axis must be x, y or z; received {name!r}.")
    return name.lower()


def are_numbers(names: Any) -> bool:
    return all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) and name != "-1" for name in names)
