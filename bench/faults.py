"""Measures how soon TensorFlow's client hears of each fault, with Tryst's default settings."""

import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial

import servers
import tensorflow as tf

tf1 = tf.compat.v1
DELAY_SECONDS = 0.5  # From the start of the step to the fault.


def report(fault: str, call: Callable[[], object], delay: float) -> None:
    began = time.monotonic()
    try:
        call()
    except tf.errors.OpError as error:
        servers.print_row(fault, type(error).__name__, (time.monotonic() - began - delay) * 1e3)


def measure(fault: str, signal_number: int | None, timeout: float = 0) -> None:
    """The step waits on a queue in the ps, which gets the signal."""
    with servers.start(ps=1, workers=1) as cluster, tf.Graph().as_default(), tf1.Session(cluster.target) as session:
        with tf.device("/job:ps"):
            queue = tf.queue.FIFOQueue(1, tf.int32)
            take = queue.dequeue()
        session.run(queue.size())
        if signal_number:
            threading.Timer(DELAY_SECONDS, os.kill, (cluster.pids[0], signal_number)).start()
        options = tf1.RunOptions(timeout_in_ms=int(timeout * 1e3))
        report(fault, partial(session.run, take, options=options), timeout or DELAY_SECONDS)


def main() -> None:
    servers.print_heading("fault", "error", "ms after the fault")
    measure("SIGKILL", signal.SIGKILL)
    measure("SIGTERM", signal.SIGTERM)
    measure("SIGSTOP", signal.SIGSTOP)
    measure("a deadline of 2 s", None, timeout=2)


if __name__ == "__main__":
    main()
