"""Small graphs for the tests of jobs' checkpoints."""

import tensorflow as tf
from harness import tf1

ops = tf.raw_ops


def summing(addend):
    """A graph whose `train` adds to `y` what `addend` builds. That may put nodes into the collection "init"."""
    with tf.Graph().as_default() as graph, tf.device("/job:ps/task:0"):
        total = tf1.Variable(0.0, name="total", use_resource=True)
        tf.group(total.assign_add(tf.cast(addend(), tf.float32)), name="train")
        tf.group(total.assign_add(2.0), name="other")
        tf.identity(total.assign_add(100.0), name="meddling")
        tf.identity(total, name="y")
        tf.group(total.initializer, *tf1.get_collection("init"), tf1.tables_initializer(), name="init")
    return graph


def at_init(*nodes):
    for node in nodes:
        tf1.add_to_collection("init", node)


def one_after(node):
    with tf.control_dependencies([node]):
        return tf.constant(1.0) + 0
