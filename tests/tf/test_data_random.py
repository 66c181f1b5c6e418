"""Random pipelines with failures, seeded ops and options: they must give TensorFlow's elements in every pass."""

import os
import random

import pytest
import tensorflow as tf
from harness import session_config, tf1
from own_process import in_own_process
from test_eager import CHIEF, WORKER_0, connected

Dataset = tf.data.Dataset
COUNT = int(os.environ.get("TRYST_PIPELINES", "36"))
FIRST = int(os.environ.get("TRYST_SEED", "0")) * COUNT
MOST_STEPS = 40
SWITCHES = ["apply_default_optimizations", "map_and_batch_fusion", "noop_elimination", "shuffle_and_repeat_fusion"]


def fails(modulus):
    def function(x):
        with tf.control_dependencies([tf.debugging.Assert(x % modulus != 1, [x])]):
            return tf.identity(x)

    return function


def noise(x):
    return x + tf.random.uniform([], 0, 99, tf.int64, seed=5)


def digest(batch):
    return tf.reduce_sum(batch * tf.range(1, 1 + tf.size(batch, tf.int64))) % 1009


def with_switches(dataset, **switches):
    options = tf.data.Options()
    for name, value in switches.items():
        setattr(options.experimental_optimization, name, value)
    return dataset.with_options(options)


NAMES = {"tf": tf, "Dataset": Dataset, "fails": fails, "noise": noise, "digest": digest, "with_switches": with_switches}


def random_pipeline(rng, is_seeded, source="Dataset.range(13)", depth=0):
    """The text of an expression. Stages that read ahead would race for a seeded stream, so it has one kind of the two."""
    text = source
    for _ in range(rng.randint(1, 5 - depth * 2)):
        n, flag = rng.randint(2, 4), rng.random() < 0.5
        stages = [
            *[f".map(fails({rng.randint(4, 9)}))"] * 3,
            *[f".batch({n}, {flag}).map(digest)"] * 3,
            f".padded_batch({n}, drop_remainder={flag}).map(digest)",
            ".map(lambda x: x)",
            ".map(lambda x: x + 1)",
            ".ignore_errors()",
            f".shuffle({n * 2}, seed=1, reshuffle_each_iteration={rng.random() < 0.8})",
            f".shuffle({n**3}, seed=2).repeat({rng.choice([2, 5])})",
            f".repeat({rng.randint(1, 2)})",
            f".skip({rng.choice([0, n])})",
            f".take({rng.choice([-1, 3 * n])})",
            f".shard({n - 1}, {rng.randrange(n - 1)})",
            ".prefetch(0)",
            ".scan(tf.zeros([], tf.int64), lambda total, x: (total + x, total))",
            f".apply(lambda d: with_switches(d, {rng.choice(SWITCHES)}={rng.random() < 0.2}))",
        ]
        if is_seeded:
            stages += [
                *[".map(noise)"] * 3,
                f".map(lambda x: fails(5)(noise(x))).batch({n}).map(digest)",
                ".filter(lambda x: noise(x) % 4 != 0)",
            ]
        else:
            stages += [
                f".map(fails(7), num_parallel_calls={n})",
                f".batch({n}, {flag}, num_parallel_calls=2).map(digest)",
                ".prefetch(2)",
            ]
        if depth < 2:
            inner = random_pipeline(rng, is_seeded, "Dataset.range(x % 5)", depth + 1)
            other = random_pipeline(rng, is_seeded, "Dataset.range(4)", depth + 1)
            cycle, calls = rng.choice([None, 2, 3]), None if is_seeded else rng.choice([None, 2, -1])
            stages += [
                f".flat_map(lambda x: {inner})",
                f".interleave(lambda x: {inner}, {cycle}, {n - 1}, {calls})",
                f".concatenate({other})",
                ".apply(lambda d: Dataset.zip(d, d).map(lambda a, b: 3 * a + b))",
                ".apply(lambda d: d.concatenate(d))",
                ".apply(lambda d: Dataset.range(2).flat_map(lambda _: d))",
            ]
        text += rng.choice(stages)
    return text


def pipelines(count):
    for seed in range(FIRST, FIRST + count):
        yield random_pipeline(random.Random(seed), is_seeded=seed % 2)


def one_pass(get_next):
    seen = []
    while len(seen) < MOST_STEPS:
        try:
            seen.append(int(get_next()))
        except tf.errors.OutOfRangeError:
            break
        except tf.errors.InvalidArgumentError:
            seen.append("failure")
    return seen


def report(differences):
    if differences:
        pytest.fail("\n".join(sorted(differences, key=len)[:8]), pytrace=False)


def test_pipelines_in_sessions(cluster):
    differences = []
    for text in pipelines(COUNT):
        with tf.Graph().as_default() as graph:
            iterator = tf1.data.make_initializable_iterator(eval(text, NAMES))
            element = iterator.get_next()
        results = []
        for target in "", cluster.target:
            with tf1.Session(target, graph, session_config(optimize=bool(target))) as session:
                results.append(
                    [session.run(iterator.initializer) or one_pass(lambda: session.run(element)) for _ in "12"]
                )  # noqa: B023
        if results[0] != results[1]:
            differences.append(f"{text}\n  TensorFlow: {results[0]}\n  Tryst:      {results[1]}")
    report(differences)


def eager_passes(text):
    """An iterator that gives nothing comes first, since a shuffle takes seeds even for that."""
    dataset = eval(text, NAMES).ignore_errors()
    whole = dataset.concatenate(Dataset.range(1)).batch(1 << 16)
    iter(whole)
    passes = [next(iter(whole)).numpy().tolist() for _ in range(2)]
    return [*passes, int(dataset.reduce(tf.zeros([], tf.int64), lambda total, x: noise(3 * total + x) % 1009))]


@in_own_process
def test_eager_pipelines():
    differences = []
    with connected():
        for text in pipelines(COUNT // 6):
            results = []
            for device in CHIEF, WORKER_0:
                with tf.device(device):
                    results.append(eager_passes(text))
            if results[0] != results[1]:
                differences.append(f"{text}\n  TensorFlow: {results[0]}\n  Tryst:      {results[1]}")
    report(differences)
