"""What the tests of ops with state share."""

import tensorflow as tf


def in_order(*steps):
    """Calls each function so that its ops run after those of the one before. Gives all that they return."""
    results = []
    for step in steps:
        with tf.control_dependencies(tf.nest.flatten(results[-1:])):
            results.append(step())
    return results


def unique_name(prefix="resource"):
    return tf.compat.v1.get_default_graph().unique_name(prefix + "_name")


def variable(value, is_resource):
    """Gives a handle or a reference, without a static shape, that is initialized to `value` before any use."""
    if not is_resource:
        reference = tf.raw_ops.VariableV2(shape=None, dtype=value.dtype)
        return tf.raw_ops.Assign(ref=reference, value=value, validate_shape=False)
    handle = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=None, shared_name=unique_name())
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=value)]):
        return tf.identity(handle)


def read(source, dtype):
    if source.dtype == tf.resource:
        return tf.raw_ops.ReadVariableOp(resource=source, dtype=dtype)
    return tf.identity(source)
