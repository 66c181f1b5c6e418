"""Times TensorFlow 2 programs on Tryst beside stock servers, and how much of each step the client itself takes."""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import servers
import tensorflow as tf

WORKER = "/job:worker/task:0"

Steps = Callable[[int], None]  # Runs so many, and returns once they have ended.


def each_fetched(call: Callable[[], tf.Tensor]) -> Steps:
    def run(count: int) -> None:
        with tf.device(WORKER):
            for _ in range(count):
                call().numpy()

    return run


def single_op(cluster: tf.train.ClusterSpec) -> Steps:
    """An op on a worker, and reading its result"""
    tf.config.experimental_connect_to_cluster(cluster, job_name="chief")
    with tf.device(WORKER):
        x = tf.ones([16]) + 1
    return each_fetched(lambda: x * x)


def function_call(cluster: tf.train.ClusterSpec) -> Steps:
    """A function on a worker with weights on two ps, and reading its result"""
    tf.config.experimental_connect_to_cluster(cluster, job_name="chief")
    weights = []
    for index in range(4):
        with tf.device(f"/job:ps/task:{index % 2}"):
            weights.append(tf.Variable(tf.eye(32)))
        weights[-1].numpy()  # Functions do not wait for streamed ops.

    def predict() -> tf.Tensor:
        x = tf.ones([8, 32])
        for weight in weights:
            x = tf.tanh(x @ weight)
        return x

    return each_fetched(tf.function(predict))


def training(cluster: tf.train.ClusterSpec, widths: list[int], batch: int) -> Steps:
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        cluster, task_type="chief", task_id=0, rpc_layer="grpc"
    )
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        hidden = [keras.layers.Dense(width, activation="relu") for width in widths[1:-1]]
        model = keras.Sequential([keras.Input([widths[0]]), *hidden, keras.layers.Dense(widths[-1])])
        optimizer = keras.optimizers.Adam()
        optimizer.build(model.trainable_variables)

    def replica_step(x: tf.Tensor, labels: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    def make_dataset() -> tf.data.Dataset:
        rows = (tf.random.normal([4096, widths[0]]), tf.random.uniform([4096], 0, widths[-1], tf.int32))
        return tf.data.Dataset.from_tensor_slices(rows).repeat().batch(batch, drop_remainder=True)

    batches = iter(coordinator.create_per_worker_dataset(make_dataset))
    step = tf.function(lambda batches: strategy.run(replica_step, args=next(batches)))

    def run(count: int) -> None:
        for _ in range(count):
            coordinator.schedule(step, args=(batches,))
        coordinator.join()

    return run


def small_training(cluster: tf.train.ClusterSpec) -> Steps:
    """ParameterServerStrategy, Keras and Adam: layers of 32, 64, 64 and 10, batch 32"""
    return training(cluster, [32, 64, 64, 10], 32)


def large_training(cluster: tf.train.ClusterSpec) -> Steps:
    """The same with layers of 784, 512, 256 and 10, batch 128"""
    return training(cluster, [784, 512, 256, 10], 128)


@dataclass
class Timing:
    """Milliseconds a step."""

    elapsed: float
    client_cpu: float


def measure(build: Callable[[tf.train.ClusterSpec], Steps], jobs: servers.Jobs, seconds: float) -> Timing:
    """The medians of five rounds. A process can connect to one cluster only, so this needs a fresh one."""
    tf.get_logger().setLevel("ERROR")
    run = build(tf.train.ClusterSpec({"chief": servers.free_addresses(1), **jobs}))
    run(20)
    began = time.perf_counter()
    run(20)
    count = max(int(20 * seconds / (time.perf_counter() - began)), 20)
    elapsed, client_cpu = [], []
    for _ in range(5):
        began, cpu_before = time.perf_counter(), time.process_time()
        run(count)
        elapsed.append((time.perf_counter() - began) * 1e3 / count)
        client_cpu.append((time.process_time() - cpu_before) * 1e3 / count)
    return Timing(statistics.median(elapsed), statistics.median(client_cpu))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="of each round")
    seconds = parser.parse_args().seconds
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow", "keras"])
    with servers.start(stock=True) as stock, servers.start() as tryst:
        servers.print_heading("step", "TensorFlow, ms", "Tryst, ms", "ratio", "the client's CPU time on Tryst, ms")
        for build in (single_op, function_call, small_training, large_training):
            timings = []
            for cluster in (stock, tryst):
                with ProcessPoolExecutor(1, context) as client:
                    timings.append(client.submit(measure, build, cluster.jobs, seconds).result())
            theirs, ours = timings
            servers.print_row(
                build.__doc__, theirs.elapsed, ours.elapsed, theirs.elapsed / ours.elapsed, ours.client_cpu
            )


if __name__ == "__main__":
    main()
