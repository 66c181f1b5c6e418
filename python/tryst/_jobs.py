"""Clients, and the jobs that they give to a master."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray

from tryst import _arguments, _graphs, _native
from tryst._arguments import Names, Option, Path
from tryst._errors import Error, error
from tryst._progress import Display

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


@dataclasses.dataclass(frozen=True)
class JobStatus:
    """A job as its master described it at one moment."""

    id: str
    name: str
    state: State
    steps_done: int
    steps: int | None  # None while a job with steps="all" has not succeeded.
    steps_per_second: float
    reports: dict[str, float]  # The latest values of the scalars that the job reports.
    error: Error | None  # Why the job failed, was cancelled or is being retried.
    restarts: int
    checkpoint: str | None  # The latest checkpoint's prefix.
    fields: dict[str, Any] = dataclasses.field(repr=False)  # All that `tryst jobs --json` gives.


def _status(text: str) -> JobStatus:
    job = json.loads(text)
    return JobStatus(
        id=job["id"],
        name=job["name"],
        state=job["state"].lower(),
        steps_done=job["step"],
        steps=job["steps"] if job["steps"] >= 0 else None,
        steps_per_second=float(job["steps_per_second"]),
        reports={report["name"]: float(report["value"]) for report in job["report"] if report["step"]},
        error=error(job["error_code"], job["error"]) if job["error_code"] else None,
        restarts=job["restarts"],
        checkpoint=job["checkpoint"] or None,
        fields=job,
    )


class Job:
    """A graph that a master runs to its end, whether or not this process goes on."""

    def __init__(self, client: Client, id: str) -> None:
        self.id = id
        self._client = client
        self._id = _arguments.text("id", id)

    def wait(
        self, timeout: float | None = None, *, progress: bool | None = None, **options: Option
    ) -> dict[str, NDArray[Any]]:
        """Waits until the job has ended, and gives its fetches or raises its error.

        Ctrl-C and `timeout`, which is in seconds, end only the wait. By default the progress is shown in a terminal
        or a notebook, and not elsewhere. The one option is `reconnect_timeout`.
        """
        limit = _arguments.milliseconds(timeout)
        with contextlib.closing(Display(progress)) as display, _arguments.spelled_as(*options):
            flags = _arguments.options(options)
            return _native.wait_for_job(self._client._handle, self._id, flags, display.show, display.columns, limit)

    def status(self) -> JobStatus:
        return _status(_native.get_job(self._client._handle, self._id))

    def cancel(self) -> JobStatus:
        """Cancels the job, unless it has ended."""
        return _status(_native.cancel_job(self._client._handle, self._id))

    def delete(self) -> None:
        """Has the master forget the job, which must have ended."""
        _native.delete_job(self._client._handle, self._id)

    def __repr__(self) -> str:
        return f"<tryst.Job {self.id} at {self._client.target}>"


class Client:
    """A connection to a master or a task. Any number of threads may use it at once."""

    def __init__(self, target: str, **options: Option) -> None:
        self.target = target
        with _arguments.spelled_as(*options):
            self._handle = _native.connect(_arguments.text("target", target), _arguments.options(options))

    def submit(
        self,
        graph: _graphs.Source,
        *,
        feed: Mapping[str, ArrayLike] | None = None,
        init: Names = (),
        step: Names = (),
        steps: int | Literal["all"] | None = None,
        report: Names = (),
        fetch: Names = (),
        name: str | None = None,
        signature: str | None = None,
        tags: Names | None = None,
        shared_files: bool = False,
        plugin: Path | Sequence[Path] | None = None,
        **options: Option,
    ) -> Job:
        """Has the master run `init` once and `step` `steps` times, and then keep the tensors `fetch`.

        With none of those, the job computes the outputs of the model's signature. `options` are the other flags of
        `tryst submit`, such as `checkpoint="folder"` and `retries=10`.
        """
        values = _arguments.feeds("feed", feed)
        nodes = {"init": init, "step": step, "report": report, "fetch": fetch}
        keywords = {
            **{keyword: _arguments.names(keyword, value) for keyword, value in nodes.items()},
            "steps": steps,
            "name": _graphs.name_of(graph) if name is None else name,
            **options,
        }
        flags = _arguments.options(keywords)
        loaded = _graphs.read(graph, signature=signature, tags=tags, shared_files=shared_files, plugin=plugin)
        with _arguments.spelled_as("feed", "signature", *keywords):
            names = _arguments.texts("an input's name", values)
            return Job(self, _status(_native.submit_job(self._handle, loaded, names, tuple(values.values()), flags)).id)

    def job(self, id: str) -> Job:
        """Gives the job that has this id, without asking the master."""
        return Job(self, id)

    def jobs(self, state: State | None = None) -> list[JobStatus]:
        """Lists the master's jobs, newest first."""
        found: list[str] = []
        with _arguments.spelled_as("state"):
            _native.list_jobs(self._handle, _arguments.options({"state": state}), found.append)
        return [_status(text) for text in found]

    def __repr__(self) -> str:
        return f"<tryst.Client for {self.target}>"


def connect(target: str, **options: Option) -> Client:
    """Gives a client for "HOST:PORT" or "grpc://HOST:PORT". The options are `tls_cert`, `tls_key` and `tls_ca`.

    Nothing is sent until a call needs the server.
    """
    return Client(target, **options)
