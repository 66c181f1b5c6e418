"""One task of a cluster, in place of `tf.distribute.Server`."""

from __future__ import annotations

import atexit
import json
import threading
import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar, Union

from tryst import _arguments
from tryst._arguments import Message, Option
from tryst._errors import Error, FailedPreconditionError, InvalidArgumentError, UnavailableError
from tryst._process import Process, reserve_port, stop_all

Jobs = Mapping[str, Union[Sequence[str], Mapping[int, str]]]
_Key = TypeVar("_Key", str, int)


class ClusterSpec(Protocol):
    def as_dict(self) -> Jobs: ...


def _jobs_of(cluster: Any) -> dict[str, dict[int, str]]:
    if hasattr(cluster, "as_dict"):
        cluster = cluster.as_dict()
    elif hasattr(cluster, "job"):
        cluster = {job.name: job.tasks for job in cluster.job}
    if not isinstance(cluster, Mapping):
        raise TypeError(f"cluster must be a dict, a ClusterSpec or a ClusterDef, not {type(cluster).__name__}")
    jobs = {}
    for job, tasks in cluster.items():
        if not isinstance(job, str) or not isinstance(tasks, (Mapping, list, tuple)):
            raise TypeError(f"cluster must map jobs' names to lists or dicts of addresses, not {job!r} to {tasks!r}")
        indexed = tasks if isinstance(tasks, Mapping) else dict(enumerate(tasks))
        if not all(isinstance(address, str) for address in indexed.values()):
            raise TypeError(f"cluster: the addresses of job {job!r} must be strings")
        jobs[job] = {_arguments.count(f"cluster: an index of job {job!r}", index): indexed[index] for index in indexed}
    return jobs


def _choose(argument: str, value: _Key | None, choices: Collection[_Key]) -> _Key:
    """As in TensorFlow, the job and the index may be left out where there is only one."""
    if value is None and len(choices) == 1:
        return next(iter(choices))
    if value is None or value not in list(choices):
        raise InvalidArgumentError(f"{argument} must be one of {list(choices)}, not {value!r}")
    return value


class Server:
    """Serves as one task of a cluster until `stop`, or until Python ends.

    The arguments are those of `tf.distribute.Server`, and `options` are the flags of `tryst worker`. Without a cluster,
    TF_CONFIG or Slurm gives it. `config` is ignored, since each session brings its own.

    The server is a child process. So it has its own memory limit and allocator, and a fork does not disturb it.
    """

    def __init__(
        self,
        server_or_cluster_def: Jobs | ClusterSpec | Message | None = None,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: object = None,
        start: bool = True,
        **options: Option,
    ) -> None:
        cluster: Any = server_or_cluster_def
        if hasattr(cluster, "cluster") and hasattr(cluster, "job_name"):
            job_name = cluster.job_name if job_name is None else job_name
            task_index = cluster.task_index if task_index is None else task_index
            protocol = protocol or cluster.protocol
            cluster = cluster.cluster
        if protocol and protocol != "grpc":
            raise InvalidArgumentError(f"protocol: Tryst speaks only 'grpc', not {protocol!r}")
        self._environment = {}
        if cluster is not None:
            jobs = _jobs_of(cluster)
            job_name = _choose("job_name", job_name, jobs)
            task_index = _choose("task_index", task_index, jobs[job_name])
            if jobs[job_name][task_index].endswith(":0"):
                reservation = reserve_port()
                weakref.finalize(self, reservation.close)
                jobs[job_name][task_index] = jobs[job_name][task_index][:-1] + str(reservation.getsockname()[1])
            self._environment["TF_CONFIG"] = json.dumps({"cluster": jobs})
        if job_name is not None:
            options["task"] = f"{job_name}:{_arguments.count('task_index', task_index or 0)}"
        self._options = options
        self._lock = threading.Lock()  # Lets only one thread start the process.
        self._process: Process | None = None
        self._target: str | None = None
        if start:
            self.start()

    @staticmethod
    def create_local_server(config: object = None, start: bool = True) -> Server:
        """Gives a cluster of one task, on a free port."""
        return Server({"localhost": ["localhost:0"]}, config=config, start=start)

    @property
    def target(self) -> str:
        """The address as "grpc://HOST:PORT", for a session or for `tryst.connect`."""
        if self._target is None:
            raise FailedPreconditionError("the server has not been started")
        return self._target

    def start(self) -> None:
        """Returns once the server serves. It does nothing if the server is running."""
        with self._lock:
            if self._process and not self._process.has_ended:
                return
            atexit.register(self.stop)
            try:
                self._process = Process("the server", "worker", self._options, environment=self._environment)
                self._target = self._process.await_target()
            except BaseException as failure:
                self.stop()
                if self._environment and isinstance(failure, Error):
                    failure.args = (failure.message.replace("TF_CONFIG:", "cluster:", 1),)
                raise

    def join(self) -> None:
        """Waits until the server has stopped, and raises UnavailableError if it has died instead."""
        process = self._process
        if process is None:
            raise FailedPreconditionError("the server has not been started")
        process.wait()
        if process.exit_status and not process.is_stopped:
            raise UnavailableError(f"the server {process.describe_end()}")

    def stop(self) -> None:
        """Ends the server's steps, and frees its port."""
        stop_all([self._process] if self._process else [])
        atexit.unregister(self.stop)

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<tryst.Server at {self._target}>"
