"""Tests that train.py recovers from the loss of a task. Run it with `pytest`, with Tryst and TensorFlow installed."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

import tryst


@contextlib.contextmanager
def training(cluster: tryst.Cluster, folder: Path) -> Iterator[Iterator[str]]:
    """Runs the script as the cluster's chief, and gives the lines that it prints as they come."""
    command = [sys.executable, str(Path(__file__).with_name("train.py")), str(folder)]
    environment = {**os.environ, "TF_CONFIG": cluster.tf_config()}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as chief:
        assert chief.stdout
        try:
            yield (line.strip() for line in chief.stdout)
        finally:
            chief.kill()


@pytest.mark.tryst_cluster(ps=1, workers=2)
def test_training_goes_on_without_a_worker(tryst_cluster: tryst.Cluster, tmp_path: Path) -> None:
    with training(tryst_cluster, tmp_path) as lines:
        assert "saved epoch 1" in lines  # This reads up to that line.
        tryst_cluster.kill("worker:1")
        assert "saved epoch 10" in lines
        tryst_cluster.restart("worker:1")
        assert "slope 3.00" in lines


def test_training_resumes_from_its_checkpoint_after_the_ps_is_lost(
    tryst_cluster: tryst.Cluster, tmp_path: Path
) -> None:
    with training(tryst_cluster, tmp_path) as lines:
        assert "saved epoch 2" in lines
        tryst_cluster.restart("ps:0")
        assert "slope 3.00" not in lines  # The variables are gone, so the script fails.
    with training(tryst_cluster, tmp_path) as lines:
        assert int(next(lines).removeprefix("starting after epoch ")) >= 2
        assert "slope 3.00" in lines
