"""Reads a user's clouds once, in parallel, and keeps a sample of each in the cache."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfpoint import io, preprocessing
from tfpoint.data import storage
from tfpoint.data.cache import require_space
from tfpoint.data.items import Item, Listing
from tfpoint.data.progress import progress_bar
from tfpoint.data.splits import NO_PART
from tfpoint.description import Channels
from tfpoint.errors import InputError, InputErrors

# Each may hold a scan of millions of points.
MOST_THREADS = 4
MOST_LABELS = 1000
FINGERPRINT_POINTS = 2048


class Facts(NamedTuple):
    """About a whole cloud.

    Attributes:
        size: its points, or 0 for a mesh. `kept` of them are in the sample.
        labels: the names of its points' labels.
        fingerprint: the same for the same cloud, whatever its file's name and format.
    """

    size: int
    kept: int
    radius: float
    brightest: float
    labels: list[str]
    fingerprint: str


@dataclass(frozen=True)
class Samples:
    """`points [n, capacity, C]` as `preprocessing.normalize` orders them, and then NaN.

    `codes [n, capacity]` are places in each cloud's `Facts.labels`.
    """

    points: np.ndarray
    codes: np.ndarray | None
    facts: list[Facts]


@dataclass(frozen=True)
class Sampling:
    """All that decides the samples, beside the files."""

    capacity: int
    channels: Channels
    labelled: bool


def read_samples(origin: Path, listing: Listing, sampling: Sampling) -> Samples:
    """Raises `InputErrors`, with every cloud that cannot be used."""
    variant = "-".join(
        [str(sampling.capacity), *sampling.channels.features, *["parts"] * sampling.labelled]
    )
    with storage.cached(
        origin,
        variant,
        listing.files,
        listing.files,
        lambda folder: _write(folder, listing.items, sampling),
    ) as folder:
        return Samples(
            np.load(folder / "points.npy", mmap_mode="r"),
            np.load(folder / "codes.npy", mmap_mode="r") if sampling.labelled else None,
            [Facts(*row) for row in json.loads((folder / "facts.json").read_bytes())],
        )


def _write(folder: Path, items: list[Item], sampling: Sampling) -> None:
    shape, columns = (len(items), sampling.capacity), sampling.channels.raw_count
    require_space(folder, math.prod(shape) * (4 * columns + 2), "A sample of each cloud")
    points = np.lib.format.open_memmap(folder / "points.npy", "w+", np.float32, (*shape, columns))
    codes_shape = shape if sampling.labelled else (len(items), 1)
    codes = np.lib.format.open_memmap(folder / "codes.npy", "w+", np.int16, codes_shape)
    take = _sampler(sampling)

    def store(row: int) -> Facts | InputError:
        try:
            facts, sample, sample_codes = _read(items[row], sampling, take)
        except InputError as error:
            return error
        points[row], codes[row] = np.nan, NO_PART
        points[row, : len(sample)], codes[row, : len(sample_codes)] = sample, sample_codes
        return facts

    results = []
    pool = ThreadPoolExecutor(min(os.process_cpu_count() or 1, MOST_THREADS))
    try:
        with progress_bar(f"Reading {len(items):,} clouds") as advance:
            for result in pool.map(store, range(len(items))):
                results.append(result)
                advance(1, len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    if errors := [result for result in results if isinstance(result, InputError)]:
        raise InputErrors(errors, f"{len(errors)} of {len(items)} clouds cannot be used.")
    points.flush()
    codes.flush()
    (folder / "facts.json").write_text(json.dumps(results))


def _sampler(sampling: Sampling) -> Callable[[tf.Tensor], Any]:
    def take(raw: tf.Tensor) -> tuple[tf.Tensor, ...]:
        cloud = preprocessing.normalize(raw[None], None, "normals" in sampling.channels.features)
        rows = cloud.order.indices[0, : tf.minimum(cloud.order.lengths[0], sampling.capacity)]
        return tf.gather(cloud.points[0], rows), rows, cloud.radii[0]

    spec = tf.TensorSpec([None, sampling.channels.raw_count], tf.float64)
    return tf.function(take, autograph=False).get_concrete_function(spec)


def _read(
    item: Item, sampling: Sampling, take: Callable[[tf.Tensor], Any]
) -> tuple[Facts, np.ndarray, np.ndarray]:
    whole = item.read()
    cloud = whole.surface(sampling.capacity)
    raw = sampling.channels.raw_columns(cloud, item.name)
    if not np.isfinite(raw).all(axis=1).any():
        raise InputError(f"{item.name} has no finite point.")
    with tf.device("CPU"):
        sample, rows, radius = (part.numpy() for part in take(tf.constant(raw)))
    names, codes = [], np.zeros(0, int)
    if sampling.labelled and cloud.labels is not None:
        values = np.unique(cloud.labels)
        if len(values) > MOST_LABELS:
            raise InputError(
                f"{item.name} has {len(values):,} different labels, over {MOST_LABELS:,}."
            )
        names, codes = list(map(str, values)), np.searchsorted(values, cloud.labels[rows])
    facts = Facts(
        size=len(raw) if cloud is whole else 0,
        kept=len(sample),
        radius=float(radius),
        brightest=float(np.abs(sample[:, -1]).max()),
        labels=names,
        fingerprint=_fingerprint(whole),
    )
    return facts, sample, codes


def _fingerprint(cloud: io.Cloud) -> str:
    """Of the size and the moments, rounded well above what saving in another format changes."""
    xyz = cloud.surface(FINGERPRINT_POINTS).xyz
    xyz = xyz[np.isfinite(xyz).all(axis=1)]
    xyz -= xyz.mean(axis=0)
    spread = np.sqrt(np.vdot(xyz, xyz) / len(xyz)) or 1.0
    xyz /= spread
    moments = np.round(np.array([xyz.T @ xyz, xyz.T @ xyz**2]) / len(xyz), 3) + 0.0
    return hashlib.sha256(f"{len(xyz)} {spread:.3g} {moments.tolist()}".encode()).hexdigest()[:16]
