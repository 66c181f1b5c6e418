"""The rendezvous that outlives steps, through Send and Recv nodes and through tryst.v1.Rendezvous."""

import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
import tensorflow as tf
from clients import Client, Outsider, await_metric, device_of, metric, status_of
from harness import ALL_DTYPES, ROOT, TIMEOUT_SECONDS, Cluster, random_tensor, tf1
from tensorflow.core.framework import tensor_pb2

HOME = "ps:0"
PARKED = "tryst_parked_tensors"
WAITING = "tryst_waiting_receives"
HELD = "tryst_global_rendezvous_held_sends"

here_or_away = pytest.mark.parametrize("task", [HOME, "worker:1"], ids=["at home", "on another task"])


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def connect(cluster):
    """Makes clients, which are closed after the test."""
    with ExitStack() as stack:
        yield lambda task, cluster=cluster, master=None: stack.enter_context(closing(Client(cluster, task, master)))


@pytest.fixture
def small_cluster(cluster_with):
    return cluster_with("--memory-limit", "24M")


@pytest.fixture
def own_cluster():
    """One that the test may damage."""
    cluster = Cluster("--heartbeat-timeout", "2")
    yield cluster
    cluster.stop()


def _transfer(op, name, home, scope=b"global", **args):
    device = device_of(home) if ":" in home else home
    with tf1.get_default_graph()._attr_scope({"_rendezvous": tf1.AttrValue(s=scope)}):
        return op(tensor_name=name, send_device=device, send_device_incarnation=0, recv_device="", **args)


def send(value, name, home=HOME, **args):
    return _transfer(tf.raw_ops.Send, name, home, tensor=tf.convert_to_tensor(value), **args)


def receive(dtype, name, home=HOME):
    return _transfer(tf.raw_ops.Recv, name, home, tensor_type=dtype)


def sender(client, name, dtype=tf.int32):
    """Gives a function that starts a step which sends its argument."""
    value = client.build(tf1.placeholder, dtype)
    node = client.build(send, value, name)
    return lambda fed, **options: client.start(node, {value: fed}, **options)


def assert_is_empty(client, name):
    """Nothing comes before a tensor that is sent now."""
    client.run(client.build(send, -1, name))
    assert client.run(client.build(receive, tf.int32, name)) == -1


def tensor_of(future):
    return tf.make_ndarray(tensor_pb2.TensorProto.FromString(future.result().tensor.SerializeToString()))


@here_or_away
@pytest.mark.parametrize("sending_task", [HOME, "worker:0"])
def test_tensors_come_in_order_across_steps_sessions_and_tasks(connect, rng, name, sending_task, task):
    values = [random_tensor(rng, tf.float32, [length]) for length in (1, 500_000, 0, 3, 70_000, 2)]
    producer = connect(sending_task)
    put = sender(producer, name, tf.float32)
    for value in values:
        put(value).result()
    producer.session.close()
    consumer = connect(task)
    take = consumer.build(receive, tf.float32, name)
    np.testing.assert_equal([consumer.run(take) for _ in values], values)


def test_every_dtype_and_a_list_cross(connect, rng, name):
    values = [random_tensor(rng, dtype, [2, 3]) for dtype in ALL_DTYPES]
    producer, consumer = connect("worker:0"), connect("worker:1")
    producer.run([producer.build(send, value, f"{name}{i}") for i, value in enumerate(values)])
    takes = [consumer.build(receive, dtype, f"{name}{i}") for i, dtype in enumerate(ALL_DTYPES)]
    np.testing.assert_equal(consumer.run(takes), values)

    producer.run(producer.build(lambda: send(tf.raw_ops.TensorListFromTensor(tensor=[4, 5], element_shape=-1), name)))
    stack = consumer.build(
        lambda: tf.raw_ops.TensorListStack(
            input_handle=receive(tf.variant, name), element_shape=-1, element_dtype=tf.int32
        )
    )
    assert consumer.run(stack).tolist() == [4, 5]


@here_or_away
def test_receives_that_wait_are_served_in_order(cluster, connect, name, task):
    consumer = connect(task)
    take = consumer.build(receive, tf.int32, name)
    futures = []
    for count in range(1, 4):
        futures.append(consumer.start(take))
        await_metric(cluster, HOME, WAITING, count)
    put = sender(connect("worker:0"), name)
    for i in range(3):
        put(i).result()
    assert [future.result() for future in futures] == [0, 1, 2]


def test_loops_functions_and_untaken_branches(connect, name):
    @tf.function(autograph=False)
    def emit(i):
        def send_it():
            with tf.control_dependencies([send(i, name)]):
                return tf.identity(i)

        return tf.cond(tf.equal(i % 2, 0), send_it, lambda: i)

    def drain(i, digits):
        with tf.control_dependencies([digits]):
            return i + 1, digits * 10 + tf.ensure_shape(receive(tf.int32, name), [])

    producer, consumer = connect("worker:0"), connect("worker:1")
    drained = consumer.start(consumer.build(tf1.while_loop, lambda i, _: i < 4, drain, [0, 0]))
    producer.run(producer.build(tf1.while_loop, lambda i: i < 10, lambda i: emit(i) + 1, [1]))
    assert drained.result() == [4, 2468]
    assert_is_empty(consumer, name)


def test_a_function_that_is_called_at_run_time_receives(connect, name):
    client = connect("worker:0")

    def build():
        body = tf.function(lambda _, total: total + receive(tf.int32, name), autograph=False)
        concrete = body.get_concrete_function(tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.int32))
        concrete.add_to_graph()
        return tf.raw_ops.For(start=0, limit=2, delta=1, input=[100], body=concrete)[0]

    put = sender(client, name)
    for value in (3, 4):
        put(value).result()
    assert client.run(client.build(build)) == 107


def test_names_and_tasks_keep_apart_and_no_task_means_the_nodes_own(connect, name):
    client = connect("worker:0")
    places = [(name, HOME), (name + "2", HOME), (name, "ps:1"), (name, "a client")]
    for i, place in enumerate(places):
        client.run(client.build(send, i, *place))
    places[-1] = (name, "worker:0")
    assert [client.run(client.build(receive, tf.int32, *place)) for place in reversed(places)] == [3, 2, 1, 0]


@here_or_away
@pytest.mark.parametrize("how", ["deadline", "close", "failure"])
def test_a_receive_that_is_cancelled_takes_nothing(cluster, connect, name, task, how):
    quitter = connect(task)
    nodes = [quitter.build(receive, tf.int32, name)]
    if how == "failure":
        nodes.append(quitter.build(lambda: tf.debugging.check_numerics(receive(tf.float32, name + "2", task), "bad")))
    future = quitter.start(nodes, seconds=0.5 if how == "deadline" else TIMEOUT_SECONDS)
    other = connect("worker:0")
    if how != "deadline":
        await_metric(cluster, HOME, WAITING, 2 if how == "failure" and task == HOME else 1)
        if how == "close":
            quitter.session.close()
        else:
            other.run(other.build(send, np.nan, name + "2", task))
    errors = {"deadline": tf.errors.DeadlineExceededError, "close": tf.errors.CancelledError}
    with pytest.raises(errors.get(how, tf.errors.InvalidArgumentError)):
        future.result()
    sender(other, name)(7).result()
    assert other.run(other.build(receive, tf.int32, name)) == 7


def test_a_tensor_that_is_on_its_way_to_a_receive_that_fails_comes_back_first(own_cluster, connect, name):
    consumer, producer = connect("worker:1", own_cluster, "worker:0"), connect(HOME, own_cluster)
    future = consumer.start(consumer.build(receive, tf.int32, name))
    await_metric(own_cluster, HOME, WAITING, 1)
    own_cluster.tasks["worker:1"].send_signal(signal.SIGSTOP)
    put = sender(producer, name)
    for value in (1, 2):
        put(value).result()
    take = producer.build(receive, tf.int32, name)
    assert [producer.run(take), producer.run(take)] == [1, 2]
    own_cluster.restart_task("worker:1")
    with pytest.raises(tf.errors.UnavailableError):
        future.result()


def test_a_receive_fails_when_its_home_dies(own_cluster, connect, name):
    consumer = connect("worker:1", own_cluster)
    future = consumer.start(consumer.build(receive, tf.int32, name))
    await_metric(own_cluster, HOME, WAITING, 1)
    own_cluster.restart_task(HOME)
    with pytest.raises(tf.errors.UnavailableError, match="global rendezvous of /job:ps/replica:0/task:0"):
        future.result()
    assert_is_empty(consumer, name)


@here_or_away
def test_a_receive_of_the_wrong_dtype_fails_and_takes_nothing(connect, name, task):
    client = connect(task)
    sender(client, name)(7).result()
    with pytest.raises(tf.errors.InvalidArgumentError, match="is int32, but the receive is for float"):
        client.run(client.build(receive, tf.float32, name))
    assert client.run(client.build(receive, tf.int32, name)) == 7


def test_a_tensor_that_cannot_leave_its_task_stays(connect, name):
    home, away = connect(HOME), connect("worker:1")
    home.run(home.build(lambda: send(tf.data.experimental.to_variant(tf.data.Dataset.range(3)), name)))
    with pytest.raises(tf.errors.OpError, match="task"):
        away.run(away.build(receive, tf.variant, name).op)
    home.run(home.build(receive, tf.variant, name).op)


def test_a_long_name_and_another_rendezvous_are_refused(connect, name):
    client = connect(HOME)
    with pytest.raises(tf.errors.InvalidArgumentError, match="over the limit of 4096"):
        client.run(client.build(send, 1, "x" * 4097))
    with pytest.raises(tf.errors.InvalidArgumentError, match="can only be 'global'"):
        client.run(client.build(send, 1, name, scope=b"Global"))


@here_or_away
def test_a_full_budget_holds_the_sender_back(small_cluster, connect, name, task):
    """A hundred tensors of 1 MiB pass through a task that has 24 MiB."""

    def body(i):
        with tf.control_dependencies([send(tf.fill([1 << 18], i), name)]):
            return i + 1

    producer, consumer = connect(task, small_cluster), connect("worker:0", small_cluster)
    produced = producer.start(producer.build(tf1.while_loop, lambda i: i < 100, body, [0]))
    await_metric(small_cluster, HOME, HELD, 1)
    assert 8 << 20 <= metric(small_cluster, HOME, "tryst_parked_bytes") <= 14 << 20
    assert not produced.done()
    take = consumer.build(lambda: receive(tf.int32, name)[-1])
    assert [consumer.run(take) for _ in range(100)] == list(range(100))
    assert produced.result() == 100


@here_or_away
def test_a_held_send_serves_a_receive_or_gives_up_without_a_trace(small_cluster, connect, name, task):
    client = connect(task, small_cluster)
    big = np.zeros(10 << 18, np.int32)
    sender(client, name + "filler")(big).result()
    put = sender(client, name)
    with pytest.raises(tf.errors.DeadlineExceededError):
        put(big[: 4 << 18] + 1, seconds=1).result()
    await_metric(small_cluster, HOME, HELD, 0)
    held = put(big[: 4 << 18] + 2)
    await_metric(small_cluster, HOME, HELD, 1)
    assert client.run(client.build(receive, tf.int32, name))[0] == 2
    held.result()
    assert client.run(client.build(receive, tf.int32, name + "filler")).size == big.size
    await_metric(small_cluster, HOME, PARKED, 0)


def test_the_status_shows_parked_tensors_and_reset_clears_them(cluster, connect, name):
    put = sender(connect("worker:1"), name)
    for _ in range(2):
        put(np.zeros(1000, np.int32)).result()
    assert [(entry.key, entry.bytes) for entry in status_of(cluster, HOME).parked] == [(name, 4000)] * 2
    with closing(Outsider(cluster, HOME)) as outsider:
        waiting = outsider.receive(name + "2")
        await_metric(cluster, HOME, WAITING, 1)
        tf1.Session.reset(cluster.target)
        assert waiting.code() == grpc.StatusCode.CANCELLED
    assert metric(cluster, HOME, PARKED) == 0
    assert_is_empty(connect(HOME), name)


def test_an_outside_client_talks_with_graphs(cluster, connect, rng, name):
    client = connect("worker:1")
    double = client.build(lambda: send(2 * receive(tf.float32, name), name + "2"))
    with closing(Outsider(cluster, HOME)) as outsider:
        for shape in ([], [3, 2], [1 << 20]):
            value = random_tensor(rng, tf.float32, shape)
            answer = outsider.receive(name + "2")
            outsider.send(name, value).result()
            client.run(double)
            np.testing.assert_array_equal(tensor_of(answer), 2 * value)


def test_an_outside_client_that_errs_or_gives_up_takes_nothing(cluster, name):
    with closing(Outsider(cluster, HOME)) as outsider:
        assert outsider.receive(name, seconds=0.2).code() == grpc.StatusCode.DEADLINE_EXCEEDED
        await_metric(cluster, HOME, WAITING, 0)
        outsider.send(name, [b"text"]).result()
        assert outsider.receive(name, dtype="DT_FLOAT").code() == grpc.StatusCode.INVALID_ARGUMENT
        for tensor in (None, {"dtype": "DT_FLOAT", "tensor_content": b"odd"}):
            refused = outsider.start("Rendezvous/Send", "SendResponse", name=name, tensor=tensor)
            assert refused.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert tensor_of(outsider.receive(name, dtype="DT_STRING")).tolist() == [b"text"]


def test_a_task_stops_cleanly_with_tensors_parked_and_receives_waiting(name):
    cluster = Cluster()
    with closing(Outsider(cluster, HOME)) as outsider:
        outsider.send(name, [1, 2]).result()
        waiting = outsider.receive(name + "2")
        await_metric(cluster, HOME, WAITING, 1)
        cluster.stop()
        assert waiting.code() == grpc.StatusCode.UNAVAILABLE


def test_the_example_passes_every_batch_through_both_stages(cluster):
    script = ROOT / "examples/two_stages/pipeline.py"
    command = [sys.executable, script, "--cluster", f"worker={','.join(cluster.jobs['worker'])}"]
    output = subprocess.check_output(command, text=True, timeout=4 * TIMEOUT_SECONDS)
    assert "200 batches in order" in output
    assert float(output.split("error ")[-1].split()[0]) < 0.01
