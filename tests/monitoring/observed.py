"""A server, and the ways to look into it."""

import http.client
import json
import re
import subprocess
import tempfile
from pathlib import Path

from hosts import ROOT, TIMEOUT_SECONDS, TRYST, run, wait_for

GRAPH = str(ROOT / "tests/monitoring/decay.pbtxt")
TRAINING = (GRAPH, "--init=init", "--step=train", "--report=loss")
PS = "/job:ps/replica:0/task:0"
WORKER = "/job:worker/replica:0/task:1"
HOSTILE = '<img src=x onerror="document.title=1">\\ \x1b[31m\nπ'


def failure_of(*words):
    """What a command of Tryst that must fail says."""
    done = subprocess.run([TRYST, *words], capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
    assert done.returncode == 1, done
    return done.stderr


class Server:
    def __init__(self, processes, *words):
        self._log = processes.enter_context(tempfile.NamedTemporaryFile("a"))  # noqa: SIM115
        self.process = processes.serve(TRYST, *words, stderr=self._log)
        self.address = self.process.target.removeprefix("grpc://")
        page = re.search(r"the status page is at (\w+://\S+:(\d+)/)", self.log())
        self.url, self.http_port = page.groups() if page else (None, None)

    def log(self):
        return Path(self._log.name).read_text()

    def tryst(self, *words):
        return run(TRYST, *words, "--target", self.address)

    def status(self):
        return json.loads(self.tryst("status", "--json"))

    def status_once(self, condition):
        return wait_for(lambda: condition(status := self.status()) and status, self.status)

    def get_stuck(self, *flags):
        """Submits a job whose step never ends, and returns its id once both of its nodes have waited for a while."""
        job = self.tryst("submit", GRAPH, "--step=stuck", *flags).strip()
        self.status_once(lambda status: {"take", "stuck"} <= long_waiters(status))
        return job

    def request(self, path, method="GET", host="127.0.0.1", tls=None, **options):
        kind, extra = (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
        connection = kind(host, int(self.http_port), timeout=TIMEOUT_SECONDS, **extra)
        connection.request(method, path, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def metrics(self):
        """From 'name{labels}' to its value, after promtool has approved."""
        text = self.request("/metrics").text
        run("promtool", "check", "metrics", input=text)
        samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
        assert len(dict(samples)) == len(samples), "a sample is there twice"
        return {name: float(value) for name, value in samples}


def long_waiters(status):
    return {wait["node"] for task in status["task"] for wait in task["wait"] if wait["seconds"] > 0.2}


def by_name(status):
    return {task["name"]: task for task in status["task"]}
