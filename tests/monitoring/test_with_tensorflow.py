"""Steps that TensorFlow's own client and master run."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import TRYST, run
from observed import PS, WORKER, Server, by_name, long_waiters


@pytest.fixture
def tf():
    import tensorflow.compat.v1 as tf  # Here, so that running only the other files spares the time.

    with tf.Graph().as_default():
        yield tf


def needs_many_tensors(tf):
    """A node on the worker that has 99 of its inputs from the ps at once, and the last when `release` has run."""
    with tf.device(PS):
        queue = tf.queue.FIFOQueue(1, tf.float32)
        terms = [tf.random.uniform([]) for _ in range(99)] + [queue.dequeue(name="take")]
        release = queue.enqueue(1.0)
    with tf.device(WORKER):
        return tf.add_n(terms, name="stuck"), release


@pytest.mark.parametrize("master", ["tryst", "stock"])
def test_the_one_receive_of_a_hundred_that_waits_is_found(processes, tf, master):
    ps, first, second = (f"127.0.0.1:{processes.free_port()}" for _ in range(3))
    spec = f"--cluster=ps={ps};worker={first},{second}"
    watched = Server(processes, "worker", spec, "--task=ps:0")
    Server(processes, "worker", spec, "--task=worker:1")
    if master == "stock":
        target = tf.distribute.Server({"ps": [ps], "worker": [first, second]}, "worker", 0).target
    else:
        target = Server(processes, "worker", spec, "--task=worker:0").process.target
    stuck, release = needs_many_tensors(tf)
    config = tf.ConfigProto()
    config.experimental.session_metadata.name = "sums"
    with ThreadPoolExecutor() as pool, tf.Session(target, config=config) as session:
        result = pool.submit(session.run, stuck)
        status = watched.status_once(
            lambda status: len(by_name(status)[WORKER]["wait"]) == 1 and long_waiters(status) == {"take", "stuck"}
        )
        (wait,) = by_name(status)[WORKER]["wait"]
        assert (wait["tensor"].removesuffix(":0"), wait["sender"]) == ("take", PS)
        named = [step["session"] for task in status["task"] for step in task["live_step"]]
        assert named == (["sums"] if master == "tryst" else [])
        session.run(release)
        assert result.result() > 1


def build_loop(tf, iterations):
    def body(count):
        with tf.device(PS):
            return count + 1

    with tf.device(WORKER):
        return tf.while_loop(lambda count: count < iterations, body, [tf.constant(0)], name="loop")


def test_each_iteration_has_arrows_of_its_own(tf, tmp_path):
    result = build_loop(tf, 20)
    graph = tf.io.write_graph(tf.get_default_graph(), str(tmp_path), "loop.pb", as_text=False)
    run(TRYST, "run", graph, "--fetch", result.name, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    starts = Counter((event["tid"], event["ts"]) for event in events if event["ph"] == "s")
    assert len(starts) >= 2 * 20
    assert starts.total() == sum(event.get("cat") == "_Send" for event in events) - 1  # The fetch is a send too.


def test_a_sample_is_cut_short_and_stays_with_the_master(cluster, tf):
    result = build_loop(tf, 2000)
    metadata = tf.RunMetadata()
    with tf.Session(cluster.process.target) as session:
        cluster.status()
        assert session.run(result, options=tf.RunOptions(output_partition_graphs=True), run_metadata=metadata) == 2000
    assert metadata.partition_graphs and not metadata.step_stats.dev_stats
    timeline = cluster.status()["timeline"]
    assert timeline["is_cut"]
    assert sum(len(lane["span"]) for lane in timeline["lane"] if lane["task"] == WORKER) == 2000
