"""Jobs whose checkpoints are in the store."""

import itertools
import json
import subprocess
from pathlib import Path

import hosts
import numpy as np
import tensorflow as tf
from relay import CUT, Gate, error, first
from store import Folder

ROOT = Path(__file__).resolve().parents[2]
STATE = (ROOT / "tests/services/jobs/folders/state.pbtxt", "--init=init", "--step=train", "--fetch=entries:1")


class Cluster:
    def __init__(self, processes, state_folder, ps_count=1, worker_count=1):
        self._processes = processes
        counts = {"ps": ps_count, "worker": worker_count}
        jobs = {job: [f"127.0.0.1:{processes.free_port()}" for _ in range(count)] for job, count in counts.items()}
        spec = "--cluster=" + ";".join(f"{job}={','.join(addresses)}" for job, addresses in jobs.items())
        self.target = f"127.0.0.1:{processes.free_port()}"
        self._commands = {"master": ("master", spec, f"--listen={self.target}", f"--state-dir={state_folder}")}
        for job, count in counts.items():
            self._commands |= {f"{job}:{i}": ("worker", spec, f"--task={job}:{i}") for i in range(count)}
        self._servers = {}
        self.start(*self._commands)

    def start(self, *names):
        for name in names:
            self._servers[name] = self._processes.serve(hosts.TRYST, *self._commands[name])

    def kill(self, *names):
        for name in names:
            self._servers[name].kill()
            self._servers[name].wait()

    def tryst(self, *words):
        return hosts.run(hosts.TRYST, *words, "--target", self.target).strip()

    def run(self, *words):
        return self.tryst("wait", self.tryst("submit", *words))

    def job(self, job):
        return json.loads(self.tryst("jobs", "--id", job, "--json"))[0]

    def error(self, *words):
        """Gives the reason for which a job is refused or fails."""
        command = [hosts.TRYST, "submit", *words, "--target", self.target]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if not done.returncode:
            command = [hosts.TRYST, "wait", done.stdout.strip(), "--target", self.target]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 1
        return done.stderr


def test_the_demos_job_resumes_from_a_bucket_after_its_master_and_a_ps_are_killed(processes, folder, relay, tmp_path):
    cluster = Cluster(processes, tmp_path / "state", ps_count=2, worker_count=2)
    demo = (
        ROOT / "examples/fashion_mnist/model.pbtxt",
        "--init=init",
        "--step=train",
        "--steps=300",
        "--fetch=w2/read",
    )
    cluster.tryst("wait", cluster.tryst("submit", *demo), f"--fetch=w2/read={tmp_path}/expected.npy")

    gate = Gate()
    relay.rule = lambda request: gate(request) if "job.ckpt-200.data-00001" in request.path else None
    job = cluster.tryst("submit", *demo, "--checkpoint", folder.url, "--checkpoint-every=100")
    gate.await_request()
    cluster.kill("master", "ps:0")
    relay.reset()
    gate.open(CUT)
    cluster.start("master", "ps:0")
    cluster.tryst("wait", job, f"--fetch=w2/read={tmp_path}/resumed.npy")

    assert (cluster.job(job)["resumed_step"], cluster.job(job)["checkpoint"]) == (100, folder / "job.ckpt-300")
    np.testing.assert_array_equal(np.load(tmp_path / "resumed.npy"), np.load(tmp_path / "expected.npy"))
    stored = tf.train.load_variable(str(folder.download(tmp_path / "copy")), "w2/variable")
    np.testing.assert_array_equal(stored, np.load(tmp_path / "expected.npy"))
    assert folder.uploads() == []


def test_a_kill_at_any_change_of_the_store_leaves_a_whole_checkpoint(processes, store, folder, relay, tmp_path):
    cluster = Cluster(processes, tmp_path / "state")
    expected = cluster.run(*STATE, "--steps=6")
    for number in itertools.count():
        saved = Folder(store, f"{folder.url.rpartition('/')[2]}/{number}")
        saving = ("--checkpoint", saved.url, "--checkpoint-keep=1")
        relay.reset()
        cluster.run(*STATE, "--steps=3", *saving)
        changes, gate = itertools.count(), Gate()

        def hold(request, changes=changes, gate=gate, number=number):
            is_change = request.method not in ("GET", "HEAD") and "draft" not in request.path
            return gate(request) if is_change and next(changes) == number else None

        relay.rule = hold
        job = cluster.tryst("submit", *STATE, "--steps=6", *saving)
        hosts.wait_for(lambda g=gate, j=job: g.is_reached() or cluster.job(j)["state"] == "SUCCEEDED", processes.log)
        if gate.is_reached():
            cluster.kill("master", "worker:0")
            gate.open(CUT)
            cluster.start("master", "worker:0")
        assert cluster.tryst("wait", job) == expected
        assert cluster.job(job)["resumed_step"] in (3, 6)
        files = [name for name in saved.names() if name != "job.lock"]
        assert files == ["checkpoint", *(f"job.ckpt-6.data-0000{i}-of-00002" for i in range(2)), "job.ckpt-6.index"]
        if not gate.is_reached():
            break
    assert number > 7


def test_a_shard_that_an_earlier_attempt_finishes_late_does_no_harm(processes, folder, relay, tmp_path):
    cluster = Cluster(processes, tmp_path / "state")

    def write_first(_request):
        folder.write("job.ckpt-3.data-00001-of-00002", b"from a task that was frozen")

    relay.rule = first(1, lambda request: request.method == "PUT" and "data-00001" in request.path, write_first)
    job = cluster.tryst("submit", *STATE, "--steps=3", "--checkpoint", folder.url)
    cluster.tryst("wait", job)
    assert cluster.job(job)["restarts"] == 1
    assert cluster.run(*STATE, "--steps=6", "--checkpoint", folder.url) == cluster.run(*STATE, "--steps=6")


def test_a_folder_that_cannot_be_used_is_refused(processes, folder, relay, tmp_path):
    clusters = [Cluster(processes, tmp_path / name) for name in ("first", "second")]
    flags = (*STATE, "--steps=3", "--checkpoint", folder.url)
    relay.rule = lambda request: error(403, "AccessDenied") if request.method == "PUT" else None
    assert "AccessDenied" in clusters[0].error(*flags)
    assert json.loads(clusters[0].tryst("jobs", "--json")) == []

    gate = Gate()
    relay.rule = first(1, lambda request: "data-00001" in request.path, gate)
    job = clusters[0].tryst("submit", *flags)
    gate.await_request()
    assert "another job is using" in clusters[1].error(*flags, "--retries=0")
    gate.open()
    assert clusters[0].tryst("wait", job) == clusters[1].run(*flags)
