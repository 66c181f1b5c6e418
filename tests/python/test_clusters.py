"""Local clusters, single servers and the pytest plug-in."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import graphs
import pytest
from waiting import eventually, process_state

import tryst


def five(target):
    with tryst.load(graphs.ON_WORKER_1, target=target) as model:
        return model.run(fetch="five")["five"]


def children():
    listings = [f"/proc/self/task/{thread}/children" for thread in os.listdir("/proc/self/task")]
    return set(subprocess.run(["cat", *listings], capture_output=True, text=True, check=False).stdout.split())


def test_a_cluster_s_processes_end_with_its_block():
    with tryst.local(ps=2, workers=2) as cluster:
        assert cluster.target.startswith("grpc://127.0.0.1:")
        assert {job: len(tasks) for job, tasks in cluster.jobs.items()} == {"ps": 2, "worker": 2}
        pids = [cluster.pid(task) for task in cluster.tasks]
        assert len(set(pids)) == 5 and all(map(process_state, pids))
        cluster.freeze("ps:1")
    assert not any(map(process_state, pids))
    assert "stopping" in cluster.log("ps:1")
    with pytest.raises(tryst.FailedPreconditionError, match="closed"):
        cluster.restart("ps:0")


@pytest.mark.tryst_cluster(ps=0, connect_timeout=2)
@pytest.mark.parametrize("end", [tryst.Cluster.kill, tryst.Cluster.stop])
def test_a_task_ends_and_comes_back_at_its_address(tryst_cluster, end):
    assert list(tryst_cluster.jobs) == ["worker"]
    assert five(tryst_cluster.target) == 5
    end(tryst_cluster, "worker:1")
    assert tryst_cluster.pid("worker:1") is None
    with pytest.raises(tryst.UnavailableError, match="task:1"):
        five(tryst_cluster.target)
    with pytest.raises(tryst.FailedPreconditionError, match="worker:1 is not running"):
        tryst_cluster.freeze("worker:1")
    tryst_cluster.restart("worker:1")
    assert five(tryst_cluster.target) == 5
    assert tryst_cluster.log("worker:1").count(f"serving on {tryst_cluster.jobs['worker'][1]}") == 2


@pytest.mark.tryst_cluster(heartbeat_timeout=2)
def test_a_frozen_task_falls_silent(tryst_cluster):
    model = tryst.load(graphs.ON_WORKER_1, target=tryst_cluster.target)
    model.run(fetch="five")
    tryst_cluster.freeze("worker:1")
    assert process_state(tryst_cluster.pid("worker:1")) == "T"
    with pytest.raises(tryst.UnavailableError, match="task:1"):
        model.run(fetch="five")
    tryst_cluster.thaw("worker:1")
    assert five(tryst_cluster.target) == 5


def test_a_cluster_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(tryst.local)
    with started.result() as cluster:
        assert five(cluster.target) == 5


@pytest.mark.parametrize("end", ["pass", "raise SystemExit(1)", "os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_no_process_outlives_python(python, end):
    script = f"""
        import os
        cluster = tryst.local()
        server = tryst.Server.create_local_server()
        cluster.freeze("ps:0")
        print(server._process.pid, *map(cluster.pid, cluster.tasks))
        {end}
    """
    pids = python(script).communicate(timeout=60)[0].split()
    assert len(pids) == 5
    eventually(lambda: not any(map(process_state, pids)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"ps": -1}, ValueError, "^ps: -1"),
        ({"workers": 0}, ValueError, "^workers: 0"),
        ({"workers": 10**6}, ValueError, "^workers: 1000000"),
        ({"ps": "2"}, TypeError, "^ps "),
        ({"memory_limit": "much"}, ValueError, "^memory_limit: 'much'"),
        ({"no_such": 1}, ValueError, "no_such"),
        ({"streams": {}}, TypeError, "streams"),
        ({"plugin": "no/such.so"}, tryst.NotFoundError, "no/such.so"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_no_process(arguments, error, message):
    before = children()
    with pytest.raises(error, match=message):
        tryst.local(**arguments)
    assert not any(map(process_state, children() - before))


def test_an_unknown_task_is_named(cluster):
    with pytest.raises(tryst.NotFoundError, match="'worker:2', only master, ps:0"):
        cluster.kill("worker:2")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.parametrize("form", ["dict", "ClusterSpec", "ClusterDef", "ServerDef", "TF_CONFIG"])
def test_a_server_takes_its_cluster_as_tensorflow_s_does(form, monkeypatch):
    import tensorflow as tf

    jobs = {"worker": {1: free_address()}}
    spec = tf.train.ClusterSpec(jobs)
    if form == "TF_CONFIG":
        monkeypatch.setenv(form, json.dumps({"cluster": jobs, "task": {"type": "worker", "index": 1}}))
    arguments = {
        "dict": [jobs, "worker", 1],
        "ClusterSpec": [spec],
        "ClusterDef": [spec.as_cluster_def(), "worker"],
        "ServerDef": [tf.train.ServerDef(cluster=spec.as_cluster_def(), job_name="worker", task_index=1)],
        "TF_CONFIG": [],
    }
    with tryst.Server(*arguments[form]) as server:
        assert server.target == f"grpc://{jobs['worker'][1]}"
        assert five(server.target) == 5


def test_join_returns_on_a_stop_and_raises_on_a_crash():
    with ThreadPoolExecutor(1) as pool:
        with tryst.Server.create_local_server() as server:
            joined = pool.submit(server.join)
        joined.result()
    server.start()
    os.kill(server._process.pid, signal.SIGKILL)
    with pytest.raises(tryst.UnavailableError, match="signal 9"):
        server.join()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([{"ps": ["127.0.0.1:0"]}, "worker", 0], ValueError, "^job_name"),
        ([{"ps": ["127.0.0.1:0"]}, "ps", 1], tryst.Error, "^task_index"),
        ([{"ps": ["127.0.0.1:1", "127.0.0.1:2"]}], ValueError, "^task_index"),
        ([{"ps": ["no port"]}], ValueError, "^cluster: .*no port"),
        ([{"ps": [object()]}], TypeError, "^cluster"),
        (["ps"], TypeError, "^cluster"),
        ([{"ps": ["127.0.0.1:0"]}, "ps", 0, "mpi"], ValueError, "^protocol"),
        ([{"ps": ["0.0.0.0:0"]}], ValueError, "without TLS"),
    ],
)
def test_a_bad_argument_of_a_server_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        tryst.Server(*arguments)


def test_a_server_whose_port_is_taken_says_so(cluster):
    with pytest.raises(tryst.Error, match=f"{cluster.jobs['ps'][0]}.*in use"):
        tryst.Server(cluster.jobs, "ps", 0)


def test_only_a_failed_test_shows_the_tasks_logs(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "def test_good(tryst_cluster): pass\ndef test_bad(tryst_cluster): tryst_cluster.kill('ps:0'); assert False\n"
    )
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-rA"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert "1 failed, 1 passed" in report
    for task in ("master", "ps:0", "worker:1"):
        assert report.count(f"Captured log of Tryst's {task} ") == 1
    assert "serving on 127.0.0.1:" in report


def test_each_test_can_give_tensorflow_its_own_cluster(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import pytest, tensorflow as tf

@pytest.mark.parametrize("attempt", range(2))
def test_strategy(tryst_cluster, attempt):
    strategy = tf.distribute.ParameterServerStrategy(tryst_cluster.resolver())
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        count = tf.Variable(0)
    assert coordinator.schedule(tf.function(lambda: count.assign_add(2).read_value())).fetch() == 2
    assert "/job:ps" in count.device
""")
    subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, check=True, timeout=120)
