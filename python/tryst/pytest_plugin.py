"""Gives pytest the fixture `tryst_cluster`. pytest finds this module by itself once the package is installed."""

from __future__ import annotations

import gc
import importlib
from collections.abc import Generator, Iterator
from typing import Any

import pytest

import tryst

_CLUSTER = pytest.StashKey["tryst.Cluster"]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tryst_cluster(ps=1, workers=2, **options): the arguments of tryst.local")


def _disconnect_tensorflow() -> None:
    """An eager context stays tied to its cluster, and TensorFlow has no public way to start another."""
    gc.collect()  # The test's remote variables and coordinators must go while their cluster still answers.
    importlib.import_module("tensorflow.python.eager.context")._reset_context()


@pytest.fixture
def tryst_cluster(request: pytest.FixtureRequest) -> Iterator[tryst.Cluster]:
    """A new cluster of real processes. The marker of the same name gives the arguments of `tryst.local`."""
    marker = request.node.get_closest_marker("tryst_cluster")
    with tryst.local(*marker.args, **marker.kwargs) if marker else tryst.local() as cluster:
        request.node.stash[_CLUSTER] = cluster
        yield cluster
        if cluster._has_given_resolver:
            _disconnect_tensorflow()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    cluster = item.stash.get(_CLUSTER, None)
    if cluster and report.failed:
        report.sections.extend((f"Captured log of Tryst's {task}", cluster.log(task)) for task in cluster.tasks)
