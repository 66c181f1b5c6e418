"""Clusters in which each task is either a `tryst worker` or TensorFlow's own server."""

import ctypes
import json
import multiprocessing
import os
import signal
import socket
from contextlib import contextmanager

import hosts
import tensorflow as tf

tf1 = tf.compat.v1

PS_0, PS_1, WORKER_0, WORKER_1 = DEVICES = [
    f"/job:{job}/replica:0/task:{index}" for job in ("ps", "worker") for index in range(2)
]
TRYST_PS, STOCK_PS = PS_0, PS_1

_SET_PARENT_DEATH_SIGNAL = 1

# Importing TensorFlow takes seconds, so each stock server is a fork of a process that has done only that.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tensorflow"])


def _serve(jobs, job, index):
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    tf.distribute.Server(jobs, job, index).join()


class MixedCluster(hosts.Processes):
    """Tasks are named like "ps:0". Leaving it fails unless the Tryst tasks then end cleanly."""

    def __init__(self, stock, *flags, tasks=("ps:0", "ps:1", "worker:0", "worker:1")):
        super().__init__()
        self._flags = flags
        self._stock = {}
        self._tryst = {}
        self.addresses = {name: f"127.0.0.1:{self.free_port()}" for name in tasks}
        self.jobs = {}
        for name, address in self.addresses.items():
            job, index = name.split(":")
            self.jobs.setdefault(job, {})[int(index)] = address
        self.target = f"grpc://{self.addresses['worker:0']}"
        for name in tasks:
            self._launch(name, name in stock)
        self._await_tasks()

    def __exit__(self, *failure):
        try:
            for task in self._tryst.values():
                task.terminate()
            statuses = {name: task.wait(hosts.TIMEOUT_SECONDS) for name, task in self._tryst.items()}
            assert failure[0] or not any(statuses.values()), f"{statuses}\n{self.log()}"
        finally:
            for name in list(self._stock):
                self.kill(name)
            super().__exit__(*failure)

    @contextmanager
    def session(self, **config):
        """For a new default graph. It has its own variables and a deadline, unless `config` says otherwise."""
        config = {"isolate_session_state": True, "operation_timeout_in_ms": hosts.TIMEOUT_SECONDS * 1000} | config
        with tf.Graph().as_default(), tf1.Session(self.target, config=tf1.ConfigProto(**config)) as session:
            yield session

    def is_stock(self, name):
        return name in self._stock

    def pid(self, name):
        return (self._stock | self._tryst)[name].pid

    def peers_of(self, name):
        """As `tryst status` lists them for a Tryst task."""
        status = json.loads(hosts.run(hosts.TRYST, "status", "--json", "--target", self.addresses[name]))
        return status["task"][0].get("peer", [])

    def kill(self, name):
        os.kill(self.pid(name), signal.SIGKILL)
        if name in self._stock:
            self._stock.pop(name).join()
        else:
            self._tryst.pop(name).wait()

    def restart(self, name, *, as_stock):
        if name in self._stock | self._tryst:
            self.kill(name)
        self._launch(name, as_stock)
        self._await_tasks()

    def _launch(self, name, as_stock):
        if as_stock:
            job, index = name.split(":")
            self._stock[name] = _forks.Process(target=_serve, args=(self.jobs, job, int(index)), daemon=True)
            self._stock[name].start()
        else:
            spec = ";".join(
                f"{job}={','.join(f'{index}@{address}' for index, address in members.items())}"
                for job, members in self.jobs.items()
            )
            self._tryst[name] = self.start(hosts.TRYST, "worker", "--cluster", spec, "--task", name, *self._flags)

    def _await_tasks(self):
        for name in self._stock | self._tryst:
            hosts.wait_for(lambda name=name: _is_listening(self.addresses[name]), self.log)


def _is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def on(device, function, *arguments, **options):
    with tf.device(device):
        return function(*arguments, **options)
