"""Starts clusters, and compares what Tryst computes with what TensorFlow computes in this process.

    def test_add(check, rng):
        check(case("AddV2", x=random_tensor(rng, t, [2, 3]), y=random_tensor(rng, t, [3])) for t in NUMBERS)
        check([case(lambda x: tf.reduce_sum(x * x), random_tensor(rng, tf.float32, [9999])).within(1e-4)])
        check.errors([case("AddV2", x=np.zeros(2), y=np.zeros(3))])

The binary is $TRYST, or else bazel-bin/tryst.
"""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

tf1 = tf.compat.v1

ROOT = Path(__file__).resolve().parents[2]
TRYST = str(Path(os.environ.get("TRYST", ROOT / "bazel-bin/tryst")).absolute())
TIMEOUT_SECONDS = 60
CASES_PER_GRAPH = 200

FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
SIGNED = [tf.int8, tf.int16, tf.int32, tf.int64]
UNSIGNED = [tf.uint8, tf.uint16, tf.uint32, tf.uint64]
INTS = SIGNED + UNSIGNED
REALS = FLOATS + INTS
COMPLEXES = [tf.complex64, tf.complex128]
NUMBERS = REALS + COMPLEXES
QUANTIZED = [tf.qint8, tf.quint8, tf.qint16, tf.quint16, tf.qint32]
ALL_DTYPES = [*NUMBERS, tf.bool, tf.string]

# Relative and absolute. Other dtypes must be equal.
TOLERANCES = {
    tf.float16: 4e-3,
    tf.bfloat16: 3e-2,
    tf.float32: 1e-5,
    tf.float64: 1e-11,
    tf.complex64: 1e-5,
    tf.complex128: 1e-11,
}


class Cluster:
    """Two ps and two worker processes on loopback. They die with this process, however it ends."""

    def __init__(self, *flags):
        self._flags = flags
        self._reservations = [_reserve_port() for _ in range(4)]
        addresses = [f"127.0.0.1:{reservation.getsockname()[1]}" for reservation in self._reservations]
        self.jobs = {"ps": addresses[:2], "worker": addresses[2:]}
        self.spec = ";".join(f"{job}={','.join(members)}" for job, members in self.jobs.items())
        self.target = f"grpc://{self.jobs['worker'][0]}"
        self._start()

    def session(self, graph=None, config=None):
        return tf1.Session(self.target, graph, config or session_config())

    def log(self):
        """All that the tasks have printed."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def deaths(self):
        """Says which tasks have ended and what they printed last. Empty if all are running."""
        ended = {name: task.returncode for name, task in self.tasks.items() if task.poll() is not None}
        if not ended:
            return ""
        return f"tasks ended with status {ended}:\n{self.log()[-6000:]}"

    def restart(self):
        self._kill()
        self._start()

    def restart_task(self, name):
        """Kills one task, such as "ps:0", and starts it again."""
        task = self.tasks[name]
        task.kill()
        task.wait()
        self.tasks[name] = subprocess.Popen(task.args, stdout=self._log, stderr=self._log)
        self._await_tasks()

    def stop(self):
        """Fails unless every task ends cleanly, which is how a sanitizer's report of leaks is noticed."""
        with ExitStack() as stack:
            for reservation in self._reservations:
                stack.enter_context(reservation)
            stack.callback(self._kill)
            for task in self.tasks.values():
                task.terminate()
            statuses = [task.wait(TIMEOUT_SECONDS) for task in self.tasks.values()]
            assert not any(statuses), self.deaths()

    def _start(self):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        command = ["setpriv", "--pdeathsig", "KILL", TRYST, "worker", "--cluster", self.spec, *self._flags, "--task"]
        names = [f"{job}:{index}" for job, members in self.jobs.items() for index in range(len(members))]
        self.tasks = {name: subprocess.Popen([*command, name], stdout=self._log, stderr=self._log) for name in names}
        self._await_tasks()

    def _await_tasks(self):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not all(_is_listening(reservation.getsockname()) for reservation in self._reservations):
            if (report := self.deaths()) or time.monotonic() > deadline:
                self._kill()
                pytest.fail(f"the cluster did not start. {report}", pytrace=False)
            time.sleep(0.005)

    def _kill(self):
        for task in self.tasks.values():
            task.kill()
            task.wait()
        self._log.close()


def _reserve_port():
    """Binds without listening: a server can still take the port, but the kernel hands it to nobody else."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


def _is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def session_config(optimize=False):
    """Gives a session its own variables and a deadline. Unless `optimize` is set, the graph runs as it was built."""
    config = tf1.ConfigProto(isolate_session_state=True, operation_timeout_in_ms=TIMEOUT_SECONDS * 1000)
    if not optimize:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf1.OptimizerOptions.L0
    return config


def random_shape(rng, rank=None, low=1, high=5):
    """Dimensions from `low` to `high`, both included. The rank is from 0 to 4 unless it is given."""
    return rng.integers(low, high, rng.integers(5) if rank is None else rank, endpoint=True).tolist()


def random_tensor(rng, dtype, shape=(), low=None, high=None):
    """An array of any dtype, with values (for strings, lengths) from `low` up to but not including `high`.

    The defaults are -2 to 2 for floats and the parts of complex numbers, -50 or 0 to 50 for integers, and 0 to 12 for
    the lengths of strings, which are of arbitrary bytes.
    """
    dtype = tf.as_dtype(dtype)

    def bounds(default_low, default_high):
        return default_low if low is None else low, default_high if high is None else high

    if dtype == tf.string:
        lengths = np.asarray(rng.integers(*bounds(0, 12), shape))
        return np.array([rng.bytes(length) for length in lengths.flat], object).reshape(shape)
    if dtype == tf.bool:
        return np.asarray(rng.integers(2, size=shape), bool)
    if dtype.is_floating or dtype.is_complex:
        values = rng.uniform(*bounds(-2, 2), shape)
        if dtype.is_complex:
            values = values + 1j * rng.uniform(*bounds(-2, 2), shape)
        return np.asarray(values).astype(dtype.as_numpy_dtype)
    stored = np.dtype(dtype.name.removeprefix("q"))
    values = rng.integers(*bounds(0 if stored.kind == "u" else -50, 50), shape, stored)
    return np.asarray(values).view(dtype.as_numpy_dtype)


@dataclass(frozen=True)
class Case:
    op: object
    args: tuple
    kwargs: dict
    rtol: float | None = None
    atol: float | None = None
    label: str = ""
    canonical: object = None

    def within(self, rtol, atol=None):
        """Replaces the dtype's tolerance. `atol` defaults to `rtol`, so `within(0)` asks for equality."""
        return replace(self, rtol=rtol, atol=rtol if atol is None else atol)

    def named(self, label):
        return replace(self, label=label)

    def up_to(self, canonical):
        """Compares `canonical(list of results)`, a list of arrays, for ops that leave an order or a sign open."""
        return replace(self, canonical=canonical)

    def __str__(self):
        name = self.op if isinstance(self.op, str) else getattr(self.op, "__name__", repr(self.op))
        arguments = [*map(_describe, self.args), *(f"{key}={_describe(value)}" for key, value in self.kwargs.items())]
        return f"{self.label} {name}({', '.join(arguments)})".strip()


def case(op, /, *args, **kwargs):
    """A call of the op of that name in `tf.raw_ops`, or of a function that returns tensors and ops in any nesting.

    NumPy arrays and scalars among the arguments, in lists too, are fed through placeholders of unknown shape, so that
    the kernel sees them and not the client's shape checks. Other values are passed as they are. All that is returned
    runs in one step, so a case with state orders its ops by control dependencies.
    """
    return Case(op, args, kwargs)


def _describe(value):
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype}{list(value.shape)}" + (f" {value.tolist()}" if value.size <= 8 else "")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    return repr(value)


@dataclass
class _Step:
    """A case's place in a graph."""

    case: Case
    feeds: dict
    fetches: list


def _build(case):
    feeds = {}

    def feed(value):
        if not isinstance(value, np.ndarray | np.generic):
            return value
        placeholder = tf1.placeholder(tf.as_dtype(value.dtype))
        feeds[placeholder] = value
        return placeholder

    function = getattr(tf.raw_ops, case.op) if isinstance(case.op, str) else case.op
    try:
        args, kwargs = tf.nest.map_structure(feed, (case.args, case.kwargs))
        return _Step(case, feeds, tf.nest.flatten(function(*args, **kwargs), expand_composites=True))
    except Exception as error:
        error.add_note(f"while building {case}")
        raise


def _run_together(session, steps):
    feeds = {placeholder: value for step in steps for placeholder, value in step.feeds.items()}
    return session.run([step.fetches for step in steps], feeds)


def _run_alone(session, step):
    try:
        return _run_together(session, [step])[0]
    except tf.errors.OpError as error:
        return error


def _summary(outcome):
    if not isinstance(outcome, Exception):
        return "no error"
    return f"{type(outcome).__name__} ({outcome.message.strip()[-300:]})"


def _array_difference(case, got, want):
    got, want = (np.array(value, object) if isinstance(value, bytes) else np.asarray(value) for value in (got, want))
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    tolerance = TOLERANCES.get(tf.as_dtype(want.dtype))
    if tolerance is None:
        matches = np.asarray(got == want)
    else:
        rtol, atol = (tolerance, tolerance) if case.rtol is None else (case.rtol, case.atol)
        wide = np.complex128 if want.dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            matches = np.asarray(np.isclose(got.astype(wide), want.astype(wide), rtol, atol, equal_nan=True))
    if matches.all():
        return None
    first = tuple(np.argwhere(~matches)[0].tolist())
    return f"differs in {np.sum(~matches)} of {want.size}, first at {list(first)}: {got[first]!r}, not {want[first]!r}"


def _difference(case, got, want):
    if isinstance(got, Exception) or isinstance(want, Exception):
        return None if type(got) is type(want) else f"Tryst gave {_summary(got)}, TensorFlow {_summary(want)}"
    got, want = ([value for value in values if value is not None] for values in (got, want))
    if case.canonical:
        got, want = case.canonical(got), case.canonical(want)
    for index, pair in enumerate(zip(got, want, strict=True)):
        if difference := _array_difference(case, *pair):
            return f"output {index} {difference}"
    return None


class Checker:
    """Runs cases on `target` and on TensorFlow, many to a graph, and fails the test with the ones that differ."""

    def __init__(self, target, optimize=False):
        self.target = target
        self._config = session_config(optimize)

    def __call__(self, cases):
        """Each case must succeed, with TensorFlow's dtypes, shapes and values."""
        __tracebackhide__ = True
        self._check(cases, must_fail=False)

    def errors(self, cases):
        """Each case must fail, with TensorFlow's class of error."""
        __tracebackhide__ = True
        self._check(cases, must_fail=True)

    def agree(self, cases):
        """Each case must do as it does on TensorFlow, whether that is to succeed or to fail."""
        __tracebackhide__ = True
        self._check(cases, must_fail=None)

    def _check(self, cases, must_fail):
        __tracebackhide__ = True
        cases = iter(cases)
        count = 0
        failures = []
        while batch := list(islice(cases, CASES_PER_GRAPH)):
            count += len(batch)
            failures += self._failures(batch, must_fail)
        assert count, "there are no cases"
        if failures:
            pytest.fail("\n".join([f"{len(failures)} of {count} cases failed:", *failures[:20]]), pytrace=False)

    def _failures(self, cases, must_fail):
        with tf.Graph().as_default() as graph:
            steps = [_build(case) for case in cases]
        wanted = _outcomes("", graph, session_config(), steps, must_fail)
        gotten = _outcomes(self.target, graph, self._config, steps, must_fail)
        for case, got, want in zip(cases, gotten, wanted, strict=True):
            if must_fail is not None and isinstance(want, Exception) != must_fail:
                yield f"{case}: the case is wrong, since TensorFlow gave {_summary(want)}"
            elif difference := _difference(case, got, want):
                yield f"{case}: {difference}"


def _outcomes(target, graph, config, steps, must_fail):
    """Gives each step's results or error. One run serves for all unless some fail."""
    if not must_fail:
        try:
            with tf1.Session(target, graph, config) as session:
                return _run_together(session, steps)
        except tf.errors.OpError:
            pass
    with tf1.Session(target, graph, config) as session:
        return [_run_alone(session, step) for step in steps]
