"""Collectives and the global rendezvous from TensorFlow 2's remote ops and functions."""

import socket
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf
from harness import TIMEOUT_SECONDS, tf1
from own_process import in_own_process
from tensorflow.python.ops import collective_ops

WORKERS = ["/job:worker/task:0", "/job:worker/task:1"]


def on(device, function, *args, **kwargs):
    with tf.device(device):
        return function(*args, **kwargs)


def total(value, **options):
    return collective_ops.all_reduce_v2(value, 2, 1000, 1, timeout=TIMEOUT_SECONDS, **options)


def transfer(op, **args):
    with tf1.get_default_graph()._attr_scope({"_rendezvous": tf1.AttrValue(s=b"global")}):
        return op(tensor_name="eager", send_device=WORKERS[0], send_device_incarnation=0, recv_device="", **args)


@in_own_process
def exchange(jobs):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        spec = tf.train.ClusterSpec({"chief": [f"127.0.0.1:{probe.getsockname()[1]}"], **jobs})
    tf.config.experimental_connect_to_cluster(spec, job_name="chief")

    with ThreadPoolExecutor(2) as threads:
        sums = threads.map(lambda rank: on(WORKERS[rank], total, [rank, 10]).numpy().tolist(), range(2))
        assert list(sums) == [[1, 20]] * 2

    tokens = [on(device, tf.Variable, 0) for device in WORKERS]
    assert [token.numpy() for token in tokens] == [0, 0]

    @tf.function
    def both(x):
        return [on(WORKERS[rank], total, x + rank, ordering_token=tokens[rank].handle) for rank in range(2)]

    for x in range(3):
        assert [value.numpy() for value in both(tf.constant(x))] == [2 * x + 1] * 2

    @tf.function
    def put(x):
        with tf.device(WORKERS[0]), tf.control_dependencies([transfer(tf.raw_ops.Send, tensor=x)]):
            return tf.identity(x)

    take = tf.function(lambda: on(WORKERS[1], transfer, tf.raw_ops.Recv, tensor_type=tf.int32))
    for x in range(3):
        put(tf.constant(x)).numpy()
    assert [take().numpy() for _ in range(3)] == [0, 1, 2]


def test_remote_ops_and_functions_exchange_tensors(cluster):
    exchange(jobs=cluster.jobs)
