"""Functions that are called at run time, and SymbolicGradient."""

import numpy as np
import pytest
import tensorflow as tf
from harness import case, random_tensor, session_config
from tensorflow.python.framework import function
from tensorflow.python.ops import functional_ops

tf1 = tf.compat.v1
MAX_CALL_DEPTH = 10000


def recursive(name, step, n):
    """Calls f(n) = n if n < 2 else step(f, n)."""

    def call(n):
        return tf.raw_ops.StatefulPartitionedCall(args=[n], Tout=[tf.int32], f=name)[0]

    base = function.Defun(tf.int32)(lambda n: n + 0)
    otherwise = function.Defun(tf.int32)(lambda n: step(call, n))
    body = function.Defun(tf.int32, func_name=name)(lambda n: functional_ops.If(n < 2, [n], base, otherwise)[0])
    body.add_to_graph(tf1.get_default_graph())
    return call(n)


def fibonacci(n):
    return recursive("Fibonacci", lambda f, n: f(n - 1) + f(n - 2), n)


@pytest.mark.parametrize("flags", [(), ("--streams", "1"), ("--memory-limit", "16MiB"), ("--executor", "inline")])
def test_branching_recursion_needs_little_memory(cluster_with, flags):
    with tf.Graph().as_default(), cluster_with(*flags).session(config=session_config(optimize=True)) as session:
        with tf.device("/job:ps/task:1"):
            result = fibonacci(tf.constant(22))
        assert session.run(result) == 17711


def test_recursion_goes_to_the_limit_and_no_further(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        n = tf1.placeholder(tf.int32)
        count = recursive("Count", lambda f, n: f(n - 1) + 1, n)
        with pytest.raises(
            tf.errors.ResourceExhaustedError, match=f"'Count' would nest calls more than {MAX_CALL_DEPTH}"
        ):
            session.run(count, {n: MAX_CALL_DEPTH + 2})
        assert session.run(count, {n: MAX_CALL_DEPTH + 1}) == MAX_CALL_DEPTH + 1


def test_a_failure_deep_in_a_recursion_reaches_the_client(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        result = recursive("Divide", lambda f, n: f(n - 1 + 0 * (1 // (n - 3))), tf.constant(50))
        with pytest.raises(tf.errors.InvalidArgumentError, match="FloorDiv"):
            session.run(result)


def test_deadlines_reach_into_calls(cluster_with):
    with tf.Graph().as_default(), cluster_with("--streams", "1").session() as session:
        queue = tf.queue.FIFOQueue(1, tf.int32, [[]])
        waits = function.Defun(tf.int32, tf.int32, func_name="Waits")(lambda i, x: i + x + queue.dequeue())
        spins = function.Defun(tf.int32, tf.int32, func_name="Spins")(lambda i, x: i - x)
        blocked, endless = functional_ops.For(0, 1, 1, [0], waits), functional_ops.For(0, 2**31 - 1, 1, [0], spins)
        for slow in (fibonacci(tf.constant(60)), blocked, endless):
            with pytest.raises(tf.errors.DeadlineExceededError):
                session.run(slow, options=tf1.RunOptions(timeout_in_ms=50))
        session.run(queue.enqueue(7))
        assert session.run(blocked) == [7]


def test_for(check):
    def loop(start, limit, delta):
        body = function.Defun(tf.int32, tf.float32, tf.int32)(lambda i, x, n: (x * 2 + tf.cast(i, tf.float32), n + 1))
        return functional_ops.For(start, limit, delta, [[1.0, 2.0], 0], body)

    bounds = [(0, 5, 1), (3, 3, 1), (9, -3, -4), (0, 7, 100), (0, 5, -1), (5, 0, 1), (0, 5, 0), ([0], 5, 1)]
    check.agree(case(loop, *(np.array(bound, np.int32) for bound in row)) for row in bounds)


def test_device_index_and_fake_param(check):
    check(case("DeviceIndex", device_names=names) for names in (["GPU", "CPU"], ["CPU"], ["GPU", "TPU"]))
    check([case(lambda: tf.shape(tf.raw_ops.FakeParam(dtype=tf.float32, shape=[2, 3])))])


def as_function(forward):
    @function.Defun(tf.float32, tf.float32)
    def defined(x, v):
        return forward(x, v)

    return defined


def image(x):
    return tf.reshape(x, [1, 3, 4, 1])


UNARY = "abs negative square sqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh sigmoid "
UNARY += "rsqrt reciprocal softplus floor"
BINARY = "add subtract multiply divide divide_no_nan pow squared_difference maximum minimum"
ACTIVATIONS = "relu relu6 leaky_relu elu selu softmax log_softmax l2_loss"

# Of a matrix x of shape [3, 4] and a vector v of 4, with values between 0 and 1.
FORWARD = [
    *(lambda x, _, name=name: getattr(tf.math, name)(x) for name in UNARY.split()),
    *(lambda x, _, name=name: getattr(tf.nn, name)(9 * x - 2) for name in ACTIVATIONS.split()),
    *(getattr(tf.math, name) for name in BINARY.split()),
    *(
        lambda x, _, f=f, axis=axis, keep=keep: f(x, axis, keep)
        for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max)
        for axis, keep in [(None, False), (-1, False), ([0], True)]
    ),
    *(
        lambda x, v, a=a, b=b, lead=lead: tf.matmul(
            tf.reshape(x, lead + ([4, 3] if a else [3, 4])), tf.reshape(v, [1, 4] if b else [4, 1]), a, b
        )
        for a in (False, True)
        for b in (False, True)
        for lead in ([], [1])
    ),
    lambda x, _: tf.acosh(x + 1),
    lambda x, v: tf.where(x > v, x, v),
    lambda x, _: tf1.where(x > 0.5, x, -x),
    lambda x, v: tf.add_n([x, x * v, tf.stop_gradient(x)]),
    lambda x, v: tf.cast(tf.cast(x, tf.float64) * 2, tf.float32) * tf.fill([3, 1], v[1]),
    lambda x, v: tf.transpose(tf.reverse(x, [1]) * tf.broadcast_to(v, [3, 4])),
    lambda x, v: tf.stack([v, tf.unstack(x, 3)[1]], 1),
    lambda x, v: tf.concat([x, v[None], x[:1]], -2),
    lambda x, _: tf.split(x, 2, 1)[1] * tf.split(x, [3, 1], 1)[1],
    lambda x, _: tf.pad(tf.slice(x, [1, 1], [2, -1]), [[1, 0], [2, 3]]),
    lambda x, _: tf.raw_ops.Gather(params=x, indices=[2, 2, 0]) + tf.gather_nd(x, [[1]]),
    tf.nn.bias_add,
    lambda x, v: tf.nn.conv2d(image(x), tf.reshape(v, [2, 2, 1, 1]), 1, "SAME"),
    lambda x, _: tf.nn.max_pool2d(image(x), 2, 1, "VALID") + tf.nn.avg_pool2d(image(x), 2, 1, "VALID"),
    lambda x, _: tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.eye(3, 4))[0],
    lambda x, v: as_function(lambda a, b: (a * b, tf.sin(b)))(x, v)[0],
]


def test_symbolic_gradients_equal_those_of_the_client(cluster, rng):
    with tf.Graph().as_default() as graph:
        args = [tf.constant(random_tensor(rng, tf.float32, shape, 0.1, 0.9)) for shape in ([3, 4], [4])]
        symbolic, wanted = [], []
        for forward in FORWARD:
            result = forward(*args)
            weights = tf.reshape(tf.cos(tf.range(tf.size(result), dtype=tf.float32)), tf.shape(result))
            gradients = tf.gradients(result, args, weights, unconnected_gradients="zero")
            wanted.append([tf.convert_to_tensor(gradient) for gradient in gradients])
            defined = as_function(forward)
            symbolic.append(tf.gradients(defined(*args), args, weights))
    with cluster.session(graph) as session, tf1.Session("", graph, session_config()) as reference:
        for number, pair in enumerate(zip(session.run(symbolic), reference.run(wanted), strict=True)):
            for got, want in zip(*pair, strict=True):
                np.testing.assert_allclose(got, want, 1e-4, 1e-5, err_msg=f"function {number}", strict=True)


def test_a_missing_gradient_is_named(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        x = tf.constant([1.0, 2.0])
        with pytest.raises(tf.errors.UnimplementedError, match="no gradient for op 'Cumprod'"):
            session.run(tf.gradients(as_function(lambda a, b: tf.math.cumprod(a) + b)(x, x), x))
