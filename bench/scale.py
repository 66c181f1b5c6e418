"""Measures how Tryst's costs grow with the graph, the loop, the cluster and the number of clients."""

import argparse
import queue
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import servers
from raw_client import INTEGERS, Session, attr, constant, node


def deep(size: int) -> Iterator[bytes]:
    """Integer ops, which are not fused, so that each is a node of the plan."""
    for index in range(size):
        yield node(f"n{index}", "Sub", "x", f"n{index - 1}" if index else "x")
    yield node("y", "Neg", f"n{size - 1}")


def wide(size: int) -> Iterator[bytes]:
    for index in range(size // 2):
        yield constant(f"c{index}", index) + node(f"n{index}", "Sub", "x", f"c{index}")
    yield node("y", "AddN", *(f"n{index}" for index in range(size // 2)), attrs=INTEGERS + attr("N", 3, size // 2))


def counting_loop() -> Iterator[bytes]:
    """Counts up to x, and ends in the node "count"."""
    frame = INTEGERS + attr("frame_name", 2, "loop")
    yield constant("zero", 0) + node("enter", "Enter", "zero", attrs=frame)
    yield node("limit", "Enter", "x", attrs=frame + attr("is_constant", 5, 1))
    yield node("i", "Merge", "enter", "next", attrs=INTEGERS + attr("N", 3, 2))
    yield node("less", "Less", "i", "limit") + node("cond", "LoopCond", "less") + node("fork", "Switch", "i", "cond")
    yield node("pivot", "Identity", "fork:1") + constant("one", 1, "^pivot") + node("sum", "AddV2", "pivot", "one")
    yield node("next", "NextIteration", "sum") + node("count", "Exit", "fork")


def measure_graphs() -> None:
    servers.print_heading("graph", "nodes", "set-up, µs a node", "step, ns a node", "memory, bytes a node")
    for shape in deep, wide:
        for size in 10_000, 100_000, 1_000_000:
            with servers.start(ps=0, workers=1) as cluster:
                with Session(cluster.address, shape(10)) as small:
                    small.run("y")
                    (overhead,) = servers.milliseconds_each([partial(small.run, "y")], seconds=0.02)
                session = Session(cluster.address, shape(size))
                idle = servers.process_status(cluster.pids[0], "VmRSS")
                began = time.perf_counter()
                with session:
                    session.run("y")
                    set_up = time.perf_counter() - began
                    for _ in range(4):
                        session.run("y")
                    (step,) = servers.milliseconds_each([partial(session.run, "y")], seconds=0.05)
                    peak = servers.process_status(cluster.pids[0], "VmHWM") - idle
            servers.print_row(
                shape.__name__, f"{size:,}", set_up * 1e6 / size, (step - overhead) * 1e6 / size, peak * 1024 / size
            )


def measure_loop() -> None:
    servers.print_heading("iterations", "ns an iteration", "peak memory, MiB")
    with servers.start(ps=0, workers=1) as cluster, Session(cluster.address, counting_loop()) as session:
        session.run("count")
        for count in 100_000, 10_000_000:
            began = time.perf_counter()
            session.run("count", count)
            nanos = (time.perf_counter() - began) * 1e9 / count
            servers.print_row(f"{count:,}", nanos, servers.process_status(cluster.pids[0], "VmHWM") / 1024)


def measure_tasks() -> None:
    servers.print_heading("tasks", "step on 2, ms", "step on all, ms", "µs a task", "threads of the master")
    for size in 4, 16, 64:
        parts = [node(f"n{task}", "Neg", "x", task=task) for task in range(size)]
        total = node("all", "AddN", *(f"n{task}" for task in range(size)), attrs=INTEGERS + attr("N", 3, size))
        with (
            servers.start(ps=0, workers=size) as cluster,
            Session(cluster.address, [*parts, total, node("two", "Neg", "n1")]) as session,
        ):
            session.run("all")
            two, everyone = servers.milliseconds_each(
                [partial(session.run, "two"), partial(session.run, "all")], seconds=0.1
            )
            servers.print_row(
                size, two, everyone, everyone * 1e3 / size, servers.process_status(cluster.pids[0], "Threads")
            )


def latencies(session: Session, clients: int, seconds: float) -> list[float]:
    """Keeps `clients` small steps in flight, and returns how long each took, in milliseconds."""
    request = session.request("small")
    finished: queue.SimpleQueue[tuple[Any, float]] = queue.SimpleQueue()

    def submit() -> None:
        began = time.perf_counter()
        session.run_step.future(request).add_done_callback(
            lambda call: finished.put((call, time.perf_counter() - began))
        )

    def collect() -> float:
        call, elapsed = finished.get()
        call.result()  # Raises if the step failed.
        return elapsed * 1e3

    for _ in range(clients):
        submit()
    samples = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        samples.append(collect())
        submit()
    return samples + [collect() for _ in range(clients)]


@contextmanager
def repeated(call: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            call()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def report_clients(session: Session, name: str, clients: int) -> None:
    began = time.perf_counter()
    samples = latencies(session, clients, 1.5)
    rate = len(samples) / (time.perf_counter() - began)
    servers.print_row(name, rate, statistics.median(samples), statistics.quantiles(samples, n=100)[-1])


def measure_clients() -> None:
    servers.print_heading("clients", "steps a second", "median, ms", "99th percentile, ms")
    small = [node("there", "Neg", "x", task=1), node("small", "Neg", "there")]
    bulk = [constant("table", 1, dims=(1 << 24,), task=1), node("bulk", "Size", "table")]
    with (
        servers.start(ps=0, workers=2) as cluster,
        Session(cluster.address, [*small, *bulk, *counting_loop()]) as session,
    ):
        for fetch in "small", "bulk", "count":
            session.run(fetch)
        for clients in 1, 16, 256:
            report_clients(session, str(clients), clients)
        with repeated(partial(session.run, "count", 1_000_000)):
            report_clients(session, "1, beside a long loop", 1)
        with repeated(partial(session.run, "bulk")):
            report_clients(session, "1, beside 64 MiB transfers on its link", 1)


def main() -> None:
    parts = {"graphs": measure_graphs, "loop": measure_loop, "tasks": measure_tasks, "clients": measure_clients}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for measure in [parts[only]] if only else parts.values():
        measure()


if __name__ == "__main__":
    main()
