"""Judges programs."""

import socket
from collections import Counter
from contextlib import contextmanager

import tensorflow as tf
from harness import Cluster

from .run import RUNNERS, Failure, is_refusal
from .shrink import shrink


@contextmanager
def connected_cluster(is_soft, optimizes):
    """Starts a cluster and makes this process its chief, which can be done once."""
    tf.get_logger().setLevel("ERROR")
    tf.config.set_soft_device_placement(is_soft)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not optimizes})
    cluster = Cluster("--no-polling")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        jobs = {"chief": [f"127.0.0.1:{probe.getsockname()[1]}"], **cluster.jobs}
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(jobs), job_name="chief")
    yield cluster
    cluster.stop()


def judge(program, cluster):
    """Returns a verdict, and what is wrong if it is "different".

    TensorFlow has two answers for some programs, since Grappler inlines and prunes what would otherwise run. Tryst may
    give either. Where the two differ, it may also follow Grappler in only a part of the program. An internal error of
    TensorFlow's is no answer.
    """
    runner = RUNNERS[program.mode](program)
    optimizes = program.optimizes or program.mode == "job"
    wanted, got = runner.on_tensorflow(optimizes), runner.on_tryst(cluster)
    assert not cluster.deaths(), f"{program}\n{cluster.deaths()}"
    if got == wanted:
        return "same error" if isinstance(got[-1], Failure) else "same results", ""
    if is_refusal(got) and not runner.is_placeable():
        return "placed by neither", ""
    otherwise = runner.on_tensorflow(not optimizes)
    if got == otherwise:
        return "as with the optimizer switched", ""
    if wanted != otherwise or wanted[-1] == "InternalError":
        return "left open by TensorFlow", ""
    if got == runner.on_default_tensorflow():
        return "as with all of Grappler", ""
    return "different", f"TensorFlow: {wanted}\nTryst:      {got}"


def search(programs, cluster):
    """Returns how many programs had each verdict. Fails with the first that differs, made small."""
    verdicts = Counter()
    for name, program in programs:
        verdict, difference = judge(program, cluster)
        if difference:
            small = shrink(program, lambda simpler: judge(simpler, cluster)[1])
            raise AssertionError(f"{name} differs\n{difference}\n\nand shrinks to\n{small}\n{judge(small, cluster)[1]}")
        verdicts[verdict] += 1
    return verdicts
