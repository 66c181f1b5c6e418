"""Training goes on during a save, within the memory limit, and waits for the save where it has no room."""

import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import pytest
import tensorflow as tf
from harness import Cluster, tf1

ROWS, WIDTH = 1 << 16, 256  # 64 MiB.
BLOCKING_STREAMS = 4
LONGER_THAN_PATIENCE = 3  # Seconds. Without a save, an update gives up sooner.


class Scene:
    """A variable of ones on a ps with one stream. The saves that the test starts get stuck until it lets them go."""

    def __init__(self, stack, folder, limit, build):
        self.cluster = Cluster("--memory-limit", limit, "--streams", "1")
        stack.callback(self.cluster.stop)
        self.pool = stack.enter_context(ThreadPoolExecutor(8))
        self.folder = folder
        with tf.Graph().as_default(), tf.device("/job:ps/task:0"):
            self.one = tf1.placeholder(tf.float32, [])
            self.variable = tf1.Variable(tf.fill([ROWS, WIDTH], self.one))
            self.prefix = tf1.placeholder(tf.string, [])
            listing = {"prefix": self.prefix, "tensor_names": ["v"], "shape_and_slices": [""]}
            self.save = tf.raw_ops.SaveV2(tensors=[self.variable], **listing)
            self.small_save = tf.raw_ops.SaveV2(tensors=[0], **listing)
            self.mean = tf.reduce_mean(tf.reduce_mean(self.variable, 1))
            self.steps = build(self)
            self.session = self.cluster.session()
        stack.callback(self.session.close)
        self.run(self.variable.initializer)
        for step in [self.save, self.small_save, self.mean, *self.steps]:  # Preparing needs a blocking stream too.
            self.run(step, one=0)

    def run(self, step, prefix="first", one=1, **options):
        feeds = {self.prefix: str(self.folder / prefix), self.one: one}
        return self.session.run(step, feeds, tf1.RunOptions(**options))

    def start(self, step, prefix="first"):
        return self.pool.submit(self.run, step, prefix)

    @contextmanager
    def stuck_save(self):
        """Other saves take up all blocking streams, since their prefixes are locked."""
        with ExitStack() as locks:
            saves = []
            for i in range(BLOCKING_STREAMS):
                fcntl.flock(locks.enter_context(open(self.folder / f"{i}.index.draft-lock", "w")), fcntl.LOCK_EX)
                saves.append(self.start(self.small_save, str(i)))
            while sum(".data-" in name for name in os.listdir(self.folder)) <= BLOCKING_STREAMS:
                time.sleep(0.01)
            saves.append(self.start(self.save, "model"))
            time.sleep(0.5)
            yield
        for save in saves:
            save.result()
        assert (tf.train.load_variable(str(self.folder / "model"), "v") == 1).all()


@pytest.fixture
def scene_with(tmp_path):
    with ExitStack() as stack:
        yield lambda limit, build: Scene(stack, tmp_path, limit, build)


def add_to_rows(scene, count):
    return scene.variable.scatter_add(tf.IndexedSlices(scene.one, tf.range(count))).op


def is_waiting(step, seconds=0.5):
    return not wait([step], seconds).done


@pytest.mark.parametrize("count", [ROWS, ROWS // 4], ids=["copy", "overlay"])
def test_an_update_without_room_waits_for_the_save(scene_with, count):
    scene = scene_with("72M", lambda scene: [add_to_rows(scene, count), scene.one + 1])
    update, other_work = scene.steps
    with scene.stuck_save():
        with pytest.raises(tf.errors.DeadlineExceededError):
            scene.run(update, timeout_in_ms=200)
        step = scene.start(update)
        assert is_waiting(step, LONGER_THAN_PATIENCE if count == ROWS else 0.5)
        assert scene.run(other_work) == 2
    step.result()
    assert scene.run(scene.mean) == 1 + count / ROWS


def test_a_dense_update_leaves_the_room_that_steps_have_needed(scene_with):
    def build(scene):
        gradient = tf.fill([ROWS, WIDTH], scene.one)
        return [scene.variable.assign_add(gradient).op, tf.fill([2 * ROWS, WIDTH], scene.one)[0, 0]]

    scene = scene_with("200M", build)
    update, large_step = scene.steps
    with scene.stuck_save():
        step = scene.start(update)
        assert is_waiting(step)
    step.result()
    assert scene.run([scene.mean, large_step]) == [2, 1]


def test_the_copies_for_a_save_make_no_other_step_fail(scene_with):
    def build(scene):
        size = tf1.Variable(1)
        scene.grow = size.assign(ROWS * WIDTH).op
        pure, stateful = tf.fill([size], scene.one), tf.random.uniform([size], 1, 2, tf.int32)
        return [size.initializer, scene.grow, size.assign(1).op, add_to_rows(scene, ROWS), pure[-1], stateful[-1]]

    scene = scene_with("140M", build)
    *_, update, pure, stateful = scene.steps
    scene.run(scene.grow)
    with scene.stuck_save():
        scene.run(update)
        assert scene.run(stateful) == 1
        step = scene.start(pure)
        assert is_waiting(step)
    assert step.result() == 1
    assert scene.run(scene.mean) == 2


def test_a_second_read_of_a_changed_variable_does_not_copy_it(scene_with):
    scene = scene_with("1G", lambda scene: [add_to_rows(scene, ROWS // 64)])
    with scene.stuck_save():
        scene.run(scene.steps[0])
        read = scene.start(scene.mean)
        assert is_waiting(read)
    assert read.result() == 1 + 1 / 64


def test_an_update_that_can_never_have_room_fails(scene_with):
    scene = scene_with("72M", lambda _: [])
    with scene.session.graph.as_default(), tf.device("/job:ps/task:0"):
        before = scene.variable.read_value()
        with tf.control_dependencies([before]), tf.control_dependencies([add_to_rows(scene, ROWS)]):
            after = tf.reduce_max(before)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="a copy of variable"):
        scene.run(after)
    assert scene.run(scene.mean) == 1


@pytest.mark.parametrize("sharded", [False, True])
def test_training_and_saves_share_a_ps_without_room_for_a_copy(cluster_with, tmp_path, sharded):
    with tf.Graph().as_default(), cluster_with("--memory-limit", "70M").session() as session:
        with tf.device("/job:ps/task:0"):
            zero = tf1.placeholder_with_default(0, [])
            variables = [tf1.Variable(tf.fill([ROWS // 2, WIDTH], zero), name=name) for name in "ab"]
            step = [each.scatter_add(tf.IndexedSlices(1, tf.range(ROWS // 2))).op for each in variables]
        saver = tf1.train.Saver(sharded=sharded)
        session.run(tf1.global_variables_initializer())
        save, prefix = saver.saver_def.save_tensor_name, saver.saver_def.filename_tensor_name
        with ThreadPoolExecutor(1) as pool:
            saves = pool.submit(lambda: [session.run(save, {prefix: str(tmp_path / str(i))}) for i in range(3)])
            while not saves.done():
                session.run(step)
        for path in saves.result():
            for name in "ab":
                saved = tf.train.load_variable(path.decode(), name)
                assert saved.min() == saved.max()
