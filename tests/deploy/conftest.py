"""These tests run in a network of their own where they may make one, so that nothing they start can be reached."""

import os

import hosts
import pytest


def pytest_configure():
    hosts.isolate()
    for name in [name for name in os.environ if name.startswith(("KUBERNETES_", "SLURM_", "TF_CONFIG", "TRYST_"))]:
        del os.environ[name]


@pytest.fixture
def processes():
    with hosts.Processes() as processes:
        yield processes


@pytest.fixture
def network(processes):
    if not hosts.is_isolated:
        pytest.skip("needs network namespaces")
    return hosts.Network(processes)
