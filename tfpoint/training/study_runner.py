"""Trains each row of a study, and writes its table beside the published figures."""

import json
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras

from tfpoint.errors import InputError
from tfpoint.training import published, tables
from tfpoint.training.distribution import Cluster
from tfpoint.training.evaluation import score_test_split
from tfpoint.training.run_folder import RunFolder
from tfpoint.training.session import Training
from tfpoint.training.settings import show_arguments
from tfpoint.training.studies import STUDIES, Study, Variant

LONGEST_NAME = 120


def variant_settings(study: Study, variant: Variant, given: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Settings` for a row. What the row varies overrides what is `given`."""
    release, _, _ = study.benchmark.partition("-")
    settings = {"data": release, "recipe": "paper", **given}
    settings |= {"task": study.task, "model": variant.model}
    settings["model_arguments"] = given.get("model_arguments", {}) | variant.arguments
    return settings | ({"num_points": variant.num_points} if variant.num_points else {})


def run_study(
    name: str,
    out: Path,
    given: dict[str, Any],
    cluster: Cluster | None = None,
    run: Callable[[Training], dict[str, Any]] = Training.run,
) -> str:
    """Returns the table, which is also in `out/NAME.txt` and `out/NAME.csv` as far as it has got.

    A run's folder is named after its settings, so studies with one `out` share the runs that they
    have in common, and a study that is started again goes on where it stopped.
    """
    if name not in STUDIES:
        raise InputError(f"There is no study {name}; there are {', '.join(STUDIES)}.")
    study, folder, cluster = STUDIES[name], RunFolder(out), cluster or Cluster()
    rows: list[dict[str, Any]] = []

    def add_row(variant: Variant, training: Training, figures: dict[str, Any]) -> bytes:
        if variant.noise:
            model = training.folder.read_model()
            figures = score_test_split(model, training.collection, variant.noise)
        rows.append(_row(study, variant, training, figures))
        text = _as_text(name, study, rows, training.task.titles)
        folder.write_text(f"{name}.csv", tables.as_csv(rows))
        folder.write_text(f"{name}.txt", f"{text}\n")
        return text.encode()

    for variant in study.variants:
        keras.backend.clear_session()
        settings = variant_settings(study, variant, given)
        path = folder.path / _run_name(study, settings)
        training = Training(path, resume=True, cluster=cluster, **settings)
        table = cluster.on_chief(partial(add_row, variant, training, run(training)))
    return table.decode()


def _run_name(study: Study, settings: dict[str, Any]) -> str:
    named = ("data", "task", "model", "recipe", "model_arguments")
    others = {name: value for name, value in settings.items() if name not in named}
    choices = sorted(show_arguments(others | settings["model_arguments"]))
    name = "-".join([study.benchmark, settings["model"], settings["recipe"], *choices])
    name = re.sub(r"[^\w.,=-]", "", name)
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[:LONGEST_NAME]}-{zlib.crc32(json.dumps(choices).encode()):08x}"


def _row(
    study: Study, variant: Variant, training: Training, figures: dict[str, Any]
) -> dict[str, Any]:
    collection, theirs = training.collection, published.as_fractions(study.task, variant.published)
    intended = show_arguments(variant.arguments)
    found = published.departures(training.settings, training.recipe, collection, variant.num_points)
    departures = [departure for departure in found if departure not in intended]
    if collection.benchmark != study.benchmark:
        departures.insert(0, f"trained on {collection.name}, not {study.benchmark}")
    row: dict[str, Any] = {"variant": variant.label}
    for key in training.task.titles:
        row |= {key: figures[key], f"published_{key}": theirs.get(key)}
    return row | {"departures": "; ".join(departures), "run": training.folder.path.name}


def _as_text(name: str, study: Study, rows: list[dict[str, Any]], titles: dict[str, str]) -> str:
    def percent(fraction: float | None) -> str:
        return "-" if fraction is None else f"{100 * fraction:.2f}"

    def published_percent(fraction: float | None) -> str:
        return percent(fraction).removesuffix("0")

    shown = [{"Variant": row["variant"]} for row in rows]
    for key, title in titles.items():
        for line, row in zip(shown, rows, strict=True):
            theirs = published_percent(row[f"published_{key}"])
            line[f"{title} (published)"] = f"{percent(row[key])} {f'({theirs})':>7}"
    labels_by_departures: dict[str, list[str]] = {}
    for row in rows:
        labels_by_departures.setdefault(row["departures"] or "none", []).append(row["variant"])
    notes = [
        f"Departures from the paper ({', '.join(labels)}): {departures}."
        for departures, labels in labels_by_departures.items()
    ]
    heading = f"{name}: {study.title}. Test figures in percent, without voting."
    return "\n".join([heading, "", tables.as_text(shown), "", *map(tables.printable, notes)])
