"""A run's results as one self-contained page."""

import base64
import io
from pathlib import Path
from typing import Any

from tfpoint.training.checkpoint import History
from tfpoint.training.tasks import TASKS


def render_report(config: dict[str, Any], history: History, figures: dict[str, Any]) -> str:
    import jinja2

    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    task = TASKS[config["task"]]
    curves = _curves(history, dict([("loss", "loss"), next(iter(task.titles.items()))]))
    return template.render(config=config, task=task, figures=figures, curves=curves)


def _curves(history: History, titles: dict[str, str]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    epochs = [row["epoch"] for row in history]
    for axes, name in zip(figure.subplots(1, 2), titles, strict=True):
        for label, column in (("training", name), ("validation", f"val_{name}")):
            if column in history[0]:
                axes.plot(epochs, [row[column] for row in history], ".-", label=label)
        axes.set(xlabel="epoch", title=titles[name])
        axes.locator_params("x", integer=True)
        axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
