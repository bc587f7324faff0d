"""A run's results as one self-contained page."""

import base64
import io
from pathlib import Path
from typing import Any


def render_report(
    config: dict[str, Any], history: list[dict[str, float]], figures: dict[str, Any]
) -> str:
    import jinja2

    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(config=config, figures=figures, curves=_curves(history))


def _curves(history: list[dict[str, float]]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    epochs = [row["epoch"] for row in history]
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for label, column in (("training", name), ("validation", f"val_{name}")):
            if column in history[0]:
                axes.plot(epochs, [row[column] for row in history], ".-", label=label)
        axes.set(xlabel="epoch", title=name)
        axes.locator_params("x", integer=True)
        axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
