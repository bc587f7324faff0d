"""The whole way from a padded batch of raw clouds to labels, in TensorFlow ops."""

from collections.abc import Sequence

import tensorflow as tf

from tfpoint import answers, preprocessing
from tfpoint.description import Description


def answer(
    score: answers.Scorer,
    description: Description,
    up_axes: Sequence[str],
    points: tf.Tensor,
    lengths: tf.Tensor,
    category: tf.Tensor | None,
) -> dict[str, tf.Tensor]:
    """Takes float64 `points [B, N, raw columns]`. Not every model reads `category`.

    Returns:
        `label` and `probabilities`, or `labels` and `confidence`; the `up_axis`, as a place in
        `up_axes`; each cloud's `radius`; and whether it is `usable`. If it has no finite point, is
        far from the trained sizes or gets no finite scores it is not, and its labels are -1.
    """
    channels = description.channels
    clouds = preprocessing.normalize(points, lengths, "normals" in channels.features)
    smallest, largest = channels.accepted_radii
    usable = (clouds.order.lengths > 0) & (clouds.radii >= smallest) & (clouds.radii < largest)

    def finish(samples: tf.Tensor, owners: tf.Tensor) -> tf.Tensor:
        if channels.radii:
            radii = tf.gather(tf.where(usable, clouds.radii, 1), owners)
            sizes = tf.cast(tf.math.log(radii), samples.dtype)[:, None, None]
            samples = tf.concat([samples, tf.ones_like(samples[..., :1]) * sizes], axis=-1)
        return samples * channels.scales()

    def as_labels(outputs: tf.Tensor, answered: tf.Tensor) -> tf.Tensor:
        return tf.where(answered, tf.gather(description.output_labels, tf.maximum(outputs, 0)), -1)

    if description.task == "classification":
        samples, _ = preprocessing.sample(clouds, description.num_points)
        samples = finish(samples, tf.range(tf.shape(points)[0]))
        probabilities, up_axis = answers.classify(score, description, samples, up_axes)
        usable &= tf.reduce_all(tf.math.is_finite(probabilities), axis=-1)
        found = {
            "label": as_labels(tf.argmax(probabilities, axis=-1), usable),
            "probabilities": tf.where(usable[:, None], probabilities, 0.0),
        }
    else:
        parts, confidence, up_axis = answers.segment(
            score, description, clouds, category, up_axes, finish
        )
        usable &= tf.reduce_all(tf.math.is_finite(confidence), axis=-1)
        answered = usable[:, None] & (parts >= 0)
        found = {
            "labels": as_labels(parts, answered),
            "confidence": tf.where(answered, confidence, 0.0),
        }
    return found | {"up_axis": up_axis, "radius": clouds.radii, "usable": usable}
