"""The devices and machines that train together."""

import json
import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfpoint.errors import InputError

_DONE, _FAILED = b"+", b"-"


class Cluster:
    """A `tf.distribute` strategy, and this process's place in it. By default, one device.

    Only the chief touches the run's folder, so workers need no shared file system.
    """

    def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
        self.strategy = strategy or tf.distribute.get_strategy()
        self.replicas: int = self.strategy.num_replicas_in_sync
        self.has_peers = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.is_chief = not self.has_peers or self.strategy.extended.should_checkpoint

    @classmethod
    def detect(cls, all_gpus: bool = False) -> Cluster:
        """Joins the workers that `TF_CONFIG` names, if any. Call it before any op has run."""
        if all_gpus and not tf.config.get_visible_devices("GPU"):
            raise InputError("--all-gpus was given, but TensorFlow sees no GPU.")
        if workers_named() > 1:
            return cls(tf.distribute.MultiWorkerMirroredStrategy())
        return cls(tf.distribute.MirroredStrategy() if all_gpus else None)

    def on_chief(self, action: Callable[[], bytes | None]) -> bytes:
        """Has the chief do `action`. Every worker waits for it, and gets its result or refusal."""
        if not self.has_peers:
            return action() or b""
        try:
            message = _DONE + (action() or b"") if self.is_chief else b""
        except (InputError, OSError) as error:
            message = _FAILED + str(error).encode(errors="replace")
        message = self._broadcast(message)
        if message.startswith(_FAILED):
            raise InputError(message[1:].decode())
        return message[1:]

    def _broadcast(self, message: bytes) -> bytes:
        size = int(self._from_first_replica(np.array([len(message)], np.int64))[0])
        words = np.frombuffer(message.ljust(size + -size % 8, b"\0"), np.int64)
        return self._from_first_replica(words).tobytes()[:size]

    def _from_first_replica(self, values: np.ndarray) -> np.ndarray:
        shares = self.strategy.experimental_distribute_values_from_function(
            lambda replica: tf.constant(values * (replica.replica_id_in_sync_group == 0))
        )
        return self.strategy.reduce("SUM", shares, axis=None).numpy()


def workers_named() -> int:
    """How many processes `TF_CONFIG` names, after a check that this is one of them."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return 1
        jobs, task = config["cluster"], config["task"]
        addresses = [address for job in jobs.values() for address in job]
        if (
            set(jobs) <= {"chief", "worker"}
            and len(jobs.get("chief", ())) <= 1
            and int(task["index"]) in range(len(jobs[task["type"]]))
            and all(address.rpartition(":")[2].isdigit() for address in addresses)
            and len(set(addresses)) == len(addresses)
        ):
            return len(addresses)
    except ValueError, TypeError, KeyError, AttributeError:
        pass
    raise InputError(
        'TF_CONFIG must be JSON such as {"cluster": {"worker": ["HOST1:PORT", "HOST2:PORT"]}, '
        f'"task": {{"type": "worker", "index": 0}}}}; received {os.environ["TF_CONFIG"]}'
    )
