"""A user's own clouds as a data set: their labels, their split and their channels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfpoint.data import items
from tfpoint.data.items import Item
from tfpoint.data.layouts import Request
from tfpoint.data.samples import MOST_LABELS, Facts, Samples, Sampling, read_samples
from tfpoint.data.splits import NO_PART, Collection, Selection, Split, held_out_count
from tfpoint.description import Channels, Task, are_numbers
from tfpoint.errors import InputError
from tfpoint.preprocessing import MOST_SAMPLES

DEFAULT_POINTS = {"classification": 512, "segmentation": 1024}
FEWEST_STORED = {"classification": 2048, "segmentation": 8192}
TEST_SHARE = 0.2


def read(request: Request, task: Task) -> Collection:
    run, labelled = request.run, task == "segmentation"
    wanted = request.num_points or DEFAULT_POINTS[task]
    capacity = max(MOST_SAMPLES * wanted, FEWEST_STORED[task])
    with items.listed(request.path, task) as listing:
        sampling = Sampling(capacity, Channels(request.features), labelled)
        samples = read_samples(request.path, listing, sampling)
    clouds, facts = listing.items, _with_twins_alike(listing.items, samples.facts)
    train, test, how = _split(request, clouds, facts)

    ignored = {str(NO_PART), *request.ignore_labels}
    found = [
        fact.labels if labelled else [item.class_name or ""]
        for item, fact in zip(clouds, facts, strict=True)
    ]
    if not labelled:
        train, test = (
            [row for row in rows if found[row][0] not in ignored] for rows in (train, test)
        )
    known = train + test if how == "drawn" else train
    names = run.class_names if run else _names(request, found, known, ignored)
    numbers = {name: number for number, name in enumerate(names)} | dict.fromkeys(ignored, NO_PART)
    _check_test_labels(request, [(clouds[row], found[row]) for row in test], numbers)

    channels = run.channels if run else _channels(request, [facts[row] for row in train])
    if channels.radii:
        _check_sizes(channels, [(clouds[row], facts[row]) for row in train + test])
    up_axis = request.up_axis or ((run.up_axis or "y") if run else "z")
    codes = [[numbers.get(name, NO_PART) for name in labels] for labels in found]
    whole = _whole(samples, codes, channels, up_axis)
    return Collection(
        request.path.name,
        names,
        whole.subset(np.array(train, int)),
        whole.subset(np.array(test, int)),
        request.num_points or min(wanted, whole.points.shape[1]),
        channels=channels,
        up_axis=up_axis,
        test_names=tuple(clouds[row].name for row in test),
        fingerprints=frozenset(facts[row].fingerprint for row in train),
        notes=(*listing.notes, *_notes(facts, train, test, how)),
    )


def _with_twins_alike(clouds: list[Item], facts: list[Facts]) -> list[Facts]:
    """Gives `part.stl` the fingerprint of `part.obj`, though their triangles may differ."""
    first: dict[str, str] = {}
    return [
        fact._replace(fingerprint=first.setdefault(item.stem, fact.fingerprint))
        for item, fact in zip(clouds, facts, strict=True)
    ]


def _split(
    request: Request, clouds: list[Item], facts: list[Facts]
) -> tuple[list[int], list[int], str]:
    """The rows for training and for the test, and how those were chosen."""
    rows, present = range(len(clouds)), {item.split for item in clouds}
    for held in ("test", "validation"):
        if held in present and present - {held}:
            test = [row for row in rows if clouds[row].split == held]
            return [] if request.run else sorted(set(rows).difference(test)), test, "given"
    if request.run:
        return [], [row for row in rows if facts[row].fingerprint not in request.trained_on], "new"
    # By fingerprint, the split is random but repeatable, and copies of a cloud stay together.
    members: dict[str | None, set[str]] = defaultdict(set)
    for item, fact in zip(clouds, facts, strict=True):
        members[item.class_name].add(fact.fingerprint)
    chosen: set[str] = set()
    for distinct in members.values():
        count = held_out_count(len(distinct), TEST_SHARE)
        chosen.update(sorted(distinct)[:count])
    test = [row for row in rows if facts[row].fingerprint in chosen]
    return sorted(set(rows).difference(test)), test, "drawn"


def _names(
    request: Request, labels: list[list[str]], rows: list[int], ignored: set[str]
) -> tuple[str, ...]:
    """The classes: those of each cloud's `labels` that occur in `rows`."""
    if unused := set(request.ignore_labels).difference(*labels):
        raise InputError(
            f"--ignore-label {min(unused)}: no cloud in {request.path} has that label."
        )
    found = {name for row in rows for name in labels[row]} - ignored
    if not 2 <= len(found) <= MOST_LABELS * 10:
        raise InputError(
            f"Training needs from 2 to {MOST_LABELS * 10:,} classes; {request.path} has "
            f"{len(found):,}: {', '.join(sorted(found)[:5]) or 'none'}."
        )
    return tuple(sorted(found, key=int) if are_numbers(found) else sorted(found))


def _check_test_labels(
    request: Request, test: list[tuple[Item, list[str]]], numbers: dict[str, int]
) -> None:
    for item, labels in test:
        for name in set(labels).difference(numbers):
            raise InputError(f"{item.name} has the label {name}, which the training data lacks.")
    if all(numbers[name] == NO_PART for _, labels in test for name in labels):
        raise InputError(
            f"{request.path} leaves nothing to test on: it has too few different clouds, or none "
            "that is new and has a label."
        )


def _channels(request: Request, trained: list[Facts]) -> Channels:
    channels = Channels(request.features)
    if "intensity" in request.features:
        channels = replace(channels, intensity_scale=max(fact.brightest for fact in trained) or 1.0)
    if request.keep_scale:
        radii = [fact.radius for fact in trained if fact.radius > 0] or [1.0]
        channels = replace(channels, radii=(min(radii), max(radii)))
    return channels


def _check_sizes(channels: Channels, clouds: Sequence[tuple[Item, Facts]]) -> None:
    smallest, largest = channels.accepted_radii
    for item, fact in clouds:
        if not smallest <= fact.radius <= largest:
            raise InputError(
                f"{item.name} has a radius of {fact.radius:.3g}, but with --keep-scale it must be "
                f"from {smallest:.3g} to {largest:.3g}, near the training's. Is it in other units?"
            )


def _whole(samples: Samples, codes: list[list[int]], channels: Channels, up_axis: str) -> Split:
    """Every cloud as a model takes it, Y up. They stay in the cache until they are indexed."""
    count, stored = len(codes), max(fact.kept for fact in samples.facts)
    sizes = np.log([fact.radius or 1.0 for fact in samples.facts], dtype=np.float32)
    columns, signs = channels.turning(up_axis, "y")

    def points(rows: np.ndarray) -> np.ndarray:
        values = samples.points[rows, :stored]
        if channels.radii:
            values = np.concatenate(
                [values, 0 * values[..., :1] + sizes[rows, None, None]], axis=-1
            )
        return (values * channels.scales())[..., columns] * signs

    def parts(rows: np.ndarray) -> np.ndarray:
        assert samples.codes is not None
        # The last entry serves the padding, whose code is -1.
        return np.array(
            [np.take([*codes[row], NO_PART], samples.codes[row, :stored]) for row in rows], np.int32
        )

    clouds = Selection(points, (count, stored, channels.count))
    if samples.codes is None:
        return Split(clouds, np.array(codes, np.int32)[:, 0])
    return Split(
        clouds, np.zeros(count, np.int32), Selection(parts, (count, stored)), has_categories=False
    )


def _notes(facts: list[Facts], train: list[int], test: list[int], how: str) -> list[str]:
    sizes = sorted(fact.size for fact in facts if fact.size)
    radii = sorted(fact.radius for fact in facts)
    kinds = [f"{len(facts) - len(sizes):,} meshes"] * (len(sizes) < len(facts))
    if sizes:
        middle = sizes[len(sizes) // 2]
        kinds.append(
            f"{len(sizes):,} clouds of {sizes[0]:,} to {sizes[-1]:,} points (median {middle:,})"
        )
    notes = [f"Found {' and '.join(kinds)}, with radii from {radii[0]:.3g} to {radii[-1]:.3g}."]
    if how == "drawn":
        notes.append(f"There is no test split, so {TEST_SHARE:.0%} of the clouds are set aside.")
    trained = {facts[row].fingerprint for row in train}
    if copies := sum(facts[row].fingerprint in trained for row in test):
        notes.append(
            f"{copies} test cloud(s) are also in the training split, and flatter the score."
        )
    return notes
