"""Stock servers listen on every interface, so these tests run only in a network of their own."""

import os

import hosts
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # Then a stock master sends the most ops of its own.

MIXES = {"stock-master": ["worker:0", "ps:1"], "tryst-master": ["worker:1", "ps:1"]}


def pytest_configure():
    hosts.isolate()  # TensorFlow starts threads when it is imported.


@pytest.fixture(scope="session", autouse=True)
def own_network():
    if not hosts.is_isolated:
        pytest.skip("needs a network namespace")


@pytest.fixture(scope="session", params=MIXES)
def cluster(request):
    """Tests share it. ps:0 is a Tryst task and ps:1 a stock one, and the two workers are of different kinds."""
    from mixed_cluster import MixedCluster

    with MixedCluster(MIXES[request.param]) as cluster:
        yield cluster


@pytest.fixture(params=MIXES)
def stock(request):
    """The same mixes, for a test that starts a cluster of its own."""
    return MIXES[request.param]
