"""Times an all-reduce of floats over four tasks on loopback: on stock servers, on Tryst and on Open MPI over TCP.

Each task reduces a variable of its own, and nothing is fetched. A *step* is one call from one client. *In a loop*, one
step runs many all-reduces, each of the one before, which leaves the client out as Open MPI's figure does.
"""

import argparse
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import servers
import tensorflow as tf

tf1 = tf.compat.v1

TASKS = 4
SIZES = {"4 bytes": 4, "1 MiB": 1 << 20, "64 MiB": 64 << 20}
LOOP_LENGTHS = {4: 200, 1 << 20: 20, 64 << 20: 4}
STOCK_CONFIG = "experimental { collective_group_leader: '/job:worker/replica:0/task:0' }"


def all_reduce(value: tf.Tensor, instance: int, final_op: str = "Id") -> tf.Tensor:
    keys = {"group_size": TASKS, "group_key": 1, "instance_key": instance}
    return tf.raw_ops.CollectiveReduceV2(input=value, ordering_token=[], merge_op="Add", final_op=final_op, **keys)


def on_each_task(build: Callable[[int], tf.Tensor]) -> list[tf.Tensor]:
    results = []
    for task in range(TASKS):
        with tf.device(f"/job:worker/task:{task}"):
            results.append(build(task))
    return results


def time_size(session: tf.compat.v1.Session, size: int, instance: int, with_loop: bool) -> list[float]:
    """The milliseconds of a step, and if asked of a turn of the loop."""
    values = on_each_task(lambda task: tf.Variable(tf.fill([size // 4], float(task))))
    sums = on_each_task(lambda task: all_reduce(values[task], instance))
    session.run([value.initializer for value in values])
    if session.run(on_each_task(lambda task: tf.reduce_min(sums[task]))) != [sum(range(TASKS))] * TASKS:
        raise SystemExit("the sums are wrong")

    def loop(task: int) -> tf.Tensor:
        def turn(i: tf.Tensor, value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return i + 1, all_reduce(value, instance + 1, "Div")

        return tf1.while_loop(lambda i, _: i < LOOP_LENGTHS[size], turn, [0, values[task].read_value()])[1]

    steps = [sums, on_each_task(loop)] if with_loop else [sums]
    calls = [session.make_callable([tensor.op for tensor in step]) for step in steps]
    for call in calls:
        call()
    times = servers.milliseconds_each(calls, seconds=0.4)
    return [time / length for time, length in zip(times, [1, LOOP_LENGTHS[size]], strict=False)]


def time_cluster(stock: bool) -> list[list[float]]:
    with (
        servers.start(0, TASKS, stock, stock_config=STOCK_CONFIG) as cluster,
        tf.Graph().as_default(),
        tf1.Session(cluster.target) as session,
    ):
        return [time_size(session, size, 2 * i, not stock) for i, size in enumerate(SIZES.values())]


def time_open_mpi() -> list[float]:
    """With more ranks than cores, Open MPI yields while it polls."""
    settings = {"pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo"}
    if len(os.sched_getaffinity(0)) < TASKS:
        settings["mpi_yield_when_idle"] = "1"
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", str(TASKS)]
    command += [word for setting in settings.items() for word in ("--mca", *setting)]
    command += ["/usr/bin/python3", str(Path(__file__).with_name("mpi_all_reduce.py")), *map(str, SIZES.values())]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-tryst", action="store_true")
    only_tryst = parser.parse_args().only_tryst
    tryst = time_cluster(stock=False)
    if only_tryst:
        servers.print_heading("all-reduce", "a step, ms", "in a loop, ms")
        for name, (step, turn) in zip(SIZES, tryst, strict=True):
            servers.print_row(name, step, f"{turn:.3g}")
        return
    rows = list(zip(SIZES, time_cluster(stock=True), tryst, time_open_mpi(), strict=True))
    servers.print_heading(
        "all-reduce", "TensorFlow's step, ms", "Tryst's step, ms", "speed-up", "Tryst in a loop, ms", "Open MPI, ms"
    )
    for name, (stock_step,), (step, turn), mpi in rows:
        servers.print_row(name, stock_step, step, stock_step / step, f"{turn:.3g}", f"{mpi:.3g}")


if __name__ == "__main__":
    main()
