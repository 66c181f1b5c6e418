"""How a saved model's weights get to the tasks, and how a master keeps those of its jobs."""

import json
import os
import shutil
import signal
from pathlib import Path

import hosts
import numpy as np
import pytest
import tensorflow as tf
from harness import TRYST
from saved_models import TABLE, TRAIN, assert_trained, outputs_after, save_sharded_model
from submitting import Submitter, attempt, tryst

FETCH = ["--fetch=corner", "--fetch=sum", "--fetch=word"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_sharded_model(tmp_path_factory.mktemp("sharded") / "model")


class Master:
    """A master of its own on the shared cluster's tasks."""

    def __init__(self, processes, cluster, *flags, **options):
        self.target = f"127.0.0.1:{processes.free_port()}"
        command = [TRYST, "master", "--cluster", cluster.spec, "--listen", self.target, *map(str, flags)]
        self._start = lambda: processes.serve(*command, **options)
        self.process = self._start()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def start(self):
        self.process = self._start()


@pytest.fixture
def processes():
    with hosts.Processes() as started:
        yield started


def await_file(path):
    hosts.wait_for(Path(path).exists, lambda: f"{path} has not appeared")


def test_weights_reach_tasks_that_cannot_see_the_model(model, cluster_with):
    target = ["--target", cluster_with("--allow-path", "/usr/share").target]
    assert tryst("run", model, *target) == outputs_after(0)
    assert tryst("wait", tryst("submit", model, *target, *TRAIN, *FETCH).strip(), *target) == outputs_after(3)


def test_a_model_needs_its_size_only_once_and_only_on_its_task(tmp_path, cluster_with, processes):
    module = tf.Module()
    module.table = tf.Variable(tf.ones([160, 1 << 18]))
    corner = tf.function(lambda: {"y": tf.gather(module.table, 159)[-1]}, input_signature=[])
    tf.saved_model.save(module, tmp_path / "model", corner)
    master = Master(processes, cluster_with("--memory-limit=200M"), "--memory-limit=64M", "--max-request-size=8M")
    target = ["--target", master.target]
    assert tryst("run", tmp_path / "model", *target, "--fetch=y", "--export", tmp_path / "first") == "y = 1\n"
    job = tryst("submit", tmp_path / "first", *target, "--fetch=y", "--export", tmp_path / "second").strip()
    assert tryst("wait", job, *target) == "y = 1\n"
    assert tf.reduce_all(tf.saved_model.load(tmp_path / "second").table == 1)


def test_a_job_outlives_its_model_and_its_master(model, tmp_path, cluster, processes):
    master = Master(processes, cluster, "--state-dir", tmp_path / "state")
    copy = shutil.copytree(model, tmp_path / "copy")
    flags = ["--init=passed", f"--feed=gate={tmp_path}/gate", *TRAIN, *FETCH, "--export", tmp_path / "out"]
    job = tryst("submit", copy, "--target", master.target, *flags).strip()
    master.kill()
    shutil.rmtree(copy)
    (tmp_path / "state/models/upload-1/variables").mkdir(parents=True)
    master.start()
    assert [path.name for path in (tmp_path / "state/models").iterdir()] == [job]
    (tmp_path / "gate").touch()
    assert tryst("wait", job, "--target", master.target) == outputs_after(3)
    assert_trained(tmp_path / "out", 3)
    assert not list((tmp_path / "state/models").iterdir())


def test_only_unfinished_jobs_keep_a_model(model, tmp_path, cluster, processes):
    jobs = Submitter(Master(processes, cluster, "--state-dir", tmp_path).target, tmp_path)
    flags = ["--fetch=passed", f"--feed=gate={tmp_path}/gate", "--request-id=once"]
    job = jobs.submit(model, *flags)
    assert jobs.submit(model, *flags) == job
    assert "'gate' needs a feed" in jobs.refusal(model, "--fetch=passed")
    assert [path.name for path in (tmp_path / "models").iterdir()] == [job]
    jobs.cancel(job)
    assert not list((tmp_path / "models").iterdir())


def test_a_master_without_a_state_folder_leaves_no_models_behind(model, tmp_path, cluster, processes):
    master = Master(processes, cluster, env=os.environ | {"TMPDIR": str(tmp_path)})
    submit = ["submit", model, "--target", master.target, "--fetch=passed", f"--feed=gate={tmp_path}/gate"]
    tryst(*submit)
    master.kill()
    master.start()
    job = tryst(*submit).strip()
    assert [path.name for path in tmp_path.glob("tryst-models-*/*")] == [job]
    master.process.terminate()
    assert master.process.wait() == 0
    assert not list(tmp_path.glob("tryst-models-*"))


def test_damaged_weights_are_refused_at_submission(model, tmp_path, cluster):
    copy = shutil.copytree(model, tmp_path / "copy")
    largest = max(copy.glob("variables/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes().replace(TABLE[-1].tobytes(), TABLE[0].tobytes()))
    for command in ["submit", "run"]:
        done = attempt(command, copy, "--target", cluster.target)
        assert done.returncode == 1
        assert "'table'" in done.stderr
        assert "checksum" in done.stderr


def test_inspect_reads_no_weights(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    for path in copy.glob("variables/*"):
        path.write_bytes(b"no checkpoint")
    assert json.loads(tryst("inspect", copy, "--json")) == json.loads(tryst("inspect", model, "--json"))


def test_only_the_same_weights_resume_a_checkpoint(model, tmp_path, cluster):
    jobs = Submitter(cluster.target, tmp_path)
    flags = ["--step=train", "--fetch=corner", "--checkpoint", tmp_path / "checkpoints"]
    jobs.run(model, *flags, "--steps=2")
    moved = shutil.copytree(model, tmp_path / "moved")
    job = jobs.wait(jobs.submit(moved, *flags, "--steps=3", "--export", tmp_path / "out"))
    assert (job["state"], job["resumed_step"]) == ("SUCCEEDED", 2)
    assert_trained(tmp_path / "out", 3)
    other = save_sharded_model(tmp_path / "other", np.where(TABLE == 9, 10, TABLE))
    shutil.rmtree(moved / "variables")
    (other / "variables").rename(moved / "variables")
    assert jobs.refusal(moved, *flags, "--steps=4").endswith(": the model's checkpoint 'variables' has changed\n")


def test_shared_weights_are_told_apart_by_their_place(model, tmp_path, cluster):
    jobs = Submitter(cluster.target, tmp_path)
    flags = ["--step=train", "--shared-files", "--checkpoint", tmp_path / "checkpoints"]
    jobs.run(model, *flags)
    assert f"but was {model}/variables" in jobs.refusal(shutil.copytree(model, tmp_path / "other"), *flags, "--steps=2")


@pytest.mark.parametrize("victim", ["master", "ps:1"])
def test_an_interrupted_export_is_finished_by_the_retry(model, tmp_path, cluster, processes, victim):
    """The step needs only ps:0, so a frozen ps:1 holds up nothing before the export."""
    master = Master(processes, cluster, "--state-dir", tmp_path / "state")
    jobs = Submitter(master.target, tmp_path)
    job = jobs.submit(model, "--step=count_after_gate", f"--feed=gate={tmp_path}/gate", "--export", tmp_path / "out")
    await_file(tmp_path / "gate.waiting")
    cluster.tasks["ps:1"].send_signal(signal.SIGSTOP)
    try:
        (tmp_path / "gate").touch()
        await_file(tmp_path / "out.draft-export/tryst-export.lock")
        assert not (tmp_path / "out").exists()
        if victim == "master":
            master.kill()
            master.start()
        else:
            cluster.restart_task(victim)
    finally:
        cluster.tasks["ps:1"].send_signal(signal.SIGCONT)
    ended = jobs.wait(job)
    assert (ended["state"], ended["restarts"] >= 1) == ("SUCCEEDED", True), ended
    assert tf.train.load_variable(str(tmp_path / "out/variables/variables"), "count") == 1
    assert [path.name for path in tmp_path.glob("out*")] == ["out"]


def test_a_retry_replaces_the_export_of_its_own_job(model, tmp_path, cluster, processes):
    master = Master(processes, cluster, "--state-dir", tmp_path / "state")
    jobs = Submitter(master.target, tmp_path)
    job = jobs.submit(model, *TRAIN, "--fetch=passed", f"--feed=gate={tmp_path}/gate", "--export", tmp_path / "out")
    await_file(tmp_path / "gate.waiting")
    master.kill()
    (tmp_path / "out/notes.txt").write_text("mine")
    (tmp_path / "gate").touch()
    master.start()
    assert jobs.results(job) == ["1"]
    assert_trained(tmp_path / "out", 3)
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("exists", [False, True])
def test_a_run_that_is_stopped_while_exporting_blocks_no_other(
    model, tmp_path, cluster, processes, signal_number, exists
):
    out = tmp_path / "out"
    if exists:
        out.mkdir()
    run = ["run", str(model), "--target", cluster.target, f"--export={out}"]
    process = processes.start(TRYST, *run, "--step=count_after_gate", f"--feed=gate={tmp_path}/gate")
    await_file(tmp_path / "gate.waiting")
    cluster.tasks["ps:1"].send_signal(signal.SIGSTOP)
    try:
        (tmp_path / "gate").touch()
        await_file(f"{out}{'' if exists else '.draft-export'}/tryst-export.lock")
        process.send_signal(signal_number)
    finally:
        cluster.tasks["ps:1"].send_signal(signal.SIGCONT)
    assert process.wait() == -signal_number
    if (out / "saved_model.pb").exists():  # The export was quicker than the signal.
        shutil.rmtree(out)
    assert signal_number == signal.SIGKILL or not list(tmp_path.glob("out*/*"))
    tryst(*run, *TRAIN)
    assert_trained(out, 3)
    assert [path.name for path in tmp_path.glob("out*")] == ["out"]
