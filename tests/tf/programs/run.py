"""Runs a program on TensorFlow or on Tryst.

An outcome is a list with each step's results and then the final state. A step that fails ends it with the error's
code, since the state is then not defined.
"""

import json
import re
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import tensorflow as tf
from harness import TIMEOUT_SECONDS, TRYST, session_config, tf1
from tensorflow.python.eager import context
from tensorflow.python.framework import errors_impl

from .build import DTYPE, Builder, function, number
from .syntax import TASKS

JOB_STEPS = 2


class Failure(str):
    """An error's code, which compares without its message."""

    def __new__(cls, code, message):
        failure = super().__new__(cls, code)
        failure.message = message
        return failure

    def __repr__(self):
        return f"{self} ({' '.join(self.message.split('Node: ')[-1].split())[-400:]})"


def is_refusal(outcome):
    return isinstance(outcome[-1], Failure) and re.search("Cannot colocate|Cannot place", outcome[-1].message)


def _outcome(calls):
    outcome = []
    try:
        for call in calls:
            outcome.append([np.asarray(value).tolist() for value in call()])
    except tf.errors.OpError as error:
        outcome.append(Failure(type(error).__name__, error.message))
    return outcome


def _with_devices(graph_def, rename, config_of_calls=None):
    copy = type(graph_def)()
    copy.CopyFrom(graph_def)
    for nodes in (copy.node, *(definition.node_def for definition in copy.library.function)):
        for node in nodes:
            node.device = node.device and rename(node.device)
            if config_of_calls and "config_proto" in node.attr:
                node.attr["config_proto"].s = config_of_calls.SerializeToString()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(copy, name="")
    return graph


def _processor_of(task):
    return f"/device:CPU:{TASKS.index(task)}"


class SessionRunner:
    def __init__(self, program):
        self._program = program
        with tf.Graph().as_default() as self._graph:
            builder = Builder(program, lambda task: task)
            builder.initialize()
            pick = builder.main(tf1.placeholder(DTYPE, [], name="feed"))
            self._state = [tensor.name for tensor in builder.observe()]
            self._steps = [
                ([pick(i).name for i in step.fetches], [pick(i).op.name for i in step.targets], step.feed)
                for step in self._planned_steps()
            ]

    def _planned_steps(self):
        return self._program.steps

    def _run(self, target, graph, config):
        def call(fetches, targets, feed):
            return lambda: session.run([fetches, targets], {"feed:0": feed})[0]

        with tf1.Session(target, graph, config) as session:
            return _outcome(call(*step) for step in [([], ["init"], 0), *self._steps, (self._state, [], 0)])

    @cached_property
    def _unplaced(self):
        graph_def = self._graph.as_graph_def()
        return _with_devices(graph_def, lambda _: "") if b"/job:" in graph_def.SerializeToString() else self._graph

    def on_tensorflow(self, optimizes):
        config = session_config(optimizes)
        if self._program.optimizes and not optimizes:  # Each call keeps the config under which it was traced.
            return self._run("", _with_devices(self._graph.as_graph_def(), lambda _: "", config), config)
        config.graph_options.rewrite_options.optimizers.append("function")
        config.graph_options.rewrite_options.min_graph_nodes = -1
        return self._run("", self._unplaced, config)

    def on_default_tensorflow(self):
        """With all of Grappler's passes, and not only inlining. They break a few programs, or make them hang."""
        return self._run("", self._unplaced, session_config(optimize=True))

    def is_placeable(self, inlines_calls=False):
        """Asks TensorFlow, with a CPU device for each task. Within a function it may report another error instead."""
        config = session_config()
        config.device_count["CPU"] = len(TASKS)
        config.graph_options.optimizer_options.do_function_inlining = inlines_calls
        placed = self._run("", _with_devices(self._graph.as_graph_def(), _processor_of), config)
        return not is_refusal(placed) and placed == self.on_tensorflow(optimizes=False)

    def on_tryst(self, cluster):
        config = session_config(self._program.optimizes)
        config.allow_soft_placement = self._program.is_soft
        return self._run(cluster.target, self._graph, config)


class JobRunner(SessionRunner):
    """The job repeats the first step, and its results are the final state."""

    def __init__(self, program):
        super().__init__(program)
        fetches, targets, self._feed = self._steps[0]
        self._step = [*fetches, *targets]
        self._steps = [([], [name.split(":")[0] for name in self._step], self._feed)] * JOB_STEPS

    def _planned_steps(self):
        return self._program.steps[:1]

    def _run(self, target, graph, config):
        return super()._run(target, graph, config)[-1:]

    def on_tryst(self, cluster):
        def tryst(*words):
            command = [TRYST, *words, "--target", cluster.target]
            return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)

        flags = ["--init=init", f"--steps={JOB_STEPS}", f"--feed=feed={self._feed}"]
        flags += [f"--step={name}" for name in self._step] + [f"--fetch={name}" for name in self._state]
        with tempfile.TemporaryDirectory() as folder:
            done = tryst("submit", tf.io.write_graph(self._graph, folder, "graph.pb", as_text=False), *flags)
        if done.returncode:
            return [Failure("a refusal", done.stderr)]
        job = json.loads(tryst("wait", done.stdout.strip(), "--json").stdout)
        if job["error_code"]:
            return [Failure(errors_impl.exception_type_from_error_code(job["error_code"]).__name__, job["error"])]
        return [[float(result["text"]) for result in job["result"]]]


@contextmanager
def _optimizer(optimizes):
    before = context.context().get_optimizer_experimental_options()["disable_meta_optimizer"]
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not optimizes})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": before})


class FunctionRunner:
    """The process must be connected to the cluster, with the program's settings."""

    def __init__(self, program):
        self._program = program

    def _steps(self, builder, task):
        first = self._program.steps[0]

        def main(feed):
            pick = builder.main(feed)
            with tf.control_dependencies([pick(i) for i in first.targets]):
                return [number(0), *(tf.identity(pick(i)) for i in first.fetches)]

        main = function(main)

        def call(feed):
            with tf.device(task):
                return main(number(feed))

        return [lambda step=step: call(step.feed) for step in self._program.steps]

    def _run(self, device_of):
        builder = Builder(self._program, device_of)
        builder.initialize()
        context.async_wait()
        return _outcome([*self._steps(builder, device_of(self._program.task)), builder.observe])

    def on_tensorflow(self, optimizes):
        with _optimizer(optimizes):
            return self._run(lambda _: "")

    def on_default_tensorflow(self):
        return self.on_tensorflow(optimizes=True)

    def is_placeable(self):
        """A function that is called on the chief has been placed, or refused, by TensorFlow itself."""
        return bool(self._program.task) and SessionRunner(self._program).is_placeable(inlines_calls=True)

    def on_tryst(self, cluster):
        return self._run(lambda task: task)


RUNNERS = {"session": SessionRunner, "job": JobRunner, "function": FunctionRunner}
