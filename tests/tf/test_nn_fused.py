"""The fused products and convolutions that graph passes emit, against the chains of plain ops that they stand for."""

from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from harness import random_tensor, session_config, tf1

AttrValue = tf1.AttrValue
EPSILON = 0.01
LEAK = 0.3
ACTIVATIONS = {
    "Relu": tf.nn.relu,
    "Relu6": tf.nn.relu6,
    "Elu": tf.nn.elu,
    "LeakyRelu": lambda x: tf.nn.leaky_relu(x, LEAK),
    "Tanh": tf.tanh,
    "Sigmoid": tf.sigmoid,
}
SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}


def fuse(name, operands, args, fused_ops, **attrs):
    inputs = [tf.convert_to_tensor(value) for value in (*operands, *args)]
    dtype = inputs[0].dtype.as_datatype_enum
    values = {
        "T": AttrValue(type=dtype),
        "num_args": AttrValue(i=len(args)),
        "fused_ops": AttrValue(list={"s": [op.encode() for op in fused_ops]}),
        "epsilon": AttrValue(f=EPSILON),
        "leakyrelu_alpha": AttrValue(f=LEAK),
    }
    if name == "Conv2D":
        values |= {"TArgs": AttrValue(list={"type": [dtype] * len(args)}), "num_host_args": AttrValue(i=0)}
    for key, value in attrs.items():
        field = {bool: {"b": value}, str: {"s": str(value).encode()}, list: {"list": {"i": value}}}[type(value)]
        values[key] = AttrValue(**field)
    graph = tf1.get_default_graph()
    return graph.create_op(f"_Fused{name}", inputs, name="fused", attrs=values).outputs[0]


def chain(result, args, fused_ops):
    if fused_ops[0] == "FusedBatchNorm":
        scale, offset, mean, variance = args
        result = (result - mean) * scale * tf.math.rsqrt(variance + EPSILON) + offset
    else:
        result = sum(args, result)
    return ACTIVATIONS.get(fused_ops[-1], tf.identity)(result)


def fusions(rng, dtype, shape):
    vectors = [random_tensor(rng, dtype, shape[-1:], 0.1, 2) for _ in range(4)]
    heads = [(["BiasAdd"], vectors[:1]), (["FusedBatchNorm"], vectors)]
    for residual in (shape, [*shape[:-1], 1], [], [2, *shape]):
        heads.append((["BiasAdd", "Add"], [vectors[0], random_tensor(rng, dtype, residual)]))
    for (fused_ops, args), activation in product(heads, [[], *([name] for name in ACTIVATIONS)]):
        yield fused_ops + activation, args


@pytest.mark.parametrize(
    ("name", "dtype", "shapes", "attrs"),
    [
        ("MatMul", tf.float32, ([3, 5], [5, 4]), {}),
        ("MatMul", tf.float32, ([130, 200], [200, 75]), {}),
        ("MatMul", tf.float32, ([300, 40], [500, 300]), {"transpose_a": True, "transpose_b": True}),
        ("MatMul", tf.float32, ([3, 0], [0, 4]), {}),
        ("MatMul", tf.float16, ([7, 9], [9, 20]), {}),
        ("Conv2D", tf.float32, ([2, 5, 4, 3], [2, 2, 3, 5]), SAME),
        ("Conv2D", tf.float32, ([1, 40, 30, 3], [5, 5, 3, 24]), SAME),
        ("Conv2D", tf.float32, ([2, 15, 18, 32], [3, 3, 32, 40]), SAME),
        ("Conv2D", tf.float32, ([2, 14, 14, 64], [1, 1, 64, 96]), SAME),
        ("Conv2D", tf.float64, ([2, 5, 4, 3], [3, 3, 3, 5]), SAME),
        ("DepthwiseConv2dNative", tf.float32, ([2, 5, 4, 3], [3, 3, 3, 2]), SAME),
        ("DepthwiseConv2dNative", tf.float32, ([1, 30, 30, 40], [3, 3, 40, 1]), SAME),
    ],
)
def test_a_fused_op_equals_its_chain(cluster, rng, name, dtype, shapes, attrs):
    x, weights = (random_tensor(rng, dtype, shape, -0.5, 0.5) for shape in shapes)
    with tf.Graph().as_default() as graph:
        feeds = {tf1.placeholder(dtype, value.shape): value for value in (x, weights)}
        fed_x, fed_weights = feeds
        constant = tf.constant(weights)
        operands = {"a": fed_x, "b": fed_weights} if name == "MatMul" else {"input": fed_x, "filter": fed_weights}
        result = getattr(tf.raw_ops, name)(**operands, **attrs)
        chosen = list(fusions(rng, dtype, result.shape.as_list()))
        chains = [chain(result, args, fused_ops) for fused_ops, args in chosen]
        fused = [
            fuse(name, (fed_x, constant if rng.integers(2) else fed_weights), args, fused_ops, **attrs)
            for fused_ops, args in chosen
        ]
    with tf1.Session("", graph, session_config()) as local, cluster.session(graph) as remote:
        wanted = local.run(chains, feeds)
        tolerance = 2e-2 if dtype == tf.float16 else 1e-4
        for _ in range(2):  # The second run finds the packed filters in the cache.
            for (fused_ops, _), got, want in zip(chosen, remote.run(fused, feeds), wanted, strict=True):
                np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=str(fused_ops), strict=True)


def test_channels_first_takes_a_residual_in_its_own_layout(cluster, rng):
    x, weights, bias, residual = (
        random_tensor(rng, tf.float32, shape) for shape in ([2, 4, 4, 4], [3, 3, 4, 4], [4], [2, 4, 4, 4])
    )
    want = tf.nn.relu(tf.nn.conv2d(x, weights, 1, "SAME") + bias + residual).numpy()
    x, residual, want = (np.moveaxis(images, 3, 1) for images in (x, residual, want))
    with tf.Graph().as_default(), cluster.session() as session:
        fused = fuse("Conv2D", (x, weights), [bias, residual], ["BiasAdd", "Add", "Relu"], data_format="NCHW", **SAME)
        np.testing.assert_allclose(session.run(fused), want, 1e-4, 1e-4)


def test_relu_keeps_nan(cluster):
    bias = np.array([np.nan, -1, 7] * 8, np.float32)
    with tf.Graph().as_default(), cluster.session() as session:
        fused = fuse("MatMul", (tf.zeros([2, 3]), tf.zeros([3, 24])), [bias], ["BiasAdd", "Relu6"])
        np.testing.assert_array_equal(session.run(fused), [[np.nan, 0, 6] * 8] * 2)


@pytest.mark.parametrize(
    ("fused_ops", "arg_shapes", "error"),
    [
        (["BiasAdd"], [[3]], tf.errors.InvalidArgumentError),
        (["BiasAdd"], [[4], [4]], tf.errors.InvalidArgumentError),
        (["BiasAdd", "Add"], [[4], [3]], tf.errors.InvalidArgumentError),
        (["FusedBatchNorm"], [[4], [4], [4], [1]], tf.errors.InvalidArgumentError),
        (["BiasAdd", "Relu", "Tanh"], [[4]], tf.errors.UnimplementedError),
        (["Relu"], [[4]], tf.errors.UnimplementedError),
    ],
)
def test_a_malformed_fusion_fails(cluster, fused_ops, arg_shapes, error):
    with tf.Graph().as_default(), cluster.session() as session:
        fused = fuse("MatMul", (tf.ones([2, 3]), tf.ones([3, 4])), [tf.ones(shape) for shape in arg_shapes], fused_ops)
        with pytest.raises(error):
            session.run(fused)
