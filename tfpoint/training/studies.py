"""The tables of the two papers, as the settings of each row and its published figures."""

from dataclasses import dataclass, field
from typing import Any

from tfpoint.training.published import BENCHMARKS


@dataclass(frozen=True)
class Variant:
    """A row of a table.

    Attributes:
        published: percentages, in the order of `Task.titles`; none if the paper only plots them.
        arguments: for the model's constructor.
        num_points: to train and test on, if not the recipe's.
        noise: added to the test clouds.
    """

    label: str
    model: str
    published: tuple[float, ...] = ()
    arguments: dict[str, Any] = field(default_factory=dict)
    num_points: int | None = None
    noise: float = 0.0


@dataclass(frozen=True)
class Study:
    title: str
    variants: list[Variant]
    benchmark: str = "modelnet40"

    @property
    def task(self) -> str:
        return "segmentation" if self.benchmark == "shapenetpart" else "classification"


def _oecnn(label: str, *published: float, **arguments: Any) -> Variant:
    return Variant(label, "oecnn", published, arguments)


def _psnet(label: str, *published: float, **arguments: Any) -> Variant:
    """The paper's studies start from a network of one stage."""
    return Variant(label, "psnet", published, {"num_stages": 1, **arguments})


def _sweep(
    name: str, values: list[Any], default: Any, published: dict[Any, float], **base: Any
) -> list[Variant]:
    """OECNN with each value. The default is left unsaid, so that studies share its run."""
    return [
        Variant(
            f"{name} {value}",
            "oecnn",
            (published[value],) if value in published else (),
            base if value == default else {**base, name: value},
        )
        for value in values
    ]


_NEIGHBORS, _RADII, _TOP_K = [8, 16, 24, 32], [0.1, 0.2, 0.3, 0.4], [1, 2, 3, 4]

STUDIES = {
    **{
        benchmark: Study(
            "Each network with a published figure",
            [Variant(model, model, published) for model, published in rows.items()],
            benchmark,
        )
        for benchmark, rows in BENCHMARKS.items()
    },
    "oecnn-operator": Study(
        "OEConv against PointSIFT's operator, and against the centre in every slot",
        [
            _oecnn("OEConv", 92.7),
            _oecnn("PointSIFT", 90.3, operator="pointsift"),
            _oecnn("centre only", 91.5, operator="center"),
        ],
    ),
    "oecnn-pooling": Study(
        "Max against top-k pooling", _sweep("top_k", _TOP_K, 4, {1: 92.2, 2: 92.5, 4: 92.7})
    ),
    "oecnn-scales": Study(
        "One search against a radius and M for each layer (the paper gives no values)",
        [
            _oecnn("one search", 92.7),
            _oecnn("a search a layer", 92.6, radius=_RADII, num_neighbors=_NEIGHBORS),
        ],
    ),
    "oecnn-layers": Study(
        "One layer of 32 channels against four layers",
        [_oecnn("one layer", 88.4, widths=[32]), _oecnn("four layers", 92.7)],
    ),
    "oecnn-points": Study(
        "Trained and tested on fewer points",
        [
            _oecnn("1024 points", 92.7),
            *(
                Variant(f"{count} points", "oecnn", published, num_points=count)
                for count, published in {
                    512: (92.6,),
                    256: (),
                    128: (),
                    64: (),
                    32: (87.9,),
                }.items()
            ),
        ],
    ),
    "oecnn-neighbors": Study(
        "The number of neighbours, M", _sweep("num_neighbors", _NEIGHBORS, 16, {16: 92.7})
    ),
    "oecnn-radius": Study("The search radius", _sweep("radius", _RADII, 0.2, {0.2: 92.7})),
    "oecnn-parts-operator": Study(
        "The operators, on parts",
        [
            _oecnn("OEConv", 85.5),
            _oecnn("PointSIFT", 84.9, operator="pointsift"),
            _oecnn("centre only", 84.5, operator="center"),
        ],
        "shapenetpart",
    ),
    "oecnn-parts-search": Study(
        "M, the radius and k, on parts, with one layer of 64 channels",
        [
            *_sweep("num_neighbors", _NEIGHBORS, 24, {24: 85.01}, widths=[64]),
            *_sweep("radius", _RADII, 0.2, {0.2: 85.01}, widths=[64]),
            *_sweep("top_k", _TOP_K, 2, {2: 85.01}, widths=[64]),
        ],
        "shapenetpart",
    ),
    "psnet-polynomial": Study(
        "PSConv without its linear transform, or without its powers",
        [
            _psnet("both", 92.8),
            _psnet("no linear transform", 92.4, projections=None),
            _psnet("no powers", 92.3, degree=1),
        ],
    ),
    "psnet-activation": Study(
        "The polynomial replaced by another function",
        [
            _psnet("polynomial", 92.79),
            _psnet("linear", 92.32, degree=1, activation="linear"),
            _psnet("ReLU", 92.45, degree=1),
            _psnet("sigmoid", 92.51, degree=1, activation="sigmoid"),
            _psnet("tanh", 92.47, degree=1, activation="tanh"),
            _psnet("leaky ReLU", 92.53, degree=1, activation="leaky_relu"),
            _psnet("exp", 92.34, degree=1, activation="exponential"),
            _psnet("fully connected unit", 92.34, degree=1, activation="unit"),
        ],
    ),
    "psnet-layers": Study(
        "PSConv layers in a stage",
        [
            _psnet("4 layers", 92.8)
            if count == 4
            else _psnet(f"{count} layer{'s' * (count > 1)}", convs_per_stage=count)
            for count in range(1, 6)
        ],
    ),
    "psnet-stages": Study(
        "The number of stages",
        [
            _psnet("1 stage", 92.8),
            Variant("2 stages", "psnet", BENCHMARKS["modelnet40"]["psnet"]),
            _psnet("3 stages", num_stages=3),
        ],
    ),
    "psnet-noise": Study(
        "Gaussian noise on the test clouds",
        [
            _psnet("no noise", 92.8),
            *(
                Variant(f"noise {noise}", "psnet", (), {"num_stages": 1}, noise=noise)
                for noise in (0.01, 0.05, 0.1, 0.2, 0.3)
            ),
        ],
    ),
}
