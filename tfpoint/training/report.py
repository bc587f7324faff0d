"""A run's results as one self-contained page."""

import base64
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfpoint import pictures
from tfpoint.training.checkpoint import History
from tfpoint.training.findings import Findings, Mistake
from tfpoint.training.tasks import TASKS

# With more labels than this, the matrix shows those with the most mistakes.
MOST_IN_MATRIX = 60


def render_report(
    config: dict[str, Any], history: History, figures: dict[str, Any], findings: Findings
) -> str:
    import jinja2

    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    task, names = TASKS[config["task"]], findings.collection.description().output_names
    draw = _wrong_class if config["task"] == "classification" else _wrong_parts
    return template.render(
        config=config,
        task=task,
        figures=figures,
        curves=_curves(history, dict([("loss", "loss"), next(iter(task.titles.items()))])),
        matrix=_matrix(findings.confusion, names),
        labels=len(names),
        mistakes=[draw(mistake, names) for mistake in findings.mistakes],
    )


def _embedded(figure: Any) -> str:
    return "data:image/png;base64," + base64.b64encode(pictures.as_png(figure)).decode()


def _curves(history: History, titles: dict[str, str]) -> str:
    figure = pictures.new_figure(9, 3.2)
    epochs = [row["epoch"] for row in history]
    for axes, name in zip(figure.subplots(1, 2), titles, strict=True):
        for label, column in (("training", name), ("validation", f"val_{name}")):
            if column in history[0]:
                axes.plot(epochs, [row[column] for row in history], ".-", label=label)
        axes.set(xlabel="epoch", title=titles[name])
        axes.locator_params("x", integer=True)
        axes.legend()
    return _embedded(figure)


def _matrix(confusion: Counter[tuple[int, int]], names: Sequence[str]) -> list[dict[str, Any]]:
    totals: Counter[int] = Counter()
    errors: Counter[int] = Counter()
    for (truth, predicted), count in confusion.items():
        totals[truth] += count
        errors.update(dict.fromkeys((truth, predicted), count * (truth != predicted)))
    shown = sorted(label for label, _ in errors.most_common(MOST_IN_MATRIX))
    return [
        {
            "name": names[truth],
            "total": totals[truth],
            "counts": [confusion[truth, other] for other in shown],
        }
        for truth in shown
    ]


def _wrong_class(mistake: Mistake, names: Sequence[str]) -> dict[str, Any]:
    figure = pictures.new_figure(2.2, 2.2)
    pictures.draw_cloud(figure.subplots(), mistake.xyz)
    truth, predicted = names[int(mistake.truth)], names[int(mistake.predicted)]
    verdict = f"{truth}, taken for {predicted} ({mistake.severity:.0%})"
    return {"image": _embedded(figure), "name": mistake.name, "verdict": verdict, "legend": []}


def _wrong_parts(mistake: Mistake, names: Sequence[str]) -> dict[str, Any]:
    truth, predicted = mistake.truth, mistake.predicted
    colors = pictures.palette(label for label in np.union1d(truth, predicted) if label >= 0)
    panels = {
        "truth": (truth, colors),
        "prediction": (predicted, colors),
        "difference": ((truth != predicted) & (truth >= 0), {1: pictures.RED}),
    }
    figure = pictures.new_figure(8.4, 2.6)
    for axes, (title, style) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        pictures.draw_cloud(axes, mistake.xyz, *style)
        axes.set_title(title)
    return {
        "image": _embedded(figure),
        "name": mistake.name,
        "verdict": f"IoU {1 - mistake.severity:.0%}",
        "legend": [(names[label], color) for label, color in colors.items()],
    }
