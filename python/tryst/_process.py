"""A server in a child process, which cannot outlive this one."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import IO

from tryst import _arguments
from tryst.__main__ import PROGRAM
from tryst._errors import FailedPreconditionError, UnavailableError, error

_STOP_SECONDS = 5


def reserve_port() -> socket.socket:
    """Gives a socket that is bound and does not listen. It keeps a free port for a server, also while that is dead."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class Process:
    """One run of `tryst master` or `tryst worker`. Its log goes to `log`, or else to this process's standard error."""

    def __init__(
        self,
        name: str,
        command: str,
        options: Mapping[str, object],
        log: IO[bytes] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.is_stopped = False  # It has been asked to stop.
        self._keywords = tuple(options)
        self._parent = os.getpid()
        self._child: Future[subprocess.Popen[bytes]] = Future()
        self._ended = threading.Event()
        words = [os.fsencode(PROGRAM), command.encode(), *(b"--" + flag for flag in _arguments.options(options))]
        # cli/parent.h describes TRYST_PARENT.
        variables = {**os.environ, **(environment or {}), "TRYST_PARENT": str(self._parent)}
        threading.Thread(target=self._run, args=(words, variables, log), name=f"tryst-{name}", daemon=True).start()

    def _run(self, words: list[bytes], variables: dict[str, str], log: IO[bytes] | None) -> None:
        """The kernel kills the child when the thread that started it ends, so that thread has to stay.

        The child has a session of its own, so that Ctrl-C in a terminal or a notebook ends only the running call.
        """
        try:
            child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=variables,
                start_new_session=True,
            )
        except OSError as problem:
            self._child.set_exception(UnavailableError(f"{self.name} cannot be started: {problem}"))
        else:
            self._child.set_result(child)
            child.wait()
        finally:
            self._ended.set()

    @property
    def pid(self) -> int:
        return self._child.result().pid

    @property
    def is_ours(self) -> bool:
        return os.getpid() == self._parent

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def check_ours(self) -> None:
        if not self.is_ours:
            raise FailedPreconditionError(f"this process is a fork, and only its parent can control {self.name}")

    def await_target(self) -> str:
        """Waits until the server serves, and raises its error if it cannot."""
        output = self._child.result().stdout
        assert output
        with output:
            line = output.readline().decode(errors="replace").strip()
        if line.startswith("grpc://"):
            return line
        self.wait()
        code, _, message = line.partition(" ")
        if not code.isdigit():
            raise UnavailableError(f"{self.name} did not start: it {self.describe_end()}")
        with _arguments.spelled_as(*self._keywords):
            raise error(int(code), message)

    def wait(self, seconds: float | None = None) -> bool:
        """Returns whether the process has ended."""
        self.check_ours()
        return self._ended.wait(seconds)

    @property
    def exit_status(self) -> int | None:
        return self._child.result().returncode

    def describe_end(self) -> str:
        status = self.exit_status or 0
        return f"died of signal {-status}" if status < 0 else f"ended with status {status}"

    def send(self, *signals: signal.Signals) -> None:
        self.check_ours()
        for number in signals if self._child.exception() is None else ():
            self._child.result().send_signal(number)

    def close(self) -> None:
        output = self._child.result().stdout if self._child.exception() is None else None
        if output:
            output.close()

    def freeze(self) -> None:
        self.send(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        except ChildProcessError:
            self.wait()


def stop_all(processes: Iterable[Process]) -> None:
    """Stops the servers side by side, and kills those that take too long. In a fork, this leaves them alone."""
    ours = [process for process in processes if process.is_ours]
    try:
        for process in ours:
            process.is_stopped = True
            process.send(signal.SIGTERM, signal.SIGCONT)
        deadline = time.monotonic() + _STOP_SECONDS
        for process in ours:
            process.wait(max(deadline - time.monotonic(), 0))
    finally:
        for process in ours:
            process.send(signal.SIGKILL)
        for process in ours:
            process.wait()
            process.close()
