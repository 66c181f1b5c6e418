"""Which side effects of a function's body happen, and where resources stay. Each value is also TensorFlow's."""

import os

import pytest
import tensorflow as tf
from harness import session_config, tf1
from programs.build import control_flow
from tensorflow.python.framework.function import Defun

PS_0, PS_1 = "/job:ps/task:0", "/job:ps/task:1"


def after(op, x):
    with tf.control_dependencies([op]):
        return tf.identity(x)


def ten_times(body):
    """A loop with two variables besides its counter. The second passes through `body`."""
    return tf.while_loop(lambda i, *_: i < 10, lambda i, x, y: (i + 1, x + 1, body(y)), (0, 0.0, 0.0))[1:]


def unconnected(count):
    def body(x):
        count()
        return x + 1

    return body


def in_second_result(count):
    return lambda x: (x + 1, after(count(), x))


def in_old_control_flow(count):
    def body(x):
        with control_flow("v1"):
            ten_times(lambda y: tf.cond(y < 3, lambda: unconnected(count)(y), lambda: y))
        return x + 1

    return body


def defun(body):
    return Defun(tf.float32, func_name="body")(body)


def wrapped(body):
    return tf1.wrap_function(body, [tf.TensorSpec([])])


def unlowered(build):
    with control_flow("functional"):
        return build()


def branch(body, x):
    return tf.cond(x > 0, lambda: body(x), lambda: (x, x))


# Each builds a fetch from a function that counts and a tensor, and says how often the count then goes up.
COUNTS = {
    "a loop variable that only waits": (10, lambda count, x: ten_times(lambda y: after(count(), y))[1]),
    "a loop variable that nothing needs": (0, lambda count, x: ten_times(lambda y: after(count(), y))[0]),
    "the same, where the While itself is fetched": (
        10,
        lambda count, x: ten_times(lambda y: after(count(), y))[0].op.inputs[0],
    ),
    "the same, in a While that is not lowered": (
        10,
        lambda count, x: unlowered(lambda: ten_times(lambda y: after(count(), y))[0]),
    ),
    "a branch's unused result": (0, lambda count, x: branch(in_second_result(count), x)[0]),
    "the same, where the If is waited for": (
        0,
        lambda count, x: tf.group(branch(in_second_result(count), x)[0].op.inputs[0].op),
    ),
    "the same, in an If that is not lowered": (
        1,
        lambda count, x: unlowered(lambda: branch(in_second_result(count), x)[0]),
    ),
    "a branch's unused argument": (0, lambda count, x: branch(lambda _, y=after(count(), x): (x, y), x)[0]),  # noqa: B008
    "a Defun's unconnected update": (1, lambda count, x: defun(unconnected(count))(x)),
    "a Defun's unused result": (1, lambda count, x: defun(in_second_result(count))(x)[0]),
    "a Defun's update in a branch in a loop": (3, lambda count, x: defun(in_old_control_flow(count))(x)),
    "a Defun's update in a loop": (10, lambda count, x: -defun(lambda x: ten_times(unconnected(count))[0])(x)),
    "a partitioned call's unconnected update": (0, lambda count, x: wrapped(unconnected(count))(x)),
    "a partitioned call's unused result": (1, lambda count, x: wrapped(in_second_result(count))(x)[0]),
    "a dataset function's unconnected update": (
        1,
        lambda count, x: (
            tf1.data.Dataset.from_tensors(x).map_with_legacy_function(unconnected(count)).get_single_element()
        ),
    ),
    "a Defun's update, in the call and again in its gradient": (
        2,
        lambda count, x: tf.gradients(defun(unconnected(count))(x), x)[0],
    ),
}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", COUNTS)
def test_a_body_has_the_side_effects_that_it_has_in_tensorflow(cluster, name, optimize):
    wanted, build = COUNTS[name]
    with tf.Graph().as_default():
        counter = tf.Variable(0.0)
        fetch = build(lambda: counter.assign_add(1.0, read_value=False), tf1.placeholder_with_default(1.0, []))
        for target in "", cluster.target:
            with tf1.Session(target, config=session_config(optimize)) as session:
                session.run(counter.initializer)
                session.run(fetch)
                assert session.run(counter) == wanted, target or "TensorFlow"


def test_an_assert_that_a_loop_variable_waits_for_fails(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        checked = ten_times(lambda y: after(tf.Assert(y > 0, ["not positive"]), y))[1]
        with pytest.raises(tf.errors.InvalidArgumentError, match="not positive"):
            session.run(checked)


def test_a_dataset_function_saves_though_nothing_waits_for_that(cluster, tmp_path):
    def save(x):
        tf.raw_ops.SaveV2(prefix=str(tmp_path / "c"), tensor_names=["x"], shape_and_slices=[""], tensors=[x])
        return x

    with tf.Graph().as_default(), cluster.session() as session:
        session.run(tf.data.Dataset.from_tensors(7).map(save).get_single_element())
    assert tf.train.load_variable(os.fspath(tmp_path / "c"), "x") == 7


def draws_and_checks(x):
    check = tf.Assert(x >= 0, [x])
    return after(check, tf.random.uniform([], seed=3))


def draws_beside_a_check(x):
    tf.raw_ops.Assert(condition=x >= 0, data=[x])
    return tf.random.uniform([], seed=3)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("follow", [tf.identity_n, tf.tuple])
@pytest.mark.parametrize("body", [draws_and_checks, draws_beside_a_check])
@pytest.mark.parametrize("make", [defun, tf.function])
def test_calls_share_and_restart_random_streams_as_in_tensorflow(cluster, make, body, follow, optimize):
    with tf.Graph().as_default():
        draw = make(body)
        first = draw(tf1.placeholder_with_default(0.0, []))
        first, second = follow([first, draw(first)])
        runs = []
        for target in "", cluster.target:
            with tf1.Session(target, config=session_config(optimize)) as session:
                runs.append([session.run(fetches) for fetches in ([first, second], [first, second], [second])])
    assert runs[1] == runs[0]
    assert runs[0][0] != runs[0][1]


def two_variables(first_device, second_device):
    with tf.device(first_device):
        a = tf.Variable(2.0, name="a")
    with tf.device(second_device):
        b = tf.Variable(3.0, name="b")
    return a, b


def placing_session(cluster, is_soft):
    config = session_config()
    config.allow_soft_placement = is_soft
    return cluster.session(config=config)


def assign_to_either(a, b):
    handle = tf.cond(tf1.placeholder_with_default(True, []), lambda: a.handle, lambda: b.handle)
    return tf.raw_ops.AssignVariableOp(resource=handle, value=7.0)


@pytest.mark.parametrize("is_soft", [False, True])
def test_colocated_gradients_of_a_loop_reach_variables_on_two_tasks(cluster, is_soft):
    with tf.Graph().as_default(), placing_session(cluster, is_soft) as session:
        a, b = two_variables(PS_0, PS_1)
        y = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * a + b), (0, 1.0))[1]
        slopes = tf1.gradients(y, [a, b], colocate_gradients_with_ops=True)
        session.run(tf1.global_variables_initializer())
        assert session.run(slopes) == [27, 7]  # y is a^3 + (a^2 + a + 1) b.


@pytest.mark.parametrize("is_soft", [False, True])
def test_a_choice_between_variables_on_two_tasks_is_refused(cluster, is_soft):
    with tf.Graph().as_default(), placing_session(cluster, is_soft) as session:
        a, b = two_variables(PS_0, PS_1)
        assignment = assign_to_either(a, b)
        session.run(tf1.global_variables_initializer())
        with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot colocate") as refusal:
            session.run(assignment)
        for part in "'a'", "'b'", "/job:ps/replica:0/task:0", "/job:ps/replica:0/task:1":
            assert part in refusal.value.message
        assert session.run([a, b]) == [2, 3]


@pytest.mark.parametrize("device", ["", "/job:ps"])
@pytest.mark.parametrize("is_soft", [False, True])
def test_a_variable_that_names_no_task_goes_where_a_branch_needs_it(cluster, is_soft, device):
    with tf.Graph().as_default(), placing_session(cluster, is_soft) as session:
        a, b = two_variables(device, PS_1)
        assignment = assign_to_either(a, b)
        session.run(tf1.global_variables_initializer())
        session.run(assignment)
        assert session.run([a, b]) == [7, 3]


def test_soft_placement_does_not_move_a_variable_when_the_graph_grows(cluster):
    with tf.Graph().as_default(), placing_session(cluster, is_soft=True) as session:
        a, b = two_variables("", PS_1)
        session.run(tf1.global_variables_initializer())
        both = tf.raw_ops.IdentityN(input=[a.handle, b.handle])
        with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot colocate nodes 'b' and 'a'"):
            session.run(tf.raw_ops.ReadVariableOp(resource=both[0], dtype=tf.float32))


def test_an_iterator_goes_to_the_table_that_its_dataset_reads(cluster):
    with tf.Graph().as_default(), placing_session(cluster, is_soft=True) as session:
        with tf.device(PS_1):
            table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), 0)
        with tf.device("/job:worker/task:1"):
            iterator = tf1.data.make_initializable_iterator(tf.data.Dataset.from_tensors("b").map(table.lookup))
            element = iterator.get_next()
        session.run([tf1.tables_initializer(), iterator.initializer])
        assert session.run(element) == 2
