"""Fixtures for the tests that drive real `tryst` processes with TensorFlow's own client. See harness.py."""

import os
import zlib
from contextlib import ExitStack, closing

# TensorFlow reads these when it is imported. Its plain kernels are the reference, since they take every dtype.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import pytest
from harness import Checker, Cluster
from submitting import Submitter


@pytest.fixture(scope="session")
def clusters():
    """The running clusters, by their flags."""
    running = {}
    yield running
    with ExitStack() as stack:
        for cluster in running.values():
            stack.callback(cluster.stop)


@pytest.fixture(scope="session")
def cluster_with(clusters):
    """`cluster_with("--max-isa", "baseline")` gives a cluster whose tasks have those flags.

    Tests share it, unless it has a memory limit: tasks free a session's memory only some time after it is closed.
    """

    def get(*flags):
        if flags not in clusters:
            clusters[flags] = Cluster(*flags)
        return clusters[flags]

    return get


@pytest.fixture(scope="session")
def cluster(cluster_with):
    """Two ps and two worker processes."""
    return cluster_with()


@pytest.fixture(autouse=True)
def tasks_survive(clusters):
    """Fails a test under which a task died, and starts that cluster again for the next one."""
    yield
    reports = []
    for cluster in clusters.values():
        if report := cluster.deaths():
            reports.append(report)
            cluster.restart()
    for flags in [flags for flags in clusters if any("--memory-limit" in flag for flag in flags)]:
        clusters.pop(flags).stop()
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture
def check(cluster):
    return Checker(cluster.target)


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def check_each_isa(request, cluster_with):
    """As `check`, but repeats the test under each cap on the instruction set."""
    return Checker(cluster_with("--max-isa", request.param).target)


@pytest.fixture
def jobs(cluster, tmp_path):
    """Submits jobs to `cluster`."""
    with closing(Submitter(cluster.target, tmp_path)) as submitter:
        yield submitter


@pytest.fixture
def train(tmp_path):
    """Gives the flags of a job with checkpoints, for a graph from job_graphs.summing."""

    def flags(steps, *more, step="train"):
        usual = ["--init", "init", "--step", step, "--fetch", "y", "--checkpoint", tmp_path / "saved"]
        return [*usual, "--steps", steps, *more]

    return flags


@pytest.fixture
def rng(request):
    """A generator that is seeded by the test's name, and by $TRYST_SEED for those who want other cases."""
    return np.random.default_rng([zlib.crc32(request.node.name.encode()), int(os.environ.get("TRYST_SEED", "0"))])
