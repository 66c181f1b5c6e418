"""Nothing that a client sends or builds up takes a server far past its --memory-limit."""

import os
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from harness import Cluster, tf1

MIB = 1 << 20
RUN_STEP = "/tensorflow.MasterService/RunStep"


@pytest.fixture
def small():
    cluster = Cluster("--memory-limit", "16M", "--max-request-size", "8M")
    yield cluster
    cluster.stop()


def peak_mib(cluster):
    status = Path(f"/proc/{cluster.tasks['worker:0'].pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def assert_bounded_and_serving(cluster):
    if "TRYST" not in os.environ:  # Another build may have a sanitizer.
        assert peak_mib(cluster) < 200
    tf1.Session.reset(cluster.target)
    with tf.Graph().as_default(), cluster.session() as session:
        assert session.run(tf.reduce_sum(tf.range(tf1.placeholder_with_default(1000, [])))) == 499500


def text_of(number):
    return tf.strings.join([tf.as_string(number), "x" * 900])


def hoard_in_list(number, _):
    def push(i, items):
        return i + 1, tf.raw_ops.TensorListPushBack(input_handle=items, tensor=tf.fill([200], i))

    empty = tf.raw_ops.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.int32)
    return tf.while_loop(lambda i, _: i >= 0, push, [number, empty])[0]


def hoard_in_queue(number, queue):
    return queue.enqueue(text_of(number))


def hoard_in_table(number, _):
    table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int32, value_dtype=tf.string, shared_name="table")
    return tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=number, values=text_of(number))


def hoard_in_staging_map(number, _):
    return tf.raw_ops.MapStage(key=tf.cast(number, tf.int64), indices=[0], values=[number], dtypes=[tf.int32])


@pytest.mark.parametrize("hoard", [hoard_in_list, hoard_in_queue, hoard_in_table, hoard_in_staging_map])
def test_small_tensors_count(small, hoard):
    with tf.Graph().as_default(), small.session() as session:
        queue = tf.queue.FIFOQueue(-1, tf.string)

        def body(i):
            with tf.control_dependencies([hoard(i, queue)]):
                return i + 1

        with pytest.raises(tf.errors.ResourceExhaustedError, match=r"memory.limit"):
            session.run(tf.while_loop(lambda i: i >= 0, body, [0]))
    assert_bounded_and_serving(small)


def test_graphs_count(small):
    with tf.Graph().as_default(), small.session() as session:
        one = tf.constant(1)

        def grow_for_good():
            for _ in range(200):
                tf.constant(np.arange(MIB // 8))
                session.run(one)

        with pytest.raises(tf.errors.ResourceExhaustedError, match="memory-limit"):
            grow_for_good()
    assert_bounded_and_serving(small)


def test_plans_count(small):
    """Each plan has its own copy of small constants."""
    with tf.Graph().as_default(), small.session() as session:
        strings = [tf1.placeholder_with_default("", []), *(tf.constant(f"{i:2000}") for i in range(250))]
        length = tf.strings.length(tf.raw_ops.Pack(values=strings))
        fetches = [length + i for i in range(200)]

        def run_each():
            for fetch in fetches:
                session.run(fetch)

        with pytest.raises(tf.errors.ResourceExhaustedError, match=r"memory.limit"):
            run_each()
    assert_bounded_and_serving(small)


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_a_huge_request_is_refused_before_it_is_all_there(small, compression):
    with grpc.insecure_channel(small.jobs["worker"][0], [("grpc.enable_http_proxy", 0)]) as channel:
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary(RUN_STEP)(bytes(300 * MIB), compression=compression, timeout=60)
        assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert_bounded_and_serving(small)


@pytest.mark.parametrize("compression", [grpc.Compression.Deflate, grpc.Compression.Gzip])
def test_a_compressed_request_is_read(cluster, compression):
    handle = b"7" * 100
    request = (b"\x1a\x04name" * 100_000) + b"\x0a\x64" + handle
    with grpc.insecure_channel(cluster.jobs["worker"][0], [("grpc.enable_http_proxy", 0)]) as channel:
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary(RUN_STEP)(request, compression=compression, timeout=60)
        assert f"Session {handle.decode()} is not found" in caught.value.details()
