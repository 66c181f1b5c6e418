"""Tests of s3:// paths, against a real server. They run in a network of their own, so no request can leave the machine.

    def test_read(start_task, folder, relay):
        folder.write("name", b"contents")
        assert start_task().run(lambda: tf.io.read_file(folder / "name")) == b"contents"

Every process that a test starts inherits the variables that lead to the store through `relay`.
"""

import os
import uuid

import hosts
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def pytest_configure():
    hosts.isolate()  # TensorFlow starts threads when it is imported.


@pytest.fixture(scope="session")
def store():
    import store

    if not hosts.is_isolated or not store.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs a network namespace, and SeaweedFS's `weed`")
    store.clear_environment()
    with hosts.Processes() as processes:
        yield store.Store(processes)


@pytest.fixture(autouse=True)
def relay(store, monkeypatch):
    from relay import Relay
    from store import environment

    with Relay(store.port) as relay:
        for name, value in environment(relay.url).items():
            monkeypatch.setenv(name, value)
        yield relay


@pytest.fixture
def folder(store):
    """An empty folder in the store."""
    from store import Folder

    return Folder(store, uuid.uuid4().hex)


@pytest.fixture
def processes():
    with hosts.Processes() as processes:
        yield processes


@pytest.fixture
def start_task(processes):
    """`start_task(*flags, **variables)` starts a cluster of one task. A variable that is None is unset."""
    from task import Task

    tasks = []

    def start(*flags, **variables):
        tasks.append(Task(processes, flags, variables))
        return tasks[-1]

    yield start
    for task in tasks:
        task.stop()
