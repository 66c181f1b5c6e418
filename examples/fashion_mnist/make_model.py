#!/usr/bin/env python3
"""Prints model.pbtxt: a 784-128-10 classifier of Fashion-MNIST, for two ps and two worker tasks.

Each ps holds one layer. In a step, each worker draws a batch and computes its gradients, and each ps adds those of its
layer and applies Adam. The backward pass is written out, since tf.gradients would make the file much longer.
"""

import itertools
import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import tensorflow as tf
from google.protobuf import text_format

ops = tf.raw_ops

PIXELS, HIDDEN, CLASSES = 784, 128, 10
TRAINING_IMAGES = 60_000
BATCH = 64
WORKERS = 2

HEADER = """\
# A 784-128-10 classifier of Fashion-MNIST, trained with Adam by two workers. Two ps tasks hold a layer each.
# Run `init` once and `train` many times, then fetch `accuracy`. `data_dir` and `learning_rate` may be fed.
# make_model.py prints this file."""


@dataclass
class Parameter:
    """A variable on a ps task, with Adam's two moments."""

    name: str
    task: str
    handle: tf.Tensor
    moments: list[tf.Tensor]
    value: tf.Tensor


@contextmanager
def section(name: str, task: str) -> Iterator[None]:
    with tf.name_scope(name), tf.device(task):
        yield


def variable(name: str, initial: tf.Tensor) -> tf.Tensor:
    shared_name = f"{tf.get_current_name_scope()}/{name}"
    handle = ops.VarHandleOp(dtype=initial.dtype, shape=initial.shape, shared_name=shared_name, name=name)
    tf.compat.v1.add_to_collection("init", ops.AssignVariableOp(resource=handle, value=initial, name=f"init_{name}"))
    return handle


def parameter(name: str, task: str, shape: list[int], seed: int | None = None) -> Parameter:
    """Starts at zero, or with a seed at He's normal distribution."""
    with section(name, task):
        initial = zeros = tf.constant(0.0, shape=shape, name="zeros")
        if seed is not None:
            noise = ops.RandomStandardNormal(shape=shape, dtype=tf.float32, seed=seed, name="noise")
            initial = tf.multiply(noise, math.sqrt(2 / shape[0]), name="initial")
        handle = variable("variable", initial)
        moments = [variable("adam_m", zeros), variable("adam_v", zeros)]
        return Parameter(
            name, task, handle, moments, ops.ReadVariableOp(resource=handle, dtype=tf.float32, name="read")
        )


def read_idx(data_dir: tf.Tensor, file: str, header_size: int) -> tf.Tensor:
    compressed = ops.ReadFile(filename=ops.StringJoin(inputs=[data_dir, f"/{file}-ubyte.gz"], name="path"), name="read")
    raw = ops.DecodeCompressed(bytes=compressed, compression_type="GZIP", name="gunzip")
    values = ops.DecodeRaw(bytes=raw, out_type=tf.uint8, name="bytes")
    return ops.Slice(input=values, begin=[header_size], size=[-1], name="body")


def read_examples(data_dir: tf.Tensor, part: str) -> tuple[tf.Tensor, tf.Tensor]:
    with tf.name_scope("images"):
        images = tf.reshape(read_idx(data_dir, f"{part}-images-idx3", 16), [-1, PIXELS], name="rows")
    with tf.name_scope("labels"):
        labels = tf.cast(read_idx(data_dir, f"{part}-labels-idx1", 8), tf.int64, name="classes")
    return images, labels


def forward(images: tf.Tensor, parameters: list[Parameter]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Gives the values of the three layers."""
    w1, b1, w2, b2 = (each.value for each in parameters)
    pixels = tf.multiply(tf.cast(images, tf.float32, name="as_float"), 1 / 255, name="pixels")
    hidden = tf.nn.relu(ops.BiasAdd(value=tf.matmul(pixels, w1, name="xw1"), bias=b1, name="xw1_b1"), name="hidden")
    return pixels, hidden, ops.BiasAdd(value=tf.matmul(hidden, w2, name="hw2"), bias=b2, name="logits")


def tower(
    index: int, data_dir: tf.Tensor, done: tf.Tensor, parameters: list[Parameter]
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """Gives one worker's losses, and the gradients of their sum. Adam makes dividing by the batch size needless."""
    with section(f"worker{index}", f"/job:worker/task:{index}"):
        all_images, all_labels = read_examples(data_dir, "train")
        stored_images, stored_labels = variable("all_images", all_images), variable("all_labels", all_labels)
        # The batch follows from the number of steps done, so a job that resumes draws what it would have drawn anyway.
        seed = tf.stack([10 + index, tf.cast(done, tf.int32, name="done")], name="seed")
        batch = ops.StatelessRandomUniformInt(shape=[BATCH], seed=seed, minval=0, maxval=TRAINING_IMAGES, name="batch")
        images = ops.ResourceGather(resource=stored_images, indices=batch, dtype=tf.uint8, name="batch_images")
        labels = ops.ResourceGather(resource=stored_labels, indices=batch, dtype=tf.int64, name="batch_labels")

        pixels, hidden, logits = forward(images, parameters)
        losses, d_logits = ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels, name="losses")
        d_hidden = tf.matmul(d_logits, parameters[2].value, transpose_b=True, name="d_hidden")
        d_xw1 = ops.ReluGrad(gradients=d_hidden, features=hidden, name="d_xw1")
        return losses, [
            tf.matmul(pixels, d_xw1, transpose_a=True, name="d_w1"),
            ops.BiasAddGrad(out_backprop=d_xw1, name="d_b1"),
            tf.matmul(hidden, d_logits, transpose_a=True, name="d_w2"),
            ops.BiasAddGrad(out_backprop=d_logits, name="d_b2"),
        ]


def count_steps() -> tuple[tf.Tensor, tf.Tensor]:
    """Gives the number of steps that are done, and the number of this one. Computing the latter counts it."""
    with section("adam/", "/job:ps/task:0"):
        counter = variable("steps", tf.constant(0.0, name="zero"))
        done = ops.ReadVariableOp(resource=counter, dtype=tf.float32, name="done")
        with tf.control_dependencies([done]):
            count = ops.AssignAddVariableOp(resource=counter, value=1.0, name="count")
        with tf.control_dependencies([count]):
            return done, ops.ReadVariableOp(resource=counter, dtype=tf.float32, name="step")


def adam(
    rate: tf.Tensor, step: tf.Tensor, parameters: list[Parameter], gradients: list[list[tf.Tensor]]
) -> list[tf.Operation]:
    with section("adam/", "/job:ps/task:0"):
        settings = {"lr": rate, "epsilon": tf.constant(1e-8, name="epsilon")}
        for name, value in {"beta1": 0.9, "beta2": 0.999}.items():
            settings[name] = tf.constant(value, name=name)
            settings[f"{name}_power"] = ops.Pow(x=settings[name], y=step, name=f"{name}_power")
        updates = []
        for each, parts in zip(parameters, zip(*gradients, strict=True), strict=True):
            with tf.device(each.task):
                total = ops.AddN(inputs=parts, name=f"d_{each.name}")
                m, v = each.moments
                updates.append(ops.ResourceApplyAdam(var=each.handle, m=m, v=v, grad=total, name=each.name, **settings))
        return updates


def run_all(name: str, operations: list[tf.Operation]) -> None:
    with tf.control_dependencies(operations):
        tf.no_op(name)


def build() -> None:
    data_dir = tf.compat.v1.placeholder_with_default("/usr/share/datasets/fashion-mnist", [], name="data_dir")
    rate = tf.compat.v1.placeholder_with_default(0.001, [], name="learning_rate")
    parameters = [
        parameter("w1", "/job:ps/task:0", [PIXELS, HIDDEN], seed=1),
        parameter("b1", "/job:ps/task:0", [HIDDEN]),
        parameter("w2", "/job:ps/task:1", [HIDDEN, CLASSES], seed=2),
        parameter("b2", "/job:ps/task:1", [CLASSES]),
    ]
    done, step = count_steps()
    towers = [tower(index, data_dir, done, parameters) for index in range(WORKERS)]
    updates = adam(rate, step, parameters, [gradients for _, gradients in towers])
    with tf.name_scope("test"):
        images, labels = read_examples(data_dir, "t10k")
        guesses = tf.argmax(forward(images, parameters)[2], 1, name="guesses")
        hits = tf.cast(tf.equal(guesses, labels, name="is_right"), tf.float32, name="hits")
    ops.Mean(input=hits, axis=0, name="accuracy")
    ops.Mean(input=towers[0][0], axis=0, name="loss")
    run_all("init", tf.compat.v1.get_collection("init"))
    run_all("train", updates)


def format_attr(key: str, value: tf.compat.v1.AttrValue) -> str:
    if value.tensor.dtype == tf.int32 and value.tensor.tensor_content:
        value.tensor.int_val.extend(tf.make_ndarray(value.tensor))
        value.tensor.ClearField("tensor_content")
    text = text_format.MessageToString(value, as_one_line=True, use_short_repeated_primitives=True)
    return f'attr {{ key: "{key}" value {{ {text} }} }}'


def format_node(node: tf.compat.v1.NodeDef) -> str:
    inputs = ", ".join(f'"{name}"' for name in node.input)
    lines = [f'node {{ name: "{node.name}" op: "{node.op}" device: "{node.device}"']
    lines += textwrap.wrap(f"input: [{inputs}]", 116, subsequent_indent="  ") if inputs else []
    lines += [format_attr(key, value) for key, value in sorted(node.attr.items()) if not key.startswith("_")]
    return "\n  ".join(lines) + " }"


def main() -> None:
    with tf.Graph().as_default(), tf.device("/job:worker/task:0"):
        build()
        model = tf.compat.v1.train.export_meta_graph(strip_default_attrs=True).graph_def
    print(HEADER)
    for scope, nodes in itertools.groupby(model.node, lambda node: node.name.split("/")[0]):
        print(f"\n# {scope}")
        for node in nodes:
            print(format_node(node))
    print(f"\nversions {{ producer: {model.versions.producer} }}")


if __name__ == "__main__":
    main()
