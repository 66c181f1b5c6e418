"""Writes the SavedModel that the tests use, with TensorFlow. `saved_models.py FOLDER` does so too."""

import sys


def save(folder):
    import tensorflow as tf

    rows = tf.TensorSpec([None, 4])
    module = tf.Module()
    module.w = tf.Variable(tf.eye(4) * 2)
    module.kept = tf.Variable(tf.zeros([100]))

    def signature(function, *specs):
        return tf.function(function).get_concrete_function(*specs)

    def keep(x):
        module.kept.assign(x)
        return {"size": tf.size(x)}

    signatures = {
        "serving_default": signature(lambda x: {"y": x @ module.w + 1}, rows),
        "pair": signature(lambda a, b: {"sum": a + b, "same": a}, *[tf.TensorSpec(None, tf.int32)] * 2),
        "weights": signature(lambda: {"w": module.w.read_value(), "kept": module.kept.read_value()}),
        "keep": signature(keep, tf.TensorSpec([100])),
        "train": signature(lambda: {"total": tf.reduce_sum(module.w.assign_add(tf.eye(4)))}),
        "size": signature(lambda x: {"size": tf.size(x @ module.w[:, :1])}, rows),
        "text": signature(lambda x: {"y": tf.strings.regex_replace(x, "a+", "b")}, tf.TensorSpec(None, tf.string)),
        "eigenvalues": signature(lambda x: {"y": tf.linalg.eigvalsh(x)}, tf.TensorSpec([None, None])),
    }
    tf.saved_model.save(module, str(folder), signatures)


if __name__ == "__main__":
    save(sys.argv[1])
