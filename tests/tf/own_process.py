"""Runs a function in a fresh process. TensorFlow 2 connects a process to one cluster, for good."""

import functools
import importlib
import multiprocessing
import os
import traceback
from unittest import mock

import pytest

TIMEOUT_SECONDS = 600

# Importing TensorFlow takes longer than most tests, so each process is a fork of one that has done only that.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["pytest", "tensorflow", "keras"])


def _call(module, name, arguments, report):
    try:
        getattr(importlib.import_module(module), name).__wrapped__(**arguments)
        report.send("")
    except BaseException:
        report.send(traceback.format_exc())


def in_own_process(function, context=_context):
    """For a function of a module, with keyword arguments that can be pickled. The process ends without clean-up."""

    @functools.wraps(function)
    def run(**arguments):
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=_call, args=(function.__module__, function.__name__, arguments, writer))
        with reader:
            with writer:
                process.start()
            try:
                failure = reader.recv() if reader.poll(TIMEOUT_SECONDS) else "it has not ended in time"
            finally:
                process.kill()
                process.join()
        if failure:
            pytest.fail(failure, pytrace=False)

    return run


def in_own_process_with_onednn(function):
    """TensorFlow reads the switch when it is imported, so this process is no fork."""
    run = in_own_process(function, multiprocessing.get_context("spawn"))

    @functools.wraps(function)
    def run_with_onednn(**arguments):
        with mock.patch.dict(os.environ, TF_ENABLE_ONEDNN_OPTS="1"):
            run(**arguments)

    return run_with_onednn
