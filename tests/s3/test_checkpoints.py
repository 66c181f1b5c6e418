"""Checkpoints in a store, where nothing can be renamed or locked."""

import itertools

import hosts
import numpy as np
import pytest
import tensorflow as tf
from relay import CUT, Gate, first
from task import MIB, in_background, save, tf1

LARGE = 9 * MIB // 8  # So many numbers take two parts.


def sharded_save(prefix, value, size=1):
    """What TensorFlow's savers do with two devices."""
    parts = [f"{prefix}.part-0000{shard}-of-00002" for shard in range(2)]
    with tf.control_dependencies([save(parts[0], a=tf.fill([size], np.float64(value)))]):
        second = save(parts[1], b=[value])
    with tf.control_dependencies([second]):
        return tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=prefix)


def plain_save(prefix, value, size=1):
    return save(prefix, a=tf.fill([size], np.float64(value)), b=[value])


def saved_value(task, prefix):
    (value,) = np.unique(np.concatenate(task.restore(prefix, "a", "b")))
    return value


def assert_only_checkpoint(folder):
    *data, index = folder.names()
    assert (data, index) == ([f"model.data-{i:05}-of-{len(data):05}" for i in range(len(data))], "model.index")
    assert not folder.uploads()


def test_a_saver_with_partitioned_variables(processes, folder, tmp_path):
    cluster = processes.serve(hosts.TRYST, "local", "--ps", "2", "--workers", "1")
    with tf.Graph().as_default(), tf1.Session(cluster.target) as session:
        with tf1.device(tf1.train.replica_device_setter(ps_tasks=2)):
            table = tf1.get_variable("table", [70000, 64], partitioner=tf1.fixed_size_partitioner(2))
        saver = tf1.train.Saver(sharded=True).saver_def
        path = {saver.filename_tensor_name: folder / "a b+ü"}
        initialize = tf1.global_variables_initializer()
        for number in range(3):
            session.run(initialize)
            saved = session.run(table.as_tensor())
            session.run(saver.save_tensor_name, path)
            session.run(initialize)
            session.run(saver.restore_op_name, path)
            np.testing.assert_array_equal(session.run(table.as_tensor()), saved)
            local = folder.download(tmp_path / str(number)) / "a b+ü"
            np.testing.assert_array_equal(tf.train.load_variable(str(local), "table"), saved)
    assert folder.names() == ["a b+ü.data-00000-of-00002", "a b+ü.data-00001-of-00002", "a b+ü.index"]


def test_an_object_based_checkpoint(start_task, folder, tmp_path):
    with tf.Graph().as_default(), start_task().session() as session:
        variable = tf.Variable([1.0, 2.0])
        checkpoint = tf.train.Checkpoint(weights=variable)
        session.run(variable.initializer)
        session.run(tf.function(checkpoint.write)(tf.constant(folder / "model")))
    restored = tf.Variable([0.0, 0.0])
    tf.train.Checkpoint(weights=restored).read(str(folder.download(tmp_path) / "model")).assert_consumed()
    assert list(restored.numpy()) == [1, 2]


def test_tensorflows_own_checkpoint_is_read_and_replaced(start_task, folder, tmp_path):
    plain_save(str(tmp_path / "model"), 1)
    folder.upload(tmp_path)
    task = start_task()
    assert saved_value(task, folder / "model") == 1
    task.run(lambda: plain_save(folder / "model", 2))
    assert saved_value(task, folder / "model") == 2
    assert_only_checkpoint(folder)


def test_merges_of_missing_large_and_own_parts(start_task, folder, tmp_path):
    def merge(*parts, **options):
        task.run(
            lambda: tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=parts, destination_prefix=folder / "model", **options
            )
        )

    task = start_task()
    task.run(lambda: save(folder / "model", a=tf.range(9 * MIB, dtype=tf.float64)))
    task.save(folder / "part", b=2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"absent\.index"):
        merge(folder / "part", folder / "absent")
    with pytest.raises(tf.errors.InvalidArgumentError, match="only one of them"):
        merge(str(tmp_path / "part"))
    merge(folder / "part", folder / "absent", folder / "model", allow_missing_files=True)
    a, b = task.restore(folder / "model", "a", "b")
    assert np.array_equal(a, np.arange(9 * MIB)) and b == 2
    assert_only_checkpoint(folder)


def at_change(number, rule):
    """Applies a rule to one of the requests that change the store."""
    counter = itertools.count()
    return lambda request: rule(request) if request.method not in ("GET", "HEAD") and next(counter) == number else None


@pytest.mark.parametrize(("build", "size"), [(plain_save, LARGE), (sharded_save, 1)])
def test_a_kill_at_any_point_leaves_a_whole_checkpoint(
    start_task, processes, store, folder, relay, tmp_path, build, size
):
    prefix = folder / "model"
    with tf.Graph().as_default() as graph:
        step = build(prefix, 2, size).name
    (tmp_path / "save.pb").write_bytes(graph.as_graph_def().SerializeToString())
    survivor = start_task(AWS_ENDPOINT_URL=store.url)
    survivor.run(lambda: build(prefix, 1))
    first_names = folder.names()
    outcomes = []
    for number in itertools.count():
        relay.rule = at_change(number, gate := Gate())
        victim = processes.start(hosts.TRYST, "run", tmp_path / "save.pb", "--step", step)
        hosts.wait_for(lambda: gate.is_reached() or victim.poll() is not None, processes.log)  # noqa: B023
        if not gate.is_reached():
            break
        victim.kill()
        victim.wait()
        gate.open(CUT)
        outcomes.append(saved_value(survivor, prefix))
        survivor.run(lambda: build(prefix, 1))
        assert_only_checkpoint(folder)
        if folder.names() != first_names:  # Each victim starts from the same files.
            survivor.run(lambda: build(prefix, 1))
    assert victim.returncode == 0, processes.log()
    assert outcomes == sorted(outcomes) and set(outcomes) == {1, 2}


@pytest.mark.parametrize("build", [plain_save, sharded_save])
def test_a_frozen_save_cannot_undo_a_later_one(start_task, store, folder, relay, build):
    prefix = folder / "model"
    early, late = start_task(), start_task(AWS_ENDPOINT_URL=store.url)
    late.run(lambda: build(prefix, 0))
    for number in itertools.count():
        gate = Gate()
        relay.rule = at_change(number, gate)
        frozen = in_background(early.run, lambda: build(prefix, 1))
        hosts.wait_for(lambda: gate.is_reached() or frozen.done(), early.log)  # noqa: B023
        if frozen.done():
            frozen.result()
            break
        for _ in range(1 + number % 2):  # A second save takes the names of the first one's predecessor again.
            late.run(lambda: build(prefix, 2))
        gate.open()
        if build is plain_save:
            frozen.result()
            assert saved_value(late, prefix) == 2
        else:  # Its merge may start after the other's, and then comes later if all of its parts are its own.
            assert isinstance(frozen.exception(), (type(None), tf.errors.AbortedError, tf.errors.InvalidArgumentError))
            assert saved_value(late, prefix) in ((2,) if frozen.exception() else (1, 2))
    assert number > 3
    assert_only_checkpoint(folder)


def test_a_save_that_started_later_wins_even_if_it_ends_last(start_task, folder, relay):
    prefix = folder / "model"
    task = start_task()
    gates, saves = [Gate(), Gate()], []
    for value, gate in enumerate(gates):
        relay.rule = first(1, lambda request: request.method == "PUT" and request.path.endswith(".index"), gate)
        saves.append(in_background(task.run, lambda value=value: plain_save(prefix, value)))
        gate.await_request()
    for value, gate in enumerate(gates):
        gate.open()
        saves[value].result()
        assert saved_value(task, prefix) == value
    assert_only_checkpoint(folder)


def test_a_restore_that_a_save_cuts_across_starts_again(start_task, store, folder, relay):
    prefix = folder / "model"
    saver = start_task(AWS_ENDPOINT_URL=store.url)
    saver.run(lambda: plain_save(prefix, 1))
    relay.rule = first(1, lambda request: ".data-" in request.path, lambda _: saver.run(lambda: plain_save(prefix, 2)))
    assert saved_value(start_task(), prefix) == 2
