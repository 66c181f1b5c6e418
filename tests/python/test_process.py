"""How the package behaves within its process: on Ctrl-C, at a fork, at exit, and beside other libraries."""

import os
import subprocess
import sys

import pytest

QUEUE = "model = tryst.load(graphs.QUEUE, target=target); model.run(step='enqueue'); model.run(fetch='dequeue')"
STILL_WORKS = "model.run(step='enqueue'); assert model.run(fetch='dequeue', timeout=60) == {'dequeue': 7}"
CLUSTER = "cluster = tryst.local(); target = cluster.target; client = tryst.connect(target)"
JOB = f"{CLUSTER}; job = client.submit(graphs.QUEUE, fetch='dequeue')"

# Each has what comes before, the call that waits, and what must work afterwards.
WAITS = {
    "embedded step": (f"target = None; {QUEUE}", "model.run(fetch='dequeue')", STILL_WORKS),
    "remote step": (f"{CLUSTER}; {QUEUE}", "model.run(fetch='dequeue')", "model.run(step='enqueue')"),
    "job": (JOB, "job.wait()", "assert job.status().state == 'running'"),
    "job whose master is lost": (
        f"{CLUSTER}; job = client.submit(graphs.COUNTER, init='init', step='add', steps=1 << 40);"
        "sys.stderr = types.SimpleNamespace(write=lambda progress: cluster.kill('master'), flush=int)",
        "job.wait(progress=True)",
        "sys.stderr = sys.__stderr__; cluster.restart('master')",
    ),
    "frozen master": (f"{CLUSTER}; cluster.freeze('master')", "client.jobs()", "cluster.thaw('master')"),
    "request that is stuck in its socket": (
        f"{CLUSTER}; model = tryst.load(graphs.identity('INT8'), target=target); model.run({{'x': 1}}, fetch='y');"
        "x = numpy.zeros(1 << 26, 'int8'); cluster.freeze('master')",
        "model.run({'x': x}, fetch='y')",
        "cluster.thaw('master')",
    ),
    "file that does not come": ("os.mkfifo(sys.argv[1])", "tryst.load(sys.argv[1])", "pass"),
    "server": ("server = tryst.Server.create_local_server()", "server.join()", "tryst.connect(server.target).jobs()"),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(run_python, wait, tmp_path):
    before, call, after = WAITS[wait]
    script = f"""
        import numpy, os, signal, threading, types
        signal.signal(signal.SIGINT, signal.default_int_handler)
        {before}
        try:
            threading.Timer(0.4, os.killpg, [0, signal.SIGINT]).start()
            signal.alarm(15)  # This is less than the time after which a silent server ends the call anyway.
            {call}
        except KeyboardInterrupt:
            print("interrupted")
        {after}
    """
    assert run_python(script, tmp_path / "fifo", start_new_session=True) == "interrupted\n"


def test_a_signal_handler_that_returns_lets_the_call_go_on(run_python):
    script = """
        import signal
        model = tryst.load(graphs.QUEUE)
        signal.signal(signal.SIGALRM, lambda *_: model.run(step="enqueue"))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        print(model.run(fetch="dequeue")["dequeue"])
    """
    assert run_python(script) == "7\n"


@pytest.mark.parametrize("grpc_forks", ["0", "1"])
def test_a_fork_is_told_what_is_wrong_and_harms_nothing(run_python, grpc_forks):
    script = """
        import os
        cluster = tryst.local()
        client = tryst.connect(cluster.target)
        models = [tryst.load(graphs.QUEUE), tryst.load(graphs.QUEUE, target=client)]
        seven = models[0].run(fetch="seven")
        if os.fork() == 0:
            calls = [client.jobs, lambda: tryst.load(graphs.QUEUE), lambda: cluster.kill("ps:0")]
            for call in [*calls, lambda: models[0].run(fetch="seven"), lambda: models[1].run(fetch="seven")]:
                try:
                    call()
                except tryst.FailedPreconditionError as error:
                    print(error)
            sys.exit(int(seven["seven"]))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        assert all(model.run(fetch="seven") == seven for model in models) and cluster.pid("ps:0")
    """
    lines = run_python(script, env={**os.environ, "GRPC_ENABLE_FORK_SUPPORT": grpc_forks}).splitlines()
    assert len(lines) == 5 and all("is a fork" in line for line in lines)
    assert "'spawn'" in lines[0]


def test_a_fork_before_the_first_use_works(run_python):
    script = """
        import os
        from tryst import load
        with tryst.local() as cluster:
            child = os.fork()
            if child == 0:
                sys.exit(int(load(graphs.QUEUE, target=cluster.target).run(fetch="seven")["seven"]))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), len(tryst.connect(cluster.target).jobs()))
    """
    assert run_python(script) == "7 0\n"


def test_python_can_end_while_threads_are_in_calls(run_python, saved_model):
    script = """
        import numpy, threading, time
        def repeat(call):
            try:
                while True: call()
            except tryst.CancelledError: pass
        queue, model, x = tryst.load(graphs.QUEUE), tryst.load(sys.argv[1]), numpy.ones((1 << 20, 4), "float32")
        for call in [lambda: queue.run(fetch="dequeue"), lambda: model(x=x), lambda: model(x=x[:1])]:
            threading.Thread(target=repeat, args=[call], daemon=True).start()
        time.sleep(0.2)
    """
    assert run_python(script, saved_model) == ""


def test_importing_loads_nothing_heavy(run_python):
    assert run_python("tryst.local; print({'numpy', 'tensorflow', 'grpc'} & set(sys.modules))") == "set()\n"


USES = {
    "tryst": """
        import graphs, sys, tryst
        model = tryst.load(sys.argv[1])
        model(x=[[1] * 4])
    """,
    "others": """
        import grpc, tensorflow as tf
        tf.linalg.eigvalsh(tf.eye(40) @ tf.eye(40))
    """,
}


@pytest.mark.parametrize("order", [("tryst", "others"), ("others", "tryst")], ids="-".join)
def test_it_works_beside_tensorflow_and_grpcio(run_python, saved_model, order, tmp_path):
    certs = [sys.executable, "-m", "tryst", "certs", "--cluster", "worker=127.0.0.1:1", "--out", tmp_path]
    subprocess.run(certs, check=True)
    both = """
        x = tf.random.normal([300, 4])
        reference = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
        tf.debugging.assert_near(model(x=x)["y"], reference(x=x)["y"])
        square = tf.transpose(x) @ x
        values = tryst.load(sys.argv[1], "eigenvalues")(x=square)["y"]
        tf.debugging.assert_near(values, tf.linalg.eigvalsh(square), 1e-4)
        assert tryst.load(sys.argv[1], "text")(x="caat")["y"] == b"cbt"
        tls = {"tls_cert": f"{sys.argv[2]}/worker-0.pem", "tls_key": f"{sys.argv[2]}/worker-0.key"}
        with tryst.local(**tls, tls_ca=f"{sys.argv[2]}/ca.pem") as cluster:
            assert tryst.connect(cluster.target, **tls, tls_ca=f"{sys.argv[2]}/ca.pem").jobs() == []
        with tryst.local() as cluster, grpc.insecure_channel(cluster.jobs["ps"][0]) as channel:
            assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\\x08\\x01"
            with tf.Graph().as_default(), tf.compat.v1.Session(cluster.target) as session:
                assert session.run(tf.constant(1) + 1) == 2
            print(tryst.connect(cluster.target).submit(graphs.ON_WORKER_1, fetch="five").wait()["five"])
    """
    assert run_python("".join(USES[name] for name in order) + both, saved_model, tmp_path, imports="") == "5\n"
