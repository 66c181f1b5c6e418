"""Tests of the Python package, as it is installed from the wheel. `make test-python` puts that on PYTHONPATH."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import saved_models

import tryst

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def saved_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "doubler"
    saved_models.save(folder)
    return folder


@pytest.fixture(scope="session")
def cluster():
    """For the tests that do it no harm."""
    with tryst.local(ps=1, workers=2) as shared:
        yield shared


@pytest.fixture
def python():
    """Starts a new interpreter on a script, in which `tryst` and `graphs` are imported."""
    started = []

    def start(script, *arguments, imports="import graphs, sys, tryst", **options):
        command = [sys.executable, "-u", "-c", f"{imports}\n{textwrap.dedent(script)}", *map(str, arguments)]
        started.append(
            subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True, **options)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_python(python):
    """Runs a script to its end, which must be a success, and gives what it printed."""

    def run(*arguments, **options):
        process = python(*arguments, **options)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0
        return output

    return run
