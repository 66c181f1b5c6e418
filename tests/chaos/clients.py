"""Clients that work on through faults. Each checks every result that it gets, and lets only a fault's errors pass."""

import itertools
import json
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import hosts
import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1
STEPS = 60
CHECKPOINT_EVERY = 10
# A deadline is not among them: no fault lasts that long, so reaching it means a hang.
FAULT_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError)
CONFIG = tf1.ConfigProto(isolate_session_state=True, operation_timeout_in_ms=hosts.TIMEOUT_SECONDS * 1000 // 2)


@contextmanager
def session_until_fault(target, graph):
    session = tf1.Session(target, graph, CONFIG)
    with suppress(*FAULT_ERRORS):
        yield session
    with suppress(*FAULT_ERRORS):
        session.close()


class Model:
    """A network that two workers train on two ps. Each run gives the same bits.

    For a session, each batch follows from the step. A job's model reads shuffled datasets, uses dropout and fills a
    table, since a job's checkpoints hold all of that.
    """

    def __init__(self, is_for_job):
        with tf.Graph().as_default() as self.graph:
            with tf.device("/job:ps/task:0"):
                count = tf.Variable(0, name="count")
                first = tf.Variable(tf.random.stateless_normal([192, 96], [0, 1], stddev=0.1), name="first")
            with tf.device("/job:ps/task:1"):
                second = tf.Variable(tf.random.stateless_normal([96, 1], [0, 2], stddev=0.1), name="second")
                table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0, checkpoint=False)
            losses, records, starts = [], [], []
            for worker in range(2):
                with tf.device(f"/job:worker/task:{worker}"):
                    record = tf.cast(count + 1, tf.int64)
                    if is_for_job:
                        epochs = tf.data.Dataset.range(STEPS // 3).shuffle(8, seed=worker).repeat(3).prefetch(2)
                        iterator = tf1.data.make_initializable_iterator(epochs)
                        record = iterator.get_next()
                        starts.append(iterator.initializer)
                    records.append(record)
                    x = tf.random.stateless_normal([8, 192], tf.stack([record, worker]))
                    hidden = tf.nn.dropout(tf.nn.relu(x @ first), 0.25 * is_for_job, seed=worker + 1)
                    losses.append(tf.reduce_mean(tf.square(hidden @ second - x[:, :1])))
            self.loss = tf.add_n(losses, name="loss")
            optimizer = tf1.train.MomentumOptimizer(0.002, 0.9)
            update = optimizer.minimize(self.loss, var_list=[first, second], colocate_gradients_with_ops=True)
            noted = [table.insert(records[0] * STEPS + records[1], self.loss)] if is_for_job else []
            with tf.control_dependencies([update, *noted]):
                self.train = tf.group(count.assign_add(1), name="train")
            parts = [tf.cast(count, tf.float32), first, second, table.export()[1]]
            self.state = tf.concat([tf.reshape(part, [-1]) for part in parts], 0, name="state")
            self.init = tf.group(*starts, *(variable.initializer for variable in tf1.global_variables()), name="init")
            self.graph_def = self.graph.as_graph_def()  # A job needs no saver.
            self.saver = tf1.train.Saver(sharded=True, max_to_keep=None)

    def record(self, target):
        """Trains once, for the results that every later run must give."""
        with tf1.Session(target, self.graph, CONFIG) as session:
            session.run(self.init)
            self.losses = [session.run([self.loss, self.train])[0] for _ in range(STEPS)]
            self.final_state = session.run(self.state)
        assert self.final_state[0] == STEPS
        assert np.isfinite(self.final_state).all()


class Client(threading.Thread):
    def __init__(self, target, model, folder):
        super().__init__(daemon=True, name=type(self).__name__)
        self.target, self.model, self.folder = target, model, folder / self.name
        self.progress = self.rounds = self.recoveries = 0
        self.failure = None
        self.is_wanted = True

    def run(self):
        try:
            while self.is_wanted:
                self.folder.mkdir(exist_ok=True)
                self.run_round()
                self.rounds += 1
                shutil.rmtree(self.folder, ignore_errors=True)  # A save that was given up may still be writing.
        except BaseException as failure:
            self.failure = failure

    def pause(self):
        self.recoveries += 1
        time.sleep(0.05)


class Trainer(Client):
    """After a fault, restores its last checkpoint in a new session."""

    serials = itertools.count()

    def run_round(self):
        self.checkpoint, self.saved_step = None, 0
        while True:
            with session_until_fault(self.target, self.model.graph) as session:
                return self.resume(session)
            self.pause()

    def resume(self, session):
        model, saver = self.model, self.model.saver.saver_def
        if self.checkpoint:
            session.run(saver.restore_op_name, {saver.filename_tensor_name: self.checkpoint})
        else:
            session.run(model.init)
        for step in range(self.saved_step + 1, STEPS + 1):
            loss, _ = session.run([model.loss, model.train])
            assert loss == model.losses[step - 1], f"step {step}, resumed from {self.saved_step}"
            self.progress += 1
            if step % CHECKPOINT_EVERY == 0:
                prefix = str(self.folder / str(next(self.serials)))
                session.run(saver.save_tensor_name, {saver.filename_tensor_name: prefix})
                self.checkpoint, self.saved_step = prefix, step
        np.testing.assert_array_equal(session.run(model.state), model.final_state)


class Submitter(Client):
    """Leaves recovery to the master: it submits a job with checkpoints, and only repeats calls that got no answer."""

    def call(self, *arguments, if_repeated=None):
        """`if_repeated` is the refusal that is right if an earlier try took effect."""
        for tries in itertools.count():
            command = [hosts.TRYST, *arguments, "--target", self.target]
            done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=hosts.TIMEOUT_SECONDS)
            if done.returncode == 0 or (tries and if_repeated and if_repeated in done.stderr):
                return done.stdout
            assert "tryst: the master at " in done.stderr, f"{command}: {done.stderr}"
            self.pause()

    def run_round(self):
        graph, result = self.folder / "model.pb", self.folder / "state.npy"
        graph.write_bytes(self.model.graph_def.SerializeToString())
        work = ("--init=init", "--step=train", "--steps=all", "--report=loss", "--fetch=state")
        saving = (
            f"--checkpoint={self.folder}/{self.rounds}",
            f"--checkpoint-every={CHECKPOINT_EVERY}",
            "--retries=100",
            *(["--shared-checkpoint"] if self.rounds % 2 else []),
        )
        job_id = self.call("submit", graph, *work, *saving, f"--request-id={self.rounds}").strip()
        self.call("wait", job_id, f"--fetch=state={result}")
        np.testing.assert_array_equal(np.load(result), self.model.final_state)
        (job,) = json.loads(self.call("jobs", "--json"))
        assert (job["id"], int(job["step"])) == (job_id, STEPS)
        self.recoveries += job.get("restarts", 0)
        self.call("delete", job_id, if_repeated="there is no job")
        self.progress += STEPS


class Counter(Client):
    """Keeps its session through UNAVAILABLE. Each call marks a slot of its own, by way of a loop that spans tasks.

    A call that succeeded must have marked its slot exactly once, and one that failed at most once.
    """

    CALLS = 200

    def __init__(self, *arguments):
        super().__init__(*arguments)
        with tf.Graph().as_default() as self.graph:
            self.slot = tf1.placeholder(tf.int32, [])

            def count_on(i):
                with tf.device("/job:worker/task:1"):
                    doubled = 2 * i
                with tf.device("/job:ps/task:0"):
                    return doubled - i + 1

            with tf.device("/job:worker/task:0"):
                three = tf1.while_loop(lambda i: i < 3, count_on, [0])
            with tf.device("/job:ps/task:1"):
                marks = tf.Variable(tf.zeros(self.CALLS, tf.int32))
                self.init, self.marks = marks.initializer, marks.read_value()
                self.mark = marks.assign_add(tf.one_hot(self.slot, self.CALLS, three - 2, 0), use_locking=True).op

    def run_round(self):
        with session_until_fault(self.target, self.graph) as session:
            session.run(self.init)
            least = np.zeros(self.CALLS, np.int32)
            for slot in range(self.CALLS):
                try:
                    session.run(self.mark, {self.slot: slot})
                    least[slot] = 1
                    marks = session.run(self.marks)
                except tf.errors.UnavailableError:
                    self.pause()
                    continue
                assert (least <= marks).all(), f"updates were lost: {np.flatnonzero(least > marks)}"
                assert (marks <= (np.arange(self.CALLS) <= slot)).all(), f"updates were repeated: {marks}"
                least = marks
                self.progress += 1
            return
        self.pause()
