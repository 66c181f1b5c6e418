"""These tests run in a network of their own where they may make one, so that nothing they start can be reached."""

import os
import shutil

import hosts
import pytest
from observed import Server


def pytest_configure():
    hosts.isolate()
    os.environ["PATH"] += f":{hosts.ROOT}/.tools/bin"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.pop("TRYST_TARGET", None)


@pytest.fixture
def processes():
    with hosts.Processes() as processes:
        yield processes


@pytest.fixture
def cluster(processes):
    """A master with --http, one ps and two workers."""
    return Server(processes, "local", "--http=127.0.0.1:0")


@pytest.fixture
def grpcurl():
    if not shutil.which("grpcurl"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs grpcurl, on the PATH or from micromamba")
    return lambda *words, **options: hosts.run("grpcurl", "-plaintext", *words, **options)
