"""The job commands, for tests that build their graphs with TensorFlow."""

import itertools
import json
import subprocess
import time

import tensorflow as tf
from harness import TIMEOUT_SECONDS, TRYST

FOREVER = 1 << 60


def attempt(*words):
    command = [TRYST, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)


def tryst(*words):
    done = attempt(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Submitter:
    """Gives jobs to one master. A graph is a path, a `tf.Graph` or a `GraphDef`."""

    def __init__(self, target, folder):
        self.target = target
        self._paths = (folder / f"graph{number}.pb" for number in itertools.count())
        self._jobs = []

    def _path_of(self, graph):
        if isinstance(graph, tf.Graph):
            graph = graph.as_graph_def()
        if not isinstance(graph, tf.compat.v1.GraphDef):
            return graph
        path = next(self._paths)
        path.write_bytes(graph.SerializeToString())
        return path

    def submit(self, graph, *flags):
        self._jobs.append(tryst("submit", self._path_of(graph), "--target", self.target, *flags).strip())
        return self._jobs[-1]

    def refusal(self, graph, *flags):
        done = attempt("submit", self._path_of(graph), "--target", self.target, *flags)
        assert done.returncode == 1, done.stdout
        return done.stderr

    def wait(self, job):
        """Gives the job once it has ended, in whatever way."""
        return json.loads(attempt("wait", job, "--target", self.target, "--json").stdout)

    def results(self, job):
        ended = self.wait(job)
        assert ended["state"] == "SUCCEEDED", ended
        return [result["text"] for result in ended.get("result", [])]

    def fetch(self, job, name, path):
        tryst("wait", job, "--target", self.target, "--fetch", f"{name}={path}")

    def run(self, graph, *flags):
        return self.results(self.submit(graph, *flags))

    def error(self, job):
        ended = self.wait(job)
        assert ended["state"] == "FAILED", ended
        return ended["error"]

    def await_step(self, job, step, restarts=0):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            (now,) = json.loads(tryst("jobs", "--id", job, "--target", self.target, "--json"))
            if int(now.get("step", 0)) >= step and now.get("restarts", 0) >= restarts:
                return
            assert now["state"] in {"QUEUED", "RUNNING"}, now
            assert time.monotonic() < deadline, now

    def cancel(self, job):
        tryst("cancel", job, "--target", self.target)

    def close(self):
        for job in self._jobs:
            attempt("cancel", job, "--target", self.target)
