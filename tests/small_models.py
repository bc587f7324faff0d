"""The six models, at sizes that suit clouds of about a hundred points."""

from tfpoint import models

SMALL = {
    "OECNN": {"widths": (8, 16), "radius": 0.5},
    "PSNet": {"width": 8, "convs_per_stage": 1, "k": 6},
    "PointNet2": {"num_samples": (24, 8)},
}


def small_model(family, task, outputs=5, **options):
    return getattr(models, family + task)(outputs, **SMALL[family] | options)
