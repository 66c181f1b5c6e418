"""Jobs, as TensorFlow and plain grpcio see them."""

import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, TIMEOUT_SECONDS, TRYST, tf1
from submitting import tryst

EXAMPLE = ROOT / "examples/python/submit_job.py"


def run_job(target, graph, *flags):
    job = tryst("submit", graph, "--target", target, *flags).strip()
    return json.loads(tryst("wait", job, "--target", target, "--json"))


@pytest.fixture
def jobs(cluster):
    with grpc.insecure_channel(cluster.jobs["worker"][0]) as channel:
        yield runpy.run_path(str(EXAMPLE))["Jobs"](channel)


@pytest.fixture
def master_with(cluster):
    with ExitStack() as stack:

        def start(*flags):
            command = [TRYST, "master", "--cluster", cluster.spec, "--listen", "127.0.0.1:0", *flags]
            master = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(master.terminate)
            start.pid = master.pid
            return master.stdout.readline().strip()

        yield start


def save_graph(graph, folder):
    return tf.io.write_graph(graph, str(folder), "graph.pb", as_text=False)


@pytest.mark.parametrize("use_resource", [False, True])
def test_tensorflow_restores_what_a_resumed_job_has_trained(cluster, tmp_path, rng, use_resource):
    with tf.Graph().as_default() as graph, tf1.variable_scope("model", use_resource=use_resource):
        with tf.device("/job:ps/task:0"):
            weights = tf1.get_variable("w", initializer=rng.normal(size=[5, 3]).astype(np.float32))
            log = tf1.get_variable("log", initializer=[b"\0\xff", b""], trainable=False)
        with tf.device("/job:ps/task:1"):
            bias = tf1.get_variable("b", initializer=np.zeros(3, np.float32))
        loss = tf.reduce_mean(tf.square(rng.normal(size=[8, 5]).astype(np.float32) @ weights + bias - 1))
        update = tf1.train.AdamOptimizer(0.1).minimize(loss, tf1.train.get_or_create_global_step())
        train = tf.group(update, tf1.assign(log, log + b"x"), name="train")
        init = tf1.global_variables_initializer()
        reads = [variable.read_value().name for variable in tf1.global_variables()]
        path = save_graph(graph, tmp_path)
        meta_graph = tf1.train.export_meta_graph(clear_devices=True)

    folder = tmp_path / "checkpoints"
    flags = ["--init", init.name, "--step", train.name, "--checkpoint", folder, "--checkpoint-every", 4]
    run_job(cluster.target, path, *flags, "--steps", 9)
    job = run_job(cluster.target, path, *flags, "--steps", 14)
    assert job["resumed_step"] == 9
    assert tf.train.latest_checkpoint(folder) == job["checkpoint"]
    assert tf.train.get_checkpoint_state(str(folder)).all_model_checkpoint_paths == [
        f"{folder}/job.ckpt-{step}" for step in (9, 12, 14)
    ]

    with tf.Graph().as_default(), tf1.Session() as session:
        saver = tf1.train.import_meta_graph(meta_graph)
        session.run(init.name)
        for _ in range(14):
            session.run(train.name)
        expected = session.run(reads)
        session.run(init.name)
        saver.restore(session, job["checkpoint"])
        for got, wanted in zip(session.run(reads), expected, strict=True):
            if got.dtype == object:
                assert list(got) == list(wanted)
            else:
                np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5)


def test_a_model_may_be_larger_than_the_masters_memory(master_with, tmp_path):
    with tf.Graph().as_default() as graph, tf.device("/job:ps/task:0"):
        parts = [tf1.Variable(tf.fill([1 << 18], float(i)), name=f"part{i}") for i in range(12)]
        tf.group([part.assign_add(tf.ones_like(part)) for part in parts], name="grow")
        tf1.global_variables_initializer()
    path = save_graph(graph, tmp_path)
    target = master_with("--memory-limit", "8M")
    flags = ["--init", "init", "--step", "grow", "--checkpoint", tmp_path / "checkpoints"]
    run_job(target, path, *flags, "--steps", 2)
    job = run_job(target, path, *flags, "--steps", 3)
    assert job["resumed_step"] == 2
    reader = tf.train.load_checkpoint(job["checkpoint"])
    for i in range(12):
        np.testing.assert_array_equal(reader.get_tensor(f"part{i}"), np.full(1 << 18, i + 3.0))
    assert not list(tmp_path.glob("checkpoints/*part*"))


@pytest.mark.parametrize("has_folder", [False, True])
def test_results_stay_whole_and_out_of_the_masters_memory(master_with, tmp_path, has_folder):
    with tf.Graph().as_default() as graph:
        tf.fill([1 << 20], tf1.placeholder(tf.int32, [], name="x"), name="y")  # 4 MiB
    path = save_graph(graph, tmp_path)
    target = master_with("--memory-limit", "32M", *(["--state-dir", tmp_path / "state"] if has_folder else []))

    def anonymous_mib():
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{master_with.pid}/status").read_text())[1]) >> 10

    def check(job, x):
        tryst("wait", job, "--target", target, "--fetch", f"y={tmp_path}/y.npy")
        assert (np.load(tmp_path / "y.npy") == x).all()

    def run(x):
        job = tryst("submit", path, "--target", target, "--feed", f"x={x}", "--fetch", "y").strip()
        check(job, x)
        return job

    early = [run(x) for x in range(4)]
    before = anonymous_mib()
    for x in range(4, 24):
        run(x)
    assert anonymous_mib() - before < 32
    check(early[1], 1)


def test_a_saved_model_trains_by_its_signature_after_its_folder_is_gone(cluster, tmp_path):
    model = tf.Module()
    model.total = tf.Variable([10.0, 20.0])

    @tf.function(input_signature=[tf.TensorSpec([2], name="amount")])
    def add(amount):
        return {"first": model.total.assign_add(amount)[0], "total": model.total.read_value()}

    tf.saved_model.save(model, str(tmp_path / "model"), signatures={"add": add})
    flags = ["--signature", "add", "--feed", "amount=[1, 2]", "--step", "first", "--report", "first", "--steps", 5]
    flags += ["--fetch", "total", "--checkpoint", tmp_path / "checkpoints", "--target", cluster.target]
    job = tryst("submit", tmp_path / "model", *flags).strip()
    (tmp_path / "model").rename(tmp_path / "elsewhere")
    assert tryst("wait", job, "--target", cluster.target, "--fetch", f"total={tmp_path}/total.npy") == ""
    np.testing.assert_array_equal(np.load(tmp_path / "total.npy"), [16, 32])  # The fetch is one more call.
    np.testing.assert_array_equal(tf.train.load_variable(str(tmp_path / "checkpoints"), "Variable"), [15, 30])


def test_simultaneous_submissions_of_one_request_make_one_job(jobs, tmp_path):
    spec = {"graph_text": "node { name: 'x' op: 'NoOp' }", "step": ["x"], "checkpoint": {"folder": str(tmp_path)}}
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: jobs.call("Submit", spec=spec, request_id=str(tmp_path)).id, range(24)))
    assert len(ids) == 1
    last = list(jobs.call("Watch", id=ids.pop()))[-1]
    assert (last.state, last.restarts) == (last.SUCCEEDED, 0)


def test_many_watchers_take_no_threads_and_all_hear_the_end(cluster, jobs):
    def thread_count():
        return len(list(Path(f"/proc/{cluster.tasks['worker:0'].pid}/task").iterdir()))

    graph = "node { name: 'x' op: 'NoOp' device: '/job:ps' }"
    job = jobs.call("Submit", spec={"graph_text": graph, "step": ["x"], "steps": 1 << 60})
    first = jobs.call("Watch", id=job.id)
    next(news for news in first if news.step)
    before = thread_count()
    watchers = [jobs.call("Watch", id=job.id) for _ in range(100)]
    assert all(next(watcher).state == job.RUNNING for watcher in watchers)
    assert thread_count() < before + 10
    first.cancel()
    jobs.call("Cancel", id=job.id)
    assert all(list(watcher)[-1].state == job.CANCELLED for watcher in watchers)


def test_a_text_that_is_not_utf8_cannot_spoil_the_list(cluster, jobs):
    command = [TRYST, "submit", ROOT / "tests/services/jobs/counter.pbtxt", "--target", cluster.target]
    refused = subprocess.run([*command, "--fetch", "one", "--name", b"\xff"], capture_output=True, check=False)
    assert b"is not UTF-8" in refused.stderr
    job = subprocess.check_output([*command, "--fetch", "found", "--feed", b"gate=\xff://x"], text=True).strip()
    assert "?://x" in list(jobs.call("Watch", id=job))[-1].error
    assert jobs.call("List").job[0].id == job


def test_the_example_trains_the_demos_model(cluster):
    output = subprocess.check_output(
        [sys.executable, EXAMPLE, cluster.target, "--steps", "100"], text=True, timeout=TIMEOUT_SECONDS
    )
    name, value = output.split(" = ")
    assert name == "accuracy"
    assert float(value) > 0.7
