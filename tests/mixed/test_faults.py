"""Failures, deadlines, limits and restarts in a mixed cluster."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import hosts
import numpy as np
import pytest
import tensorflow as tf
from mixed_cluster import DEVICES, PS_0, PS_1, STOCK_PS, TRYST_PS, WORKER_1, MixedCluster, on, tf1

either_ps = pytest.mark.parametrize("device", [TRYST_PS, STOCK_PS], ids=["tryst", "stock"])


def through_all_tasks(value):
    for device in DEVICES:
        value = on(device, tf.negative, value)
    return value


class Stall:
    """A step that waits on `device` for an element, while all other tasks wait for that."""

    def __init__(self, session, device):
        self._session = session
        self.queue = on(device, tf.queue.FIFOQueue, 9, tf.int32, [[]])
        started = on(device, tf.queue.FIFOQueue, 9, tf.int32, [[]])
        with tf.device(device), tf.control_dependencies([started.enqueue(0)]):
            taken = self.queue.dequeue()
        self.result = through_all_tasks(taken)
        self.await_start = lambda take=started.dequeue(): session.run(take)  # noqa: B008

    def fail_by(self, action):
        """Returns the error of the step."""
        with ThreadPoolExecutor(1) as pool:
            step = pool.submit(self._session.run, self.result)
            self.await_start()
            action()
            return step.exception()


@either_ps
def test_the_client_gets_the_root_cause_and_the_session_goes_on(cluster, device):
    with cluster.session() as session:
        x = tf1.placeholder(tf.float32, [])
        result = through_all_tasks(on(device, tf.debugging.check_numerics, x, "the cause", name="culprit"))
        for _ in range(10):
            with pytest.raises(tf.errors.InvalidArgumentError, match="the cause") as caught:
                session.run(result, {x: np.nan})
            assert caught.value.op.name == "culprit"
        assert session.run(result, {x: 1}) == 1


@either_ps
def test_a_partial_run_that_fails_between_its_calls_harms_no_task(cluster, device):
    with cluster.session() as session:
        x, y = tf1.placeholder(tf.float32, []), tf1.placeholder(tf.float32, [])
        first = on(device, tf.negative, x)
        with tf.device(device):
            second = tf.debugging.check_numerics(x, "the cause") + y
        for _ in range(10):
            handle = session.partial_run_setup([first, second], [x, y])
            with pytest.raises(tf.errors.InvalidArgumentError, match="the cause"):
                session.partial_run(handle, first, {x: np.nan})
                session.partial_run(handle, second, {y: 1})
        assert session.run(second, {x: 1, y: 2}) == 3


@either_ps
def test_a_deadline_stops_the_step_on_every_task(cluster, device):
    with cluster.session() as session, tf.device(device):
        queue = tf.queue.FIFOQueue(9, tf.int32, [[]])
        size = queue.size()
        result = through_all_tasks(queue.dequeue_many(2))
        session.run(queue.enqueue_many([[1, 2, 3]]))
        assert session.run(result).tolist() == [1, 2]
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(result, options=tf1.RunOptions(timeout_in_ms=300))

        def is_not_swallowed():
            session.run(put)
            return session.run(size) >= 2

        put = queue.enqueue(4)
        hosts.wait_for(is_not_swallowed, lambda: "the dequeue still waits")


@either_ps
def test_closing_the_session_ends_its_steps(cluster, device):
    with cluster.session() as session:
        assert isinstance(Stall(session, device).fail_by(session.close), tf.errors.CancelledError)


@pytest.mark.parametrize(("name", "device"), [("ps:0", PS_0), ("ps:1", PS_1)], ids=["tryst", "stock"])
def test_a_killed_task_is_named_and_may_come_back_as_the_other_kind(stock, name, device):
    with MixedCluster(stock) as cluster:
        with cluster.session() as session:
            stall = Stall(session, device)
            size = on(device, stall.queue.size)
            session.run(size)
            # A stock master may take the code of a step on several tasks from a knock-on error.
            probe = size if cluster.is_stock("worker:0") else stall.result
            error = stall.fail_by(lambda: cluster.kill(name))
            assert isinstance(error, tf.errors.UnavailableError)
            assert device in error.message
            cluster.restart(name, as_stock=name not in stock)

            def error_of_old_session():
                with pytest.raises((tf.errors.UnavailableError, tf.errors.AbortedError)) as caught:
                    session.run(probe)
                return caught.value

            # It is UNAVAILABLE until the stock tasks have dialled again.
            hosts.wait_for(lambda: isinstance(error_of_old_session(), tf.errors.AbortedError), error_of_old_session)

        def works():
            try:
                with cluster.session() as session:
                    x = tf1.placeholder(tf.int32, [])
                    return session.run(through_all_tasks(x), {x: 5}) == 5
            except tf.errors.UnavailableError:  # A stock task waits a little before it dials again.
                return False

        hosts.wait_for(works, cluster.log)


def test_a_frozen_stock_task_is_noticed_and_a_waiting_one_is_not(stock):
    with MixedCluster(stock, "--heartbeat-timeout=2s") as cluster, cluster.session() as session:
        stall = Stall(session, STOCK_PS)
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(stall.result, options=tf1.RunOptions(timeout_in_ms=3000))
        stall.await_start()
        error = stall.fail_by(lambda: os.kill(cluster.pid("ps:1"), signal.SIGSTOP))
        assert isinstance(error, tf.errors.UnavailableError)
        assert STOCK_PS in error.message
        assert "silent for 2 s" in error.message
        os.kill(cluster.pid("ps:1"), signal.SIGCONT)
        x = tf1.placeholder(tf.int32, [])
        assert session.run(through_all_tasks(x), {x: 5}) == 5


def test_the_memory_budget_holds_between_the_two_kinds(stock):
    side = 256
    with MixedCluster(stock, "--memory-limit=24M") as cluster, cluster.session() as session:
        count = tf1.placeholder(tf.int32, [])
        with pytest.raises(tf.errors.ResourceExhaustedError):
            session.run(on(TRYST_PS, tf.math.argmax, on(STOCK_PS, tf.range, count)), {count: 8 << 20})

        def body(i, total):
            with tf.device(TRYST_PS):
                block = tf.fill([side, side], tf.cast(i % 2, tf.float32))
                following = i + 1
            with tf.device(STOCK_PS):
                return following, total + tf.matmul(block, block + total * 0)[0, 0]

        # The blocks would fill the fast producer's memory four times over.
        _, total = on(TRYST_PS, tf1.while_loop, lambda i, _: i < count, body, [0, 0.0])
        assert session.run(total, {count: 400}) == 200 * side


def test_a_graph_from_a_stock_master_is_held_to_the_request_limit():
    with MixedCluster(["worker:0"], "--max-request-size=1M") as cluster, cluster.session() as session:
        index = tf1.placeholder(tf.int32, [])
        with pytest.raises(tf.errors.ResourceExhaustedError, match="--max-request-size"), tf.device(TRYST_PS):
            session.run(tf.gather(np.arange(1e6), index), {index: 7})
        assert session.run(on(TRYST_PS, tf.gather, np.arange(1e3), index), {index: 7}) == 7


def recover_through(monitored_session, probe):
    """Runs `probe` without hooks. It must fail in a way that makes the session recover and call `step` again."""
    calls = []

    def step(step_context):
        calls.append(step_context)
        if len(calls) == 1:
            step_context.session.run(probe)

    monitored_session.run_step_fn(step)
    assert len(calls) == 2


def test_a_cluster_moves_over_one_task_at_a_time_while_it_trains(tmp_path):
    names = ["ps:0", "ps:1", "worker:1", "worker:0"]
    with MixedCluster(names) as cluster, tf.Graph().as_default():
        step = on(PS_0, tf1.train.get_or_create_global_step)
        total = on(PS_1, tf1.get_variable, "total", initializer=tf.constant(0, tf.int64))
        with tf.control_dependencies([total.assign_add(on(WORKER_1, tf.multiply, step, 2))]):
            train = step.assign_add(1)
        probes = {name: on(f"/job:{name.replace(':', '/task:')}", tf.timestamp) for name in names}
        with tf1.train.MonitoredTrainingSession(
            cluster.target,
            checkpoint_dir=str(tmp_path),
            save_checkpoint_steps=1,
            save_summaries_steps=None,
            config=tf1.ConfigProto(operation_timeout_in_ms=hosts.TIMEOUT_SECONDS * 1000),
        ) as session:
            for name in names:
                before = session.run(train)
                cluster.restart(name, as_stock=False)
                # A stock master may take the code of a step on several tasks from a knock-on error, which the session
                # would not recover from. So the first step runs on the restarted task alone.
                if cluster.is_stock("worker:0"):
                    recover_through(session, probes[name])
                after = session.run(train)
                assert after == before + 1
                assert session.run(total) == after * (after - 1)
