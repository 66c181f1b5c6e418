"""The ops that TensorFlow's optimizers make, on Tryst against TensorFlow's own kernels for them."""

import numpy as np
import pytest
import tensorflow as tf
from mixed_cluster import MixedCluster, tf1
from tensorflow.python.framework import op_def_library, op_def_registry

IMAGES, KERNEL, VOLUMES, CUBE = (2, 6, 6, 3), (3, 3, 3, 4), (2, 4, 4, 4, 3), (2, 2, 2, 3, 4)
PLANE = {"strides": [1, 1, 1, 1], "padding": "VALID"}
BIASED_PLANE = PLANE | {"input": IMAGES, "filter": KERNEL, "args": [(4,)], "host_args": [], "num_args": 1}
POOL = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
PADDINGS = np.array([[0, 0], [1, 2], [2, 1], [0, 0]], np.int32)
NORM = {"x": IMAGES, "scale": (3,), "offset": (3,), "mean": (3,), "variance": np.float32([1, 2, 3])}
VOLUME = {"input": VOLUMES, "filter": CUBE, "args": [(4,)], "strides": [1] * 5, "padding": "VALID"}
INSTANCES = {"gamma": (6,), "beta": (6,), "x": (2, 6, 6, 6)}

# A tuple stands for a random tensor of that shape.
CASES = [
    ("_UnaryOpsComposition", {"x": (9,), "op_names": ["Abs", "Sqrt", "Log1p", "Neg"]}),
    ("_TensorToHashBucketFast", {"input": np.int64([-3, 0, 12345]), "num_buckets": 97}),
    ("_MklSwish", {"features": (9,)}),
    ("_MklFusedMish", {"features": (9,)}),
    ("_MklLayerNorm", {"x": (2, 5, 4), "scale": (4,), "offset": (4,), "epsilon": 0.1}),
    ("_MklFusedInstanceNorm", INSTANCES | {"reduction_axes": [1, 2]}),
    ("_MklFusedInstanceNorm", INSTANCES | {"reduction_axes": [2, 3], "fused_ops": ["LeakyRelu"]}),
    ("_MklMatMul", {"a": (3, 4), "b": (5, 4), "transpose_b": True}),
    (
        "_MklFusedBatchMatMulV2",
        {"x": (2, 2, 3, 4), "y": (2, 2, 4, 3), "args": [(), (2, 1, 3, 3)], "fused_ops": ["Mul", "Add"]},
    ),
    *[
        ("_MklNativeFusedMatMul", {"a": (3, 4), "b": (4, 5), "args": [(5,)], "fused_ops": ["BiasAdd", last]})
        for last in ["Relu", "GeluExact", "GeluApproximate"]
    ],
    *[
        ("_MklNativeFusedConv2D", BIASED_PLANE | {"fused_ops": ["BiasAdd", last]})
        for last in ["_FusedHardSwish", "_MklSwish"]
    ],
    ("_MklNativeFusedConv3D", VOLUME | {"fused_ops": ["BiasAdd", "LeakyRelu"], "leakyrelu_alpha": 0.7}),
    ("_MklNativeFusedConv3D", VOLUME | {"fused_ops": ["BiasAdd"], "padding_list": [0, 0, 1, 0, 0, 2, 1, 1, 0, 0]}),
    ("_MklNativeConv2DWithBias", PLANE | {"input": IMAGES, "filter": KERNEL, "bias": (4,)}),
    (
        "_MklNativeConv2DBackpropFilterWithBias",
        PLANE | {"input": IMAGES, "filter_sizes": np.int32(KERNEL), "out_backprop": (2, 4, 4, 4)},
    ),
    ("_MklNativePadWithConv2D", PLANE | {"input": IMAGES, "filter": KERNEL, "paddings": PADDINGS}),
    (
        "_MklNativePadWithFusedConv2D",
        PLANE
        | {"input": IMAGES, "filter": KERNEL, "args": [(4,)], "paddings": PADDINGS, "fused_ops": ["BiasAdd", "Elu"]},
    ),
    ("_MklNativeMaxPool", POOL | {"input": IMAGES}),
    ("_MklNativeFusedBatchNormEx", NORM | {"side_input": [], "activation_mode": "Relu", "is_training": False}),
]
UNLABELLED = {
    "_UnaryOpsComposition",
    "_TensorToHashBucketFast",
    "_MklSwish",
    "_MklFusedMish",
    "_MklLayerNorm",
    "_MklFusedInstanceNorm",
    "_MklFusedBatchMatMulV2",
}


@pytest.fixture(scope="module")
def target():
    with MixedCluster([], tasks=["worker:0"]) as cluster:
        yield cluster.target


def optional_attrs(op):
    """The client wants each of them named, and takes None for its default."""
    definition = op_def_registry.get(op)
    inferred = {name for arg in definition.input_arg for name in (arg.type_attr, arg.number_attr)}
    return {attr.name: None for attr in definition.attr if attr.HasField("default_value") and attr.name not in inferred}


def run(target, op, arguments):
    rng = np.random.default_rng(0)
    options = optional_attrs(op) | arguments

    def fill(value):
        if isinstance(value, tuple):
            return tf.constant(rng.normal(size=value), tf.float32)
        return [fill(item) for item in value] if isinstance(value, list) else value

    config = tf1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    labels = {} if op in UNLABELLED else {op: "MklNameChangeOp"}
    with (
        tf.Graph().as_default() as graph,
        graph._kernel_label_map(labels),
        tf1.Session(target, config=config) as session,
    ):
        _, _, node, _ = op_def_library._apply_op_helper(
            op, "composite", **{name: fill(value) for name, value in options.items()}
        )
        return session.run(node.outputs[: 2 if op.endswith("FilterWithBias") else 1])


@pytest.mark.parametrize(("op", "arguments"), CASES)
def test_a_composite_op_gives_what_tensorflows_kernel_does(target, op, arguments):
    for got, expected in zip(run(target, op, arguments), run("", op, arguments), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


def test_an_unknown_step_is_named(target):
    with pytest.raises(tf.errors.UnimplementedError, match="'Twist' fused into it"):
        run(target, "_UnaryOpsComposition", {"x": (9,), "op_names": ["Abs", "Twist"]})
