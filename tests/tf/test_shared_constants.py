"""A task keeps one copy of a large constant, however many plans and functions have it."""

import numpy as np
import pytest
import tensorflow as tf
from harness import Cluster, session_config, tf1
from own_process import in_own_process
from test_eager import PS_0, WatchedCluster, with_chief

LIMIT = ("--memory-limit", "96M")
COPIES = 12  # Of 12 MiB each.
SHAPE = (3072, 1024)


def numbers(rng):
    return rng.integers(4, size=SHAPE).astype(np.float32)


USES = {
    "as it is": lambda value, x: tf.gather(tf.constant(value), tf.cast(x[0, 0], tf.int32)),
    "folded": lambda value, x: tf.gather(tf.constant(value) + 1, tf.cast(x[0, 0], tf.int32)),
    "packed": lambda value, x: tf.matmul(x, tf.constant(value))[0],
    "repeated": lambda _, x: tf.gather(tf.constant(3.0, shape=SHAPE), tf.cast(x[0, 0], tf.int32)),
    "strings": lambda _, x: tf.strings.length(
        tf.gather([b"%d" % i * 3000 for i in range(1000, 2000)], tf.cast(x[0], tf.int32))
    ),
}


@pytest.mark.parametrize("use", USES)
def test_many_sets_of_fetches_share_a_constant(cluster_with, rng, use):
    value, batch = numbers(rng), np.ones([64, SHAPE[0]], np.float32)
    expected = np.asarray(USES[use](value, batch))
    with tf.Graph().as_default(), cluster_with(*LIMIT).session(config=session_config(optimize=True)) as session:
        with tf.device("/job:ps/task:0"):
            x = tf1.placeholder(tf.float32)
            result = USES[use](value, x)
            fetches = [result + i for i in range(COPIES)]
        for i, fetch in enumerate(fetches):
            assert np.array_equal(session.run(fetch, {x: batch}), expected + i)


def test_a_constant_is_sent_to_a_task_once(rng):
    cluster = WatchedCluster()
    value = numbers(rng)
    with tf.Graph().as_default(), cluster.session() as session:
        index = tf1.placeholder(tf.int32, [])
        with tf.device("/job:ps/task:0"):
            rows = [tf.gather(tf.constant(each), index) for each in (value, value + 1)]
            fetches = [rows[i % 2] + i for i in range(8)]
        for i, fetch in enumerate(fetches):
            assert np.array_equal(session.run(fetch, {index: i}), value[i] + i % 2 + i)
    assert 2 * value.nbytes < cluster.metric("ps:0", "tryst_peer_received_bytes_total") < 3 * value.nbytes
    cluster.stop()


def test_a_variable_that_starts_from_a_constant_does_not_change_it(cluster, rng):
    value = numbers(rng)
    for _ in range(2):
        with tf.Graph().as_default(), cluster.session() as session, tf.device("/job:ps/task:0"):
            variable = tf1.Variable(value)
            session.run(variable.initializer)
            session.run(variable.assign_add(variable).op)
            assert np.array_equal(session.run(variable - variable.initial_value), value)


@in_own_process
def test_eager_functions_share_a_constant():
    cluster = Cluster(*LIMIT)
    tf.config.experimental_connect_to_cluster(with_chief(cluster.jobs), job_name="chief")
    value = numbers(np.random.default_rng(0))
    functions = [tf.function(lambda index, i=i: tf.gather(tf.constant(value), index) + i) for i in range(COPIES)]
    with tf.device(PS_0):
        for i, function in enumerate(functions):
            assert np.array_equal(function(tf.constant(i)), value[i] + i)
    cluster.stop()


def test_constants_that_differ_in_one_element_stay_apart(cluster):
    values = [np.eye(1, 1 << 16, position, np.float32)[0] for position in (1001, 1002, 1003, 1002)]
    with tf.Graph().as_default(), cluster.session() as session, tf.device("/job:ps/task:0"):
        constants = [tf.constant(value) for value in values]
        for _ in range(2):
            assert [session.run(tf.argmax(constant)) for constant in constants] == [1001, 1002, 1003, 1002]
