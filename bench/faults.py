"""Measures how soon each fault has its effect, with Tryst's default settings and TensorFlow's client."""

import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import servers
import tensorflow as tf

tf1 = tf.compat.v1

# TensorFlow waits without end to close a session whose master is dead, so none is dropped.
sessions: list[tf.compat.v1.Session] = []


def open_session(address: str) -> tf.compat.v1.Session:
    sessions.append(tf1.Session(f"grpc://{address}"))
    return sessions[-1]


class Relay:
    """Passes connections on to a port, until they are cut or stalled."""

    def __init__(self, port: int) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_stalled = False
        self._ends: list[socket.socket] = []
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def cut(self) -> None:
        while self._ends:
            with suppress(OSError):
                self._ends.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self, port: int) -> None:
        while True:
            near = self._listener.accept()[0]
            try:
                far = socket.create_connection(("127.0.0.1", port))
            except ConnectionRefusedError:
                near.close()
                continue
            self._ends += [near, far]
            for source, sink in ((near, far), (far, near)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._carry, args=[source, sink], daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if not self.is_stalled:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Scene:
    """A client, its master and a ps, with a relay before each of the two. `take` waits on a queue in the ps."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._addresses = dict(zip(("ps", "worker"), servers.free_addresses(2), strict=True))
        self.relays = {job: Relay(int(address.split(":")[1])) for job, address in self._addresses.items()}
        self.tasks = {job: self.start(job) for job in self._addresses}
        with tf.device("/job:ps"):
            queue = tf.queue.FIFOQueue(2, tf.int32, [[]], shared_name="queue")
            self.take, self.size, self._fill = queue.dequeue_many(2), queue.size(), queue.enqueue(1)
        self.session = self.open_session()
        self._observer = open_session(self._addresses["ps"])

    def start(self, job: str) -> subprocess.Popen[bytes]:
        spec = ";".join(f"{name}={relay.address}" for name, relay in self.relays.items())
        flags = ["--cluster", spec, "--task", f"{job}:0", "--listen", self._addresses[job]]
        task = self._stack.enter_context(
            subprocess.Popen([servers.TRYST, "worker", *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        )
        self._stack.callback(task.kill)
        assert task.stdout
        task.stdout.readline()
        return task

    def open_session(self) -> tf.compat.v1.Session:
        return open_session(self.relays["worker"].address)

    def start_step(self) -> Future[object]:
        """Returns once the step holds one element and waits for another."""
        self.session.run(self._fill)
        step = ThreadPoolExecutor(1).submit(self.session.run, self.take)
        self._await_size(0)
        return step

    def await_stop(self) -> None:
        self._await_size(1)

    def _await_size(self, size: int) -> None:
        while self._observer.run(self.size) != size:
            time.sleep(0.001)


@contextmanager
def new_scene() -> Iterator[Scene]:
    with tf.Graph().as_default(), ExitStack() as stack:
        yield Scene(stack)


def report(fault: str, effect: str, await_effect: Callable[[], object], began: float) -> None:
    with suppress(tf.errors.UnavailableError, tf.errors.DeadlineExceededError):
        await_effect()
    servers.print_row(fault, effect, f"{(time.monotonic() - began) * 1e3:,.0f}")


def signal_a_task(number: signal.Signals) -> None:
    with new_scene() as scene:
        step = scene.start_step()
        began = time.monotonic()
        scene.tasks["ps"].send_signal(number)
        report(f"{number.name} to a task", "the client has its error", step.result, began)
        if number == signal.SIGTERM:
            report("", "the task has exited", scene.tasks["ps"].wait, began)


def restart_a_task() -> None:
    with new_scene() as scene:
        scene.session.run(scene.size)
        scene.tasks["ps"].kill()
        scene.tasks["ps"].wait()
        began = time.monotonic()
        scene.start("ps")
        report("a task restarts", "a new session has run a step", lambda: scene.open_session().run(scene.size), began)


def leave_a_task_out() -> None:
    with new_scene() as scene:
        scene.tasks["ps"].kill()
        scene.tasks["ps"].wait()
        began = time.monotonic()
        report("a task has not started", "the client has its error", lambda: scene.session.run(scene.size), began)


def cut_a_link() -> None:
    with new_scene() as scene:
        step = scene.start_step()
        began = time.monotonic()
        scene.relays["ps"].cut()
        report("a link is cut", "the client has its error", step.result, began)
        report("", "the next step has run", lambda: scene.session.run(scene.size), began)


def pass_a_deadline() -> None:
    with new_scene() as scene:
        options = tf1.RunOptions(timeout_in_ms=2000)
        deadline = time.monotonic() + 2
        report("a deadline", "the client has its error", lambda: scene.session.run(scene.take, None, options), deadline)


def stop_a_step(fault: str, cause: Callable[[Scene], object]) -> None:
    with new_scene() as scene:
        scene.start_step()
        began = time.monotonic()
        cause(scene)
        report(fault, "the step has stopped on the ps", scene.await_stop, began)


def close_past_a_frozen_task() -> None:
    with new_scene() as scene:
        scene.start_step()
        scene.tasks["ps"].send_signal(signal.SIGSTOP)
        report("a session closes on a frozen task", "the call has returned", scene.session.close, time.monotonic())


def main() -> None:
    servers.print_heading("fault", "effect", "ms later")
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP):
        signal_a_task(number)
    leave_a_task_out()
    restart_a_task()
    cut_a_link()
    pass_a_deadline()
    stop_a_step("the master dies", lambda scene: scene.tasks["worker"].kill())
    stop_a_step("the client's connection closes", lambda scene: scene.relays["worker"].cut())
    stop_a_step("the client falls silent", lambda scene: setattr(scene.relays["worker"], "is_stalled", True))
    close_past_a_frozen_task()
    os._exit(0)  # Without closing the sessions.


if __name__ == "__main__":
    main()
