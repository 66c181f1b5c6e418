"""A tensor that `--step` names is computed, though nobody reads it. Each one here fails if it gets a wrong input."""

import pytest
import tensorflow as tf
from harness import tf1
from submitting import Submitter, attempt


def product(x):
    return tf.matmul(x, tf.ones([3, 3]))


def call_product(x):
    return tf.function(product)(x)


FORMS = {
    "op": product,
    "relay": lambda x: tf.identity_n([product(x)])[0],
    "call": tf.function(product),
    "nested_call": tf.function(call_product),
    "branch": lambda x: tf.cond(tf.size(x) > 0, lambda: product(x), lambda: x).op.inputs[0],
    "loop": lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, product(y)), [0, x])[1].op.inputs[0],
}


def assert_computed(submitter, path, name):
    def flags(x):
        return ["--feed", f"x={x}", "--step", name, "--steps", 3]

    for where in [], ["--target", submitter.target]:
        assert attempt("run", path, *where, *flags([[1, 2, 3]])).returncode == 0
        assert "MatMul" in attempt("run", path, *where, *flags([[1, 2]])).stderr
    assert submitter.run(path, *flags([[1, 2, 3]])) == []
    assert "MatMul" in submitter.error(submitter.submit(path, *flags([[1, 2]])))


@pytest.mark.parametrize("form", FORMS)
def test_a_graphs_tensor_is_computed(cluster, tmp_path, form):
    with tf.Graph().as_default() as graph, tf.device("/job:ps"):
        y = FORMS[form](tf1.placeholder(tf.float32, name="x"))
    path = tf.io.write_graph(graph, str(tmp_path), "model.pb", as_text=False)
    assert_computed(Submitter(cluster.target, tmp_path), path, y.name)


def test_a_saved_models_output_is_computed(cluster, tmp_path):
    model = tf.Module()
    model.weights = tf.Variable(tf.ones([3, 3]))
    serve = tf.function(lambda x: {"y": x @ model.weights}, input_signature=[tf.TensorSpec(None, name="x")])
    tf.saved_model.save(model, str(tmp_path / "model"), signatures=serve)
    assert_computed(Submitter(cluster.target, tmp_path), tmp_path / "model", "y")
