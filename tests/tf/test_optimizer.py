"""The graph passes change which nodes run, and not what comes out."""

import numpy as np
import pytest
import tensorflow as tf
from harness import session_config

tf1 = tf.compat.v1


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def run(cluster, fetches, feeds, config):
    """The results, and the ops that ran, without transfers."""
    metadata = tf1.RunMetadata()
    with cluster.session(config=config) as session:
        results = session.run(fetches, feeds, tf1.RunOptions(trace_level="FULL_TRACE"), metadata)
    labels = [node.timeline_label for task in metadata.step_stats.dev_stats for node in task.node_stats]
    ops = (label.partition(" = ")[2].partition("(")[0] for label in labels)
    return results, sorted(op for op in ops if op not in ("_Send", "_Recv"))


def optimized_ops(cluster, fetches, feeds):
    expected, _ = run(cluster, fetches, feeds, session_config())
    actual, ops = run(cluster, fetches, feeds, session_config(optimize=True))
    for got, wanted in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
    return ops


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def test_constants_fold_and_duplicates_merge(cluster):
    x = tf1.placeholder(tf.int32)
    six = tf.reduce_sum(tf.range(4))
    assert optimized_ops(cluster, tf.identity(x * six) + x * six, {x: 2}) == ["AddV2", "Mul"]


def test_a_node_that_is_only_waited_for_runs_only_as_a_target(cluster):
    x = tf1.placeholder(tf.float32)
    unread = tf.cos(tf.sin(x))
    with tf.control_dependencies([unread]):
        y = tf.exp(x)
    assert optimized_ops(cluster, y, {x: 1}) == ["Exp"]
    assert run(cluster, [y, unread.op], {x: 1}, session_config(optimize=True))[1] == ["Cos", "Exp", "Sin"]


def test_each_pass_can_be_turned_off(cluster):
    x = tf1.placeholder(tf.float32)
    y = tf.exp(x) * tf.sqrt(4.0)
    config = session_config(optimize=True)
    rewriter = config.graph_options.rewrite_options
    assert run(cluster, y, {x: 1}, config)[1] == ["_FusedElementwise"]
    rewriter.arithmetic_optimization = rewriter.OFF
    assert run(cluster, y, {x: 1}, config)[1] == ["Exp", "Mul"]
    rewriter.constant_folding = rewriter.OFF
    assert run(cluster, y, {x: 1}, config)[1] == ["Exp", "Mul", "Sqrt"]


def test_nothing_is_folded_or_fused_across_tasks(cluster):
    with tf.device("/job:ps/task:0"):
        root = tf.sqrt(4.0)
    assert optimized_ops(cluster, tf.exp(root), {}) == ["Exp"]


def test_random_ops_are_neither_folded_nor_merged(cluster):
    with cluster.session(config=session_config(optimize=True)) as session:
        draws = [tf.random.uniform([4]), tf.random.uniform([4])]
        assert len(np.unique([session.run(draws), session.run(draws)])) > 12


@pytest.mark.parametrize("kind", ["MatMul", "Conv2D", "DepthwiseConv2dNative"])
def test_scales_shifts_and_an_activation_go_into_a_product(cluster, rng, kind):
    x = tf1.placeholder(tf.float32)
    if kind == "MatMul":
        feed, y = normal(rng, 5, 6), tf.raw_ops.MatMul(a=x, b=normal(rng, 6, 6))
    else:
        weights = normal(rng, 3, 3, 6, 6 if kind == "Conv2D" else 1)
        feed, y = (
            normal(rng, 2, 5, 5, 6),
            getattr(tf.raw_ops, kind)(input=x, filter=weights, strides=[1] * 4, padding="SAME"),
        )
    y = normal(rng, 6) * (y * normal(rng, 1, 6) + normal(rng, 6)) + normal(rng, 1, 6)
    assert optimized_ops(cluster, tf.nn.leaky_relu(y, 0.3), {x: feed}) == [f"_Fused{kind}"]


def test_batch_norm_goes_into_a_convolution(cluster, rng):
    x = tf1.placeholder(tf.float32)
    y = tf.nn.conv2d(x, normal(rng, 3, 3, 2, 4), 1, "VALID")
    y, _, _ = tf1.nn.fused_batch_norm(y, *normal(rng, 3, 4), np.float32([1, 2, 3, 4]), epsilon=0.5, is_training=False)
    assert optimized_ops(cluster, tf.nn.relu6(y), {x: normal(rng, 1, 6, 6, 2)}) == ["_FusedConv2D"]


def test_a_product_that_is_needed_elsewhere_stays(cluster, rng):
    x = tf1.placeholder(tf.float32, (3, 3))
    product = tf.matmul(x, x)
    assert optimized_ops(cluster, [product, tf.nn.bias_add(product, normal(rng, 3))], {x: normal(rng, 3, 3)}) == [
        "BiasAdd",
        "MatMul",
    ]


def test_an_error_in_a_fused_group_names_the_node_that_the_user_made(cluster):
    a, b = tf1.placeholder(tf.float32), tf1.placeholder(tf.float32)
    y = tf.tanh(tf.add(-a, b, name="culprit"))
    with (
        cluster.session(config=session_config(optimize=True)) as session,
        pytest.raises(tf.errors.InvalidArgumentError) as raised,
    ):
        session.run(y, {a: [1, 2], b: [1, 2, 3]})
    assert raised.value.op.name == "culprit"


def test_random_elementwise_graphs_keep_their_values(cluster, rng):
    inputs = [tf1.placeholder(tf.float32) for _ in range(3)]
    values = [*inputs, tf.constant(0.5)]
    steps = [
        tf.add,
        tf.subtract,
        tf.maximum,
        lambda a, b: tf.tanh(a * b),
        lambda a, _: tf.identity(a),
        lambda a, _: tf.cos(a),
    ]
    for _ in range(300):
        a, b = (values[-1 - index] for index in rng.integers(min(len(values), 6), size=2))
        with tf.control_dependencies([values[rng.integers(len(values))]] if rng.random() < 0.1 else []):
            values.append(tf.tanh(steps[rng.integers(len(steps))](a, b)))
    feeds = dict(zip(inputs, [normal(rng), normal(rng, 7), normal(rng, 3, 1)], strict=True))
    assert "_FusedElementwise" in optimized_ops(cluster, values[4::30], feeds)
