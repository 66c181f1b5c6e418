"""A cluster of real processes on this machine, whose tasks a test can kill, freeze and restart."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import json
import os
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from typing import IO, Any

from tryst import _arguments
from tryst._arguments import Option
from tryst._errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from tryst._process import Process, reserve_port, stop_all

MASTER = "master"
_MASTER_OPTIONS = ("listen", "http", "state_dir", "max_jobs", "plaintext_clients")
_MAX_TASKS_PER_JOB = 64


class Cluster:
    """A master and its tasks. `tryst.local` makes one. A task is named as "worker:1", and the master as "master"."""

    target: str
    """The master, as "grpc://HOST:PORT"."""

    jobs: dict[str, list[str]]
    """The tasks' addresses, as `tf.train.ClusterSpec` takes them."""

    def __init__(self, sizes: Mapping[str, int], options: Mapping[str, Option]) -> None:
        self._options = options
        self._lock = threading.RLock()  # Lets only one thread at a time start or end processes.
        self._resources = contextlib.ExitStack()
        self._processes: dict[str, Process] = {}
        self._logs: dict[str, IO[bytes]] = {}
        self._final_logs: dict[str, str] | None = None  # Set once the cluster is closed.
        self._has_given_resolver = False
        self._owner = os.getpid()
        atexit.register(self.close)
        try:
            self.jobs = {job: [self._reserve_port() for _ in range(size)] for job, size in sizes.items() if size}
            self._spec = ";".join(f"{job}={','.join(addresses)}" for job, addresses in self.jobs.items())
            self._listen = options.get("listen") or self._reserve_port()
            names = [MASTER, *(f"{job}:{index}" for job in self.jobs for index in range(sizes[job]))]
            for name in names:
                self._logs[name] = self._resources.enter_context(tempfile.TemporaryFile("a+b", buffering=0))  # noqa: SIM115
                self._start(name)
            self.target, *_ = [process.await_target() for process in self._processes.values()]
            self._listen = self.target
        except BaseException:
            self.close()
            raise

    @property
    def tasks(self) -> list[str]:
        """The names of the master and the tasks."""
        return list(self._processes)

    def kill(self, task: str) -> None:
        """Ends a task with SIGKILL, as a crash does, and returns once it is gone."""
        with self._control(task) as process:
            process.send(signal.SIGKILL)
            process.wait()

    def stop(self, task: str) -> None:
        """Ends a task with SIGTERM, as an eviction does, and returns once it is gone."""
        with self._control(task) as process:
            stop_all([process])

    def restart(self, task: str) -> None:
        """Starts a task anew at its address, and returns once it serves. If it is still there, it is killed first."""
        with self._control(task):
            self.kill(task)
            self._start(task).await_target()

    def freeze(self, task: str) -> None:
        """Suspends a task. Its connections stay open and fall silent, as when its machine hangs or is cut off."""
        with self._control(task, must_live=True) as process:
            process.freeze()

    def thaw(self, task: str) -> None:
        """Lets a frozen task go on."""
        with self._control(task, must_live=True) as process:
            process.send(signal.SIGCONT)

    def pid(self, task: str) -> int | None:
        """Gives the id of the task's process, or None if that has ended."""
        process = self._find(task)
        return None if process.has_ended else process.pid

    def log(self, task: str) -> str:
        """Gives all that the task has logged, through all its restarts. This works after `close` too."""
        self._find(task)
        with self._lock:
            if self._final_logs is not None:
                return self._final_logs[task]
            descriptor = self._logs[task].fileno()
            return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def resolver(self) -> Any:
        """Gives a TensorFlow cluster resolver, as for `ParameterServerStrategy`. This imports TensorFlow."""
        tf = importlib.import_module("tensorflow")
        self._has_given_resolver = True
        spec = tf.train.ClusterSpec(self.jobs)
        return tf.distribute.cluster_resolver.SimpleClusterResolver(spec, master=self.target, rpc_layer="grpc")

    def tf_config(self) -> str:
        """Gives the value of TF_CONFIG for a script that is the cluster's chief, with a free port for the chief."""
        with self._control(MASTER), reserve_port() as probe:
            chief = [f"127.0.0.1:{probe.getsockname()[1]}"]
        return json.dumps({"cluster": {**self.jobs, "chief": chief}, "task": {"type": "chief", "index": 0}})

    def close(self) -> None:
        """Stops all the processes, and returns once they are gone. In a fork, this leaves them to the parent."""
        if os.getpid() != self._owner:
            return
        with self._lock:
            stop_all(self._processes.values())
            self._final_logs = {name: self.log(name) for name in self._processes}
            self._resources.close()
            atexit.unregister(self.close)

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tryst.Cluster at {self.target} with {', '.join(self.tasks[1:])}>"

    def _reserve_port(self) -> str:
        return f"127.0.0.1:{self._resources.enter_context(reserve_port()).getsockname()[1]}"

    def _start(self, name: str) -> Process:
        if name == MASTER:
            command, options = "master", {**self._options, "listen": self._listen}
        else:
            shared = {keyword: value for keyword, value in self._options.items() if keyword not in _MASTER_OPTIONS}
            command, options = "worker", {**shared, "task": name}
        self._processes[name] = Process(name, command, {**options, "cluster": self._spec}, self._logs[name])
        return self._processes[name]

    def _find(self, task: str) -> Process:
        if not isinstance(task, str):
            raise TypeError(f"task must be a name such as 'worker:0', not {type(task).__name__}")
        if task not in self._processes:
            raise NotFoundError(f"the cluster has no task {task!r}, only {', '.join(self._processes)}")
        return self._processes[task]

    @contextlib.contextmanager
    def _control(self, task: str, must_live: bool = False) -> Iterator[Process]:
        self._find(task).check_ours()
        with self._lock:
            process = self._processes[task]
            if self._final_logs is not None:
                raise FailedPreconditionError("the cluster has been closed")
            if must_live and process.has_ended:
                raise FailedPreconditionError(f"{task} is not running: it {process.describe_end()}")
            yield process


def local(ps: int = 1, workers: int = 2, **options: Option) -> Cluster:
    """Starts a master and its tasks on free loopback ports, and returns once all of them serve.

    `options` are the flags of `tryst local`, such as `heartbeat_timeout=1`. The processes end when the cluster is
    closed, or else when Python ends, however it does.
    """
    sizes = {"ps": _arguments.count("ps", ps), "worker": _arguments.count("workers", workers, minimum=1)}
    for argument, size in zip(("ps", "workers"), sizes.values()):
        if size > _MAX_TASKS_PER_JOB:
            raise InvalidArgumentError(f"{argument}: {size} is more than {_MAX_TASKS_PER_JOB}")
    return Cluster(sizes, options)
