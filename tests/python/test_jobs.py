"""Submitting jobs, and waiting for them."""

import os
import pty

import graphs
import numpy as np
import pytest
from waiting import eventually

import tryst

COUNTING = {"init": "init", "step": "add", "fetch": "count"}


@pytest.fixture
def client(cluster):
    return tryst.connect(cluster.target.removeprefix("grpc://"))


def test_a_job_gives_its_fetches(client, capsys):
    job = client.submit(graphs.COUNTER, **COUNTING, steps=50, feed={"amount": 2}, report=["add"], name="counting")
    assert job.wait() == client.job(job.id).wait() == {"count": 100}
    assert capsys.readouterr() == ("", "")
    status = job.status()
    assert (status.name, status.state, status.steps_done, status.error) == ("counting", "succeeded", 50, None)
    assert status.reports == {"add": 100}
    assert job.id in [listed.id for listed in client.jobs("succeeded")]
    job.delete()
    with pytest.raises(tryst.NotFoundError, match=job.id):
        job.status()


def test_a_saved_model_s_job_computes_its_signature(client, saved_model):
    job = client.submit(saved_model, feed={"x": np.ones((1, 4))})
    assert job.wait()["y"].tolist() == [[3] * 4]
    assert job.status().name == "doubler"


def test_the_command_s_other_flags_are_options(client, saved_model, tmp_path):
    options = {"checkpoint": tmp_path / "saved", "shared_checkpoint": True, "export": tmp_path / "trained"}
    job = client.submit(saved_model, signature="train", step="total", steps=3, **options)
    assert job.wait() == {}
    assert job.status().checkpoint.startswith(str(tmp_path / "saved"))
    assert tryst.load(tmp_path / "trained", "weights")()["w"][0, 0] == 5


def test_a_job_can_run_until_its_input_ends(client):
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph:
        tf.identity(tf.data.make_one_shot_iterator(tf.data.Dataset.range(12)).get_next(), "next")
    job = client.submit(graph.as_graph_def(), step="next", steps="all")
    job.wait()
    assert job.status().steps == 12


def test_a_timeout_ends_the_wait_and_a_cancel_the_job(client):
    job = client.submit(graphs.QUEUE, fetch="dequeue")
    with pytest.raises(tryst.DeadlineExceededError):
        job.wait(0.1)
    assert job.status().state == "running"
    job.cancel()
    with pytest.raises(tryst.CancelledError):
        job.wait()


def test_a_failed_job_raises_its_error(client):
    job = client.submit(graphs.QUEUE, fetch="dequeue", timeout=0.1)
    with pytest.raises(tryst.DeadlineExceededError):
        job.wait()
    assert isinstance(job.status().error, tryst.DeadlineExceededError)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"steps": -1}, ValueError, "^steps: -1"),
        ({"steps": 1.5}, ValueError, "^steps: '1.5'"),
        ({"step": "nope"}, tryst.NotFoundError, "^step nope"),
        ({"init": [3]}, TypeError, "init"),
        ({"feed": {"amount": [1]}}, ValueError, "input 'amount': the shape"),
        ({"checkpoint_every": 0, "checkpoint": "/tmp"}, ValueError, "^checkpoint_every: 0"),
        ({"stepz": 1}, ValueError, "'stepz'"),
    ],
)
def test_a_bad_argument_is_named(client, arguments, error, message):
    with pytest.raises(error, match=message):
        client.submit(graphs.COUNTER, **{**COUNTING, **arguments})


def test_a_master_that_is_not_there_is_named(tryst_cluster):
    tryst_cluster.kill("master")
    with pytest.raises(tryst.UnavailableError, match=f"the master at {tryst_cluster.target.removeprefix('grpc://')}"):
        tryst.connect(tryst_cluster.target).submit(graphs.COUNTER, **COUNTING)


def test_a_job_survives_the_loss_of_its_master_and_its_ps(tmp_path):
    with tryst.local(state_dir=tmp_path / "state") as cluster:
        options = {"steps": 20000, "checkpoint": tmp_path / "saved", "checkpoint_every": 1000}
        job = tryst.connect(cluster.target).submit(graphs.COUNTER, **COUNTING, **options)
        eventually(lambda: job.status().checkpoint)
        cluster.kill("master")
        with pytest.raises(tryst.UnavailableError):
            job.status()
        cluster.restart("ps:0")
        cluster.restart("master")
        assert job.wait() == {"count": 20000}


WAIT = """
    job = tryst.connect(sys.argv[1]).submit(graphs.COUNTER, init="init", step="add", steps=300, report="add")
    job.wait()
"""


def test_a_terminal_shows_a_bar(cluster, run_python):
    reader, terminal = pty.openpty()
    run_python(WAIT, cluster.target, stderr=terminal)
    os.write(terminal, b"end\n")
    with open(reader, newline="\n") as screen:
        shown = screen.readline()
    os.close(terminal)
    assert "\r[####################] step 300/300" in shown
    assert shown.rstrip().endswith("add 300")


def test_a_notebook_shows_a_bar(cluster, run_python):
    notebook = """
    import io
    sys.stderr = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    """
    shown = run_python(notebook + WAIT + "    print(repr(sys.stderr.getvalue()))", cluster.target)
    assert r"\r[####################] step 300/300" in shown
    assert r"\x1b" not in shown


def test_a_log_gets_lines_on_request(client, capsys):
    client.submit(graphs.COUNTER, **COUNTING, steps=100).wait(progress=True)
    assert capsys.readouterr().err.splitlines()[-1].startswith("step 100/100")
