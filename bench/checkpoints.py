"""Times saves and restores on Tryst, beside stock servers and beside a plain write of the same bytes."""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import servers
import tensorflow as tf

tf1 = tf.compat.v1

PS, WORKER = "/job:ps/task:0", "/job:worker/task:0"
WIDTH = 256
ROW_BYTES = 4 * WIDTH
ROWS_A_STEP = 16
STEPS_BETWEEN_SAVES = 2000


@dataclass(frozen=True)
class Setup:
    size: int  # Of all variables together, in bytes.
    count: int
    rounds: int
    folder: Path

    def __str__(self) -> str:
        return f"{self.count} variable{'s' if self.count > 1 else ''}"

    @property
    def rows(self) -> int:
        return self.size // self.count // ROW_BYTES

    @property
    def prefix(self) -> str:
        return str(self.folder / "model")


@dataclass
class Program:
    save: Callable[[], object]
    restore: Callable[[], object]
    step: Callable[[], object]
    forget: Callable[[], object] | None = None  # Leaves the ps without variables, as a restart does.


def add_to_some_rows(variable: tf.Variable) -> tf.Operation:
    rows = tf.random.uniform([ROWS_A_STEP], 0, variable.shape[0], tf.int32)
    return tf.raw_ops.ResourceScatterAdd(resource=variable.handle, indices=rows, updates=1.0)


def with_saver(cluster: servers.Cluster, setup: Setup, sharded: bool) -> Program:
    with tf.Graph().as_default():
        with tf.device(PS):
            variables = [tf1.Variable(tf.random.uniform([setup.rows, WIDTH])) for _ in range(setup.count)]
            step = add_to_some_rows(variables[-1])
            forget = [tf.raw_ops.DestroyResourceOp(resource=variable.handle) for variable in variables]
        saver = tf1.train.Saver(sharded=sharded)
        session = tf1.Session(cluster.target)
        session.run(tf1.global_variables_initializer())
    feeds = {saver.saver_def.filename_tensor_name: setup.prefix}
    return Program(
        lambda: session.run(saver.saver_def.save_tensor_name, feeds),
        lambda: session.run(saver.saver_def.restore_op_name, feeds),
        lambda: session.run(step),
        lambda: session.run(forget),
    )


def sharded_saver(cluster: servers.Cluster, setup: Setup) -> Program:
    """Sharded Saver"""
    return with_saver(cluster, setup, sharded=True)


def unsharded_saver(cluster: servers.Cluster, setup: Setup) -> Program:
    """Unsharded Saver"""
    return with_saver(cluster, setup, sharded=False)


def eager_checkpoint(cluster: servers.Cluster, setup: Setup) -> Program:
    """Eager Checkpoint"""
    spec = tf.train.ClusterSpec({"chief": servers.free_addresses(1), **cluster.jobs})
    tf.config.experimental_connect_to_cluster(spec, job_name="chief")
    with tf.device(PS):
        variables = [tf.Variable(tf.random.uniform([setup.rows, WIDTH])) for _ in range(setup.count)]
    checkpoint = tf.train.Checkpoint(variables=variables)

    def step() -> tf.Tensor:
        add_to_some_rows(variables[-1])
        return tf.constant(0)

    def on(device: str, action: Callable[[], object]) -> Callable[[], object]:
        def run() -> None:
            with tf.device(device):
                action()
                (tf.constant(0) + 1).numpy()  # The client does not wait for streamed ops by itself.

        return run

    # A client's ops on one task run in order, so the steps are a worker's, as they are under a strategy.
    return Program(
        on(PS, lambda: checkpoint.write(setup.prefix)),
        on(PS, lambda: checkpoint.read(setup.prefix)),
        on(WORKER, tf.function(step)),
    )


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def for_each_file(folder: Path, action: Callable[[int], None]) -> None:
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb") as file:
                action(file.fileno())


def drop_from_cache(folder: Path) -> None:
    for_each_file(folder, lambda file: os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED))


def empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_file():
            path.unlink()
    os.sync()


def longest_step_during_save(program: Program) -> float:
    program.step()
    with ThreadPoolExecutor(1) as pool:
        save = pool.submit(program.save)
        longest = 0.0
        while not save.done():
            longest = max(longest, seconds_of(program.step))
            time.sleep(0.001)
        save.result()
    return longest


Figures = dict[str, float]


def measure_round(cluster: servers.Cluster, setup: Setup, program: Program) -> Figures:
    figures = {}
    empty(setup.folder)
    Path(f"/proc/{cluster.pids[0]}/clear_refs").write_text("5")  # Resets the peak.
    figures["unsynced"] = seconds_of(program.save)
    figures["save"] = figures["unsynced"] + seconds_of(lambda: for_each_file(setup.folder, os.fsync))
    figures["warm"] = seconds_of(program.restore)
    drop_from_cache(setup.folder)
    figures["cold"] = seconds_of(program.restore)
    figures["peak"] = servers.process_status(cluster.pids[0], "VmHWM") / 1024
    if program.forget:
        program.forget()
        figures["empty"] = seconds_of(program.restore)
    figures["pause"] = longest_step_during_save(program) * 1e3
    return figures


def medians(rounds: list[Figures]) -> Figures:
    return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}


def measure(build: Callable[[servers.Cluster, Setup], Program], cluster: servers.Cluster, setup: Setup) -> Figures:
    """A process can connect to one cluster only, so this needs a fresh one."""
    tf.get_logger().setLevel("ERROR")
    program = build(cluster, setup)
    return medians([measure_round(cluster, setup, program) for _ in range(setup.rounds)])


def write_job(setup: Setup) -> Path:
    """The job's steps keep the longest time that has passed between two of them."""
    with tf.Graph().as_default() as graph, tf.device(PS):
        variables = [tf1.Variable(tf.random.uniform([setup.rows, WIDTH])) for _ in range(setup.count)]
        last, longest = (tf1.Variable(value, dtype=tf.float64) for value in (float("inf"), 0.0))
        tf1.variables_initializer(tf1.global_variables(), name="set_up")
        with tf.control_dependencies([add_to_some_rows(variables[-1])]):
            now = tf.timestamp()
        with tf.control_dependencies([longest.assign(tf.maximum(longest, now - last))]):
            tf.group(last.assign(now), name="step")
        tf.identity(longest, name="longest")
    path = setup.folder / "job.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def measure_job(setup: Setup, flags: list[str]) -> Figures:
    """A save and a restore take what they add to the time of a job with one step."""
    graph, checkpoints = write_job(setup), setup.folder / "job"
    saving = ["--checkpoint", str(checkpoints), *flags]

    def run(cluster: servers.Cluster, steps: int, *words: str) -> float:
        def tryst(*arguments: str) -> str:
            return subprocess.check_output([servers.TRYST, *arguments, "--target", cluster.target], text=True)

        job = tryst("submit", str(graph), "--init=set_up", "--step=step", "--fetch=longest", f"--steps={steps}", *words)
        return float(json.loads(tryst("wait", job.strip(), "--json"))["result"][0]["text"].split()[-1])

    def measure_once(cluster: servers.Cluster) -> Figures:
        plain = seconds_of(lambda: run(cluster, 1))
        figures = {key: seconds_of(lambda: run(cluster, 1, *saving)) - plain for key in ("save", "warm")}
        shutil.rmtree(checkpoints)
        every = f"--checkpoint-every={STEPS_BETWEEN_SAVES}"
        figures["pause"] = run(cluster, 2 * STEPS_BETWEEN_SAVES - 1, *saving, every) * 1e3
        shutil.rmtree(checkpoints)
        return figures

    with servers.start(ps=1, workers=1) as cluster:
        run(cluster, 1)
        figures = medians([measure_once(cluster) for _ in range(setup.rounds)])
        figures["peak"], figures["master"] = (servers.process_status(pid, "VmHWM") / 1024 for pid in cluster.pids)
    return figures


def print_jobs(setups: list[Setup]) -> None:
    servers.print_heading(
        "job", "save, s", "restore from the cache, s", "pause, ms", "the ps's peak, MiB", "the master's, MiB"
    )
    for name, flags in (("Through the master", []), ("`--shared-checkpoint`", ["--shared-checkpoint"])):
        for setup in setups:
            figures = measure_job(setup, flags)
            servers.print_row(
                f"{name}, {setup}", *(figures[key] for key in ("save", "warm", "pause", "peak", "master"))
            )


def measure_disk(setup: Setup) -> Figures:
    """One thread writes and syncs a file, and reads it back past the cache, 8 MiB at a time."""
    block = bytearray(os.urandom(8 << 20))
    path = setup.folder / "plain"

    def write() -> None:
        with path.open("wb", buffering=0) as file:
            for _ in range(setup.size // len(block)):
                file.write(block)
            os.fsync(file.fileno())

    def read() -> None:
        with path.open("rb", buffering=0) as file:
            while file.readinto(block):
                continue

    def measure_once() -> Figures:
        empty(setup.folder)
        write_seconds = seconds_of(write)
        drop_from_cache(setup.folder)
        return {"write": write_seconds, "read": seconds_of(read)}

    return medians([measure_once() for _ in range(setup.rounds)])


def print_tables(results: dict[str, tuple[Figures, Figures, Figures]]) -> None:
    servers.print_heading(
        "save",
        "TensorFlow, s",
        "and then synced, s",
        "Tryst, s",
        "a plain synced write, s",
        "TensorFlow's pause, ms",
        "Tryst's, ms",
    )
    for name, (theirs, ours, disk) in results.items():
        servers.print_row(
            name, theirs["unsynced"], theirs["save"], ours["save"], disk["write"], theirs["pause"], ours["pause"]
        )
    for key, title in (
        ("warm", "restore from the cache"),
        ("empty", "the same, into an empty ps"),
        ("cold", "restore from the disk"),
    ):
        floor = ["a plain read, s"] if key == "cold" else []
        servers.print_heading(title, "TensorFlow, s", "Tryst, s", "ratio", *floor)
        for name, (theirs, ours, disk) in results.items():
            if key in ours:
                servers.print_row(name, theirs[key], ours[key], theirs[key] / ours[key], *[disk["read"] for _ in floor])
    servers.print_heading("the ps's peak memory", "TensorFlow, MiB", "Tryst, MiB")
    for name, (theirs, ours, _) in results.items():
        servers.print_row(name, theirs["peak"], ours["peak"])


def print_programs(one: Setup, many: Setup) -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow"])
    # A stock task cannot send a tensor of 2 GiB, so the unsharded Saver has only the many variables.
    cases = [
        (sharded_saver, one),
        (sharded_saver, many),
        (unsharded_saver, many),
        (eager_checkpoint, one),
        (eager_checkpoint, many),
    ]
    results = {}
    for build, setup in cases:
        sides = []
        for stock in (True, False):
            with servers.start(ps=1, workers=1, stock=stock) as cluster, ProcessPoolExecutor(1, context) as client:
                sides.append(client.submit(measure, build, cluster, setup).result())
        results[f"{build.__doc__}, {setup}"] = (sides[0], sides[1], measure_disk(setup))
    print_tables(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["programs", "jobs"])
    parser.add_argument("--mib", type=int, default=2048, help="the size of all variables together")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", help="where the checkpoints go; it must be on a disk")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        one, many = (Setup(arguments.mib << 20, count, arguments.rounds, Path(folder)) for count in (1, 256))
        if arguments.only != "jobs":
            print_programs(one, many)
        if arguments.only != "programs":
            print_jobs([one, many])


if __name__ == "__main__":
    main()
