"""Prints a test's figures on stdout."""

from typing import Any

from tfpoint.training import tables
from tfpoint.training.tasks import TASKS


def print_figures(
    task_name: str, figures: dict[str, Any], published: dict[str, Any] | None = None
) -> None:
    task = TASKS[task_name]
    classes = [
        {"Class": name, "Clouds": row["clouds"], task.class_title: f"{row[task.class_figure]:.2%}"}
        for name, row in figures["per_class"].items()
    ]
    print(tables.as_text(classes), end="\n\n")
    width = max(map(len, task.titles.values())) + 1
    for key, title in task.titles.items():
        line = f"Test {title + ':':<{width}} {figures[key]:.2%}"
        if published and key in published["figures"]:
            line += f"  (published: {published['figures'][key]:.1%})"
        print(line)
    noise = f"noise {figures['noise']:g}" if figures["noise"] else "no noise"
    votes = f"{figures['votes']} votes" if figures["votes"] > 1 else "no voting"
    points = f"{figures['num_points']} points"
    if task_name == "segmentation":
        points = f"every point, {figures['num_points']} at a time"
    print(f"Scored on {figures['clouds']} clouds: {points}; {noise}; {votes}.")
    if published:
        print(f"Departures from the paper: {'; '.join(published['departures']) or 'none'}.")
