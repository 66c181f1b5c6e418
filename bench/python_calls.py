"""Times calls of the Python package beside TensorFlow's in the same process: a tiny model, and large arrays."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

import tryst

ROUNDS = 15
ROUND_SECONDS = 0.05


def save_models(folder: str) -> None:
    module = tf.Module()
    module.w = tf.Variable(tf.random.normal([4, 4]))
    module.b = tf.Variable(tf.zeros([4]))
    functions = {
        "dense": lambda x: {"y": tf.nn.relu(x @ module.w + module.b)},
        "first": lambda x: {"y": x[0] + 1},
        "negate": lambda x: {"y": -x},
    }
    spec = tf.TensorSpec([None, 4])
    tf.saved_model.save(
        module, folder, {name: tf.function(f).get_concrete_function(spec) for name, f in functions.items()}
    )


def microseconds(calls: list[Callable[[], object]]) -> list[float]:
    """Gives each call's median time. The calls take turns, so that they share any noise."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, samples in zip(calls, times, strict=True):
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
                call()
                count += 1
            samples.append(elapsed / count * 1e6)
    return [median(samples) for samples in times]


def call_tensorflow(function: Callable[..., dict[str, tf.Tensor]], x: object) -> object:
    return function(x=tf.constant(x, tf.float32))["y"].numpy()


def main() -> None:
    large = np.ones((1 << 22, 4), np.float32)
    cases: list[tuple[str, str, ArrayLike]] = [
        ("a dense layer on one row of 4", "dense", large[:1].copy()),
        ("the same from a list", "dense", [[1.0, 2.0, 3.0, 4.0]]),
        ("64 MiB in, one row out", "first", large),
        ("64 MiB in, negated, 64 MiB out", "negate", large),
        ("the same from float64", "negate", large.astype(np.float64)),
    ]
    with tempfile.TemporaryDirectory() as folder, tryst.local(ps=0, workers=1) as cluster:
        save_models(folder)
        reference = tf.saved_model.load(folder)
        print("| µs for a call | in this process | over loopback | TensorFlow in this process |\n|---|--:|--:|--:|")
        for title, signature, x in cases:
            with (
                tryst.load(folder, signature) as here,
                tryst.load(folder, signature, cluster.jobs["worker"][0]) as there,
            ):
                theirs = partial(call_tensorflow, reference.signatures[signature], x)
                for model in (here, there):
                    np.testing.assert_allclose(model.run({"x": np.asarray(x)})["y"], np.asarray(theirs()), atol=1e-5)
                times = microseconds([partial(here, x=x), partial(there, x=x), theirs])
            print(
                f"| {title} | " + " | ".join(f"{t:,.1f}" if t < 100 else f"{t:,.0f}" for t in times) + " |", flush=True
            )
    print(f"NumPy copies 64 MiB in {microseconds([large.copy])[0]:,.0f} µs.")


if __name__ == "__main__":
    main()
