"""The graphs of the step benchmarks. Each builds into the default graph, and returns its fetches and its feeds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

Workload = tuple[Any, dict[Any, Any]]

FIRST, SECOND = "/job:worker/task:0", "/job:worker/task:1"


def _noise(*shape: int) -> Any:
    fan_in = max(int(np.prod(shape[:-1])), 1)
    return np.random.default_rng(shape).normal(0, fan_in**-0.5, shape).astype(np.float32)


def _on_ps(index: int, value: Any) -> Any:
    with tf.device(f"/job:ps/task:{index % 2}"):
        return tf.Variable(value)


def _perceptron(signal: Any, *widths: int) -> Any:
    for depth, width in enumerate(widths):
        product = tf.matmul(tf.nn.relu(signal) if depth else signal, _on_ps(depth, _noise(signal.shape[1], width)))
        signal = tf.nn.bias_add(product, _on_ps(depth + 1, _noise(width) * 0))
    return signal


def _repeat(count: int, body: Callable[[Any], Any]) -> Workload:
    seed = tf.placeholder(tf.float32, ())
    return tf.while_loop(lambda n, _: n < count, lambda n, level: (n + 1, body(level)), (0, seed))[1], {seed: 1}


def smallest_step() -> Workload:
    """A scalar through two workers"""
    number = tf.placeholder(tf.float32, ())
    squared = tf.square(number)
    with tf.device(SECOND):
        return -squared, {number: 3}


def long_chain() -> Workload:
    """4,000 dependent scalar ops"""
    level = rate = tf.placeholder(tf.float32, ())
    for _ in range(2000):
        level = level * rate + rate
    return level, {rate: 0.25}


def local_loop() -> Workload:
    """A loop of 10,000 iterations"""
    return _repeat(10_000, lambda level: level * 0.25 + 1)


def spanning_loop() -> Workload:
    """A loop of 200 iterations over two workers"""

    def body(level: Any) -> Any:
        with tf.device(SECOND):
            root = tf.sqrt(level)
        return root + 2

    return _repeat(200, body)


def hops() -> Workload:
    """200 hops between two workers"""
    level = seed = tf.placeholder(tf.float32, ())
    for device in [SECOND, FIRST] * 100:
        with tf.device(device):
            level = seed - level  # TensorFlow would fuse unary ops across the tasks.
    return level, {seed: 1}


def small_variables() -> Workload:
    """Reading 500 variables of 1 KiB"""
    return tf.reduce_max(tf.add_n([_on_ps(index, _noise(256) + index) for index in range(500)])), {}


def large_variable() -> Workload:
    """Reading a variable of 64 MiB"""
    with tf.device("/job:ps/task:0"):
        table = tf.Variable(tf.ones([1 << 24]))
    position = tf.placeholder(tf.int32, ())
    return tf.identity(table)[position], {position: 5}


def dense_training() -> Workload:
    """Adam on a 784-512-256-10 network, batch 128"""
    images, labels = tf.placeholder(tf.float32, (None, 784)), tf.placeholder(tf.int32, (None,))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, _perceptron(images, 512, 256, 10))
    return tf.train.AdamOptimizer().minimize(loss), {images: _noise(128, 784), labels: np.arange(128) % 10}


def sparse_training() -> Workload:
    """Adagrad on 24 sharded embeddings, batch 256"""
    keys = tf.placeholder(tf.int32, (24, None))
    tables = [[_on_ps(shard, _noise(4096, 16)) for shard in range(2)] for _ in range(24)]
    features = tf.concat(
        [tf.nn.embedding_lookup(table, key) for table, key in zip(tables, tf.unstack(keys), strict=True)], 1
    )
    loss = tf.reduce_mean(tf.square(_perceptron(features, 128, 1) - 1))
    return tf.train.AdagradOptimizer(0.01).minimize(loss), {
        keys: np.random.default_rng(0).integers(8192, size=(24, 256))
    }


def convolutions() -> Workload:
    """Six convolutions over two workers, batch 8"""
    signal = images = tf.placeholder(tf.float32, (None, 64, 64, 3))
    for device, width in (FIRST, 32), (FIRST, 64), (SECOND, 128):
        with tf.device(device):
            for _ in range(2):
                product = tf.nn.conv2d(signal, _noise(3, 3, signal.shape[3], width), 1, "SAME")
                signal = tf.nn.relu(tf.nn.bias_add(product, _noise(width)))
            signal = tf.nn.avg_pool2d(signal, 2, 2, "VALID")
    return tf.reduce_max(signal), {images: _noise(8, 64, 64, 3)}


STEPS: list[Callable[[], Workload]] = [
    smallest_step,
    long_chain,
    local_loop,
    spanning_loop,
    hops,
    small_variables,
    large_variable,
    dense_training,
    sparse_training,
    convolutions,
]


def _read_all(results: list[Any]) -> Any:
    """Ops whose results nobody reads would be skipped."""
    return tf.reduce_max(tf.add_n(results))


def _products(seed: Any, count: int, salt: int) -> Any:
    factor = _noise(160, 160) + salt * 1e-6
    for _ in range(count):
        seed = tf.matmul(seed, factor)
    return seed


def even_branches() -> Workload:
    """8 equal branches of 4 products (for normal)"""
    seed = tf.placeholder(tf.float32, (160, 160))
    return _read_all([_products(seed, 4, branch) for branch in range(8)]), {seed: _noise(160, 160)}


def short_request() -> Workload:
    """2 branches of 1 product, 8 clients (for inline)"""
    seed = tf.placeholder(tf.float32, (160, 160))
    return _read_all([_products(seed, 1, branch) for branch in range(2)]), {seed: _noise(160, 160)}


def cheap_crowd() -> Workload:
    """400 independent cheap ops (for cost-model)"""
    seed = tf.placeholder(tf.float32, (1024,))
    return _read_all([tf.math.atan2(seed, 1.0 + branch) for branch in range(400)]), {seed: _noise(1024)}


def critical_path() -> Workload:
    """16 single products beside a chain of 16 (for cost-model)"""
    seed = tf.placeholder(tf.float32, (160, 160))
    return _read_all([_products(seed, 1 if branch < 16 else 16, branch) for branch in range(17)]), {
        seed: _noise(160, 160)
    }
