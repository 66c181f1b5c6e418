"""Optimizers and conditional accumulators."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from harness import case, random_tensor, tf1
from stateful import in_order, read, variable
from tensorflow.python.framework import kernels, op_def_registry

OPTIMIZERS = sorted(
    name
    for name in dir(tf.raw_ops)
    if name.removeprefix("Resource").removeprefix("Sparse").startswith("Apply") and "Accumulator" not in name
)
# TensorFlow rounds after each operation on a narrow float, and Tryst once.
TOLERANCES = {tf.float16: 2e-2, tf.bfloat16: 1e-1, tf.float32: 2e-5, tf.complex64: 1e-4}


def dtypes_of(name):
    registered = kernels.get_registered_kernels_for_op(name).kernel
    constraints = [c for kernel in registered if kernel.device_type == "CPU" for c in kernel.constraint]
    return sorted({tf.as_dtype(t) for c in constraints if c.name == "T" for t in c.allowed_values.list.type}, key=str)


def slot_names(name):
    return [arg.name for arg in op_def_registry.get(name).input_arg if arg.is_ref or arg.type == tf.resource]


def apply_optimizer(name, **arguments):
    slots = {slot: variable(arguments.pop(slot), name.startswith("Resource")) for slot in slot_names(name)}
    update = getattr(tf.raw_ops, name)(**slots, **arguments)
    with tf.control_dependencies([update]):
        return [read(slot, arguments.get("grad", arguments.get("delta")).dtype) for slot in slots.values()]


def optimizer_case(rng, name, dtype, shape, option=False, rows=3, **overrides):
    definition = op_def_registry.get(name)
    ranges = {"var": (-2, 2), "m": (-1, 1), "mg": (-0.3, 0.3), "linear": (-2, 2), "lr_power": (-0.9, -0.1)}
    arguments = {attr.name: option for attr in definition.attr if attr.type == "bool"}
    for arg in definition.input_arg:
        if arg.name in slot_names(name):
            value = random_tensor(rng, dtype, shape, *ranges.get(arg.name, (1, 2)))
        elif arg.name in ("grad", "delta"):
            value = random_tensor(rng, dtype, [rows, *shape[1:]] if "Sparse" in name else shape, -1, 1)
        elif arg.name == "indices":
            value = rng.permutation(shape[0])[:rows].astype(rng.choice([np.int32, np.int64]))
        elif arg.name == "global_step":
            value = np.int64(3)
        else:
            value = random_tensor(rng, dtype, [], *ranges.get(arg.name, (0.2, 0.7)))
        arguments[arg.name] = value
    return case(apply_optimizer, name, **(arguments | overrides)).within(TOLERANCES.get(dtype, 1e-10))


def test_every_optimizer_and_dtype(check, rng):
    check(
        optimizer_case(rng, name, dtype, [5, 3], option=bool(rng.integers(2)))
        for name in OPTIMIZERS
        for dtype in dtypes_of(name)
    )


def test_vectorized_runs_and_options(check_each_isa, rng):
    check_each_isa(
        optimizer_case(rng, name, tf.float32, [4, 37], option)
        for name in OPTIMIZERS
        if name.startswith("Resource")
        for option in (False, True)
    )


def test_shapes(check, rng):
    half = np.float32(-0.5)
    check(
        [
            optimizer_case(rng, "ResourceApplyAdam", tf.float32, [700, 701]),
            optimizer_case(rng, "ApplyMomentum", tf.float16, [3, 1500]),
            optimizer_case(rng, "ResourceApplyAdam", tf.float32, []),
            optimizer_case(rng, "ResourceApplyAdagrad", tf.float32, [0, 3]),
            optimizer_case(rng, "ResourceSparseApplyAdagrad", tf.float32, [30000, 16], rows=20000),
            optimizer_case(rng, "ResourceSparseApplyAdagrad", tf.float32, [9], rows=0),
            optimizer_case(rng, "SparseApplyRMSProp", tf.float32, [4, 2, 1, 3, 2]),
            optimizer_case(rng, "ResourceApplyFtrl", tf.float32, [50], lr_power=half),
            optimizer_case(rng, "SparseApplyFtrlV2", tf.float32, [9], lr_power=half),
            optimizer_case(rng, "ApplyFtrl", tf.float32, [50], option=True, lr=np.float32(0)),
        ]
    )


def test_repeated_rows_are_updated_in_order(check, rng):
    indices = rng.integers(40, size=20000)
    shape, rate = [40, 16], np.float64(1e-3)
    check([optimizer_case(rng, "ResourceSparseApplyMomentum", tf.float64, shape, rows=20000, indices=indices, lr=rate)])


def test_invalid_optimizer_inputs(check, rng):
    def invalid(name, **overrides):
        return optimizer_case(rng, name, tf.float32, [5, 3], **overrides)

    def zeros(*shape):
        return np.zeros(shape, np.float32)

    check.errors(
        [
            invalid("ResourceApplyAdam", m=zeros(3, 5)),
            invalid("ResourceApplyAdam", grad=zeros(15)),
            invalid("ApplyAdam", lr=zeros(1)),
            invalid("SparseApplyFtrl", lr=zeros()),
            invalid("SparseApplyFtrl", lr_power=np.float32(1)),
            invalid("ResourceApplyProximalAdagrad", l1=np.float32(-1)),
            invalid("ResourceSparseApplyAdagrad", indices=np.array([0, 5, 1])),
            invalid("ResourceSparseApplyAdagrad", indices=np.array([0, -1, 1])),
            invalid("ResourceSparseApplyAdagrad", indices=np.array([0, 1])),
            invalid("SparseApplyMomentum", grad=zeros(3, 4)),
            invalid("SparseApplyMomentum", var=zeros(), accum=zeros()),
        ]
    )


def test_hyperparameters_out_of_range(check, rng):
    check.agree(
        optimizer_case(rng, name, tf.float64, [5, 3], **{arg.name: np.float64(0.3 if arg.name == "lr_power" else -0.3)})
        for name in OPTIMIZERS
        if name.startswith("Resource") and ("Ftrl" in name or "Proximal" in name or "DA" in name)
        for arg in op_def_registry.get(name).input_arg
        if arg.name in ("lr", "alpha", "l1", "l2", "l2_shrinkage", "lr_power")
    )


def test_one_variable_may_fill_two_slots(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        handle = variable(tf.constant([2.0]), True)
        update = tf.raw_ops.ResourceApplyMomentum(var=handle, accum=handle, lr=0.5, grad=[3.0], momentum=0.5)
        assert session.run(in_order(lambda: update, lambda: read(handle, tf.float32))[1]) == [2.0]


def accumulate_dense(gradients, reduction):
    accumulator = tf1.ConditionalAccumulator(gradients[0].dtype, reduction_type=reduction)
    return in_order(
        lambda: accumulator.set_global_step(2),
        *(lambda step=step: accumulator.apply_grad(gradients[step], step) for step in range(len(gradients))),
        accumulator.num_accumulated,
        lambda: accumulator.take_grad(2),
        lambda: accumulator.apply_grad(gradients[0], 2),
        accumulator.num_accumulated,
    )


def accumulate_sparse(indices, values, reduction, shape):
    accumulator = tf1.SparseConditionalAccumulator(values[0].dtype, shape, reduction_type=reduction)
    return in_order(
        *(lambda pair=pair: accumulator.apply_grad(*pair) for pair in zip(indices, values, strict=True)),
        lambda: list(accumulator.take_grad(1)),
    )


def test_accumulators(check, rng):
    cases = []
    for dtype, reduction in itertools.product([tf.float16, tf.float32, tf.float64], ["MEAN", "SUM"]):
        for shape in ([], [0], [3, 40]):
            cases.append(case(accumulate_dense, [random_tensor(rng, dtype, shape) for _ in range(5)], reduction))
        for row, declared in (([], None), ([2, 3], (9, None, 3))):
            indices = [np.sort(rng.permutation(9)[:count]) for count in (4, 0, 6, 3)]
            values = [random_tensor(rng, dtype, [len(some), *row]) for some in indices]
            cases.append(case(accumulate_sparse, indices, values, reduction, declared))
    check(cases)


def test_invalid_gradients(check):
    rows = np.zeros([2, 3], np.float32)
    check.errors(
        [
            case(accumulate_dense, [rows, rows, rows, rows.T], "MEAN"),
            case(accumulate_sparse, [np.array([0, 9])], [rows], "MEAN", (9, 3)),
            case(accumulate_sparse, [np.array([0, 1])], [rows], "MEAN", (9, 4)),
            case(accumulate_sparse, [np.array([0])], [rows], "MEAN", None),
            case(accumulate_sparse, [np.array([0, 1]), np.array([0, 1, 2])], [rows, rows.T], "MEAN", None),
        ]
    )


def test_take_waits_for_enough_gradients_and_a_timeout_loses_none(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        accumulator = tf1.ConditionalAccumulator(tf.float32)
        take = accumulator.take_grad(2)
        session.run(accumulator.apply_grad(1.0))
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(take, options=tf1.RunOptions(timeout_in_ms=50))
        assert session.run([take, accumulator.apply_grad(4.0)])[0] == 2.5
