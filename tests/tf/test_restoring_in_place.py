"""Saves and restores need no room for a second copy of the variables, and a failed restore leaves them as they were."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from harness import Cluster, random_tensor, tf1
from own_process import in_own_process
from test_eager import PS_0, PS_1, WORKER_0, with_chief

ROWS, WIDTH = 1 << 16, 256  # 64 MiB on each ps.
TIGHT = ("--memory-limit", "70M")
PS = ["/job:ps/task:0", "/job:ps/task:1"]


def pattern(rows, first, width=WIDTH):
    """Each element differs from all others, and nothing large is needed to compute them."""
    return tf.reshape(tf.range(first, first + rows * width), [rows, width])


def holds_pattern(variable, first):
    """Reads a few thousand rows at a time."""
    rows, width = variable.shape
    step = min(rows, 512)

    def check(row, is_same):
        part = tf.gather(variable, tf.range(row, row + step))
        return row + step, is_same & tf.reduce_all(tf.equal(part, pattern(step, first + row * width, width)))

    with tf.device(variable.device):
        return tf.while_loop(lambda row, _: row < rows, check, [0, True], parallel_iterations=1)[1]


def damage_end(prefix):
    for path in Path(prefix).parent.glob(f"{Path(prefix).name}.data-*"):
        with path.open("r+b") as file:
            file.seek(path.stat().st_size - 5000)
            file.write(b"damage")


@pytest.mark.parametrize("count", [1, 32], ids=["one", "many"])
@pytest.mark.parametrize("use_resource", [False, True], ids=["reference", "resource"])
@pytest.mark.parametrize("sharded", [False, True], ids=["unsharded", "sharded"])
def test_a_saver_needs_little_more_than_the_variables(cluster_with, tmp_path, sharded, use_resource, count):
    cluster = cluster_with(*TIGHT) if count == 1 else cluster_with("--memory-limit", "96M")  # The plans count too.
    with tf.Graph().as_default(), cluster.session() as session:
        first = tf1.placeholder(tf.int32, [])
        variables = []
        for i in range(2 * count):
            with tf.device(PS[i % 2]):
                value = tf.ensure_shape(pattern(ROWS // count, first + i), [ROWS // count, WIDTH])
                variables.append(tf1.Variable(value, use_resource=use_resource, name=f"v{i}"))
        saver = tf1.train.Saver(sharded=sharded)
        checks = [holds_pattern(variable, first + i) for i, variable in enumerate(variables)]
        changes = [variable.scatter_add(tf.IndexedSlices(1, tf.constant([7]))).op for variable in variables]

        def are_as_saved():
            return [session.run(check, {first: 5}) for check in checks[:: max(count // 2 - 1, 1)]]

        session.run(tf1.global_variables_initializer(), {first: 5})
        prefix = saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
        assert (tf.train.load_variable(prefix, "v1").ravel() == np.arange(ROWS // count * WIDTH) + 6).all()
        session.run(changes)
        assert not any(are_as_saved())
        saver.restore(session, prefix)
        assert all(are_as_saved())

        damage_end(prefix)
        session.run(changes)
        with pytest.raises(tf.errors.DataLossError, match="a checksum does not match"):
            saver.restore(session, prefix)
        rows = session.run([tf.nn.embedding_lookup(variable, [7, ROWS // count - 5])[:, 0] for variable in variables])
        assert np.array_equal(
            rows, [[7 * WIDTH + 6 + i, (ROWS // count - 5) * WIDTH + 5 + i] for i in range(2 * count)]
        )


def partitioned(shape, dtype, axis, count, use_resource=True):
    with tf1.device(tf1.train.replica_device_setter(ps_tasks=2)):
        partitioner = tf1.fixed_size_partitioner(count, axis) if count > 1 else None
        zeros = tf1.zeros_initializer()
        whole = tf1.get_variable("v", shape, dtype, zeros, partitioner=partitioner, use_resource=use_resource)
    return list(whole) if count > 1 else [whole]


@pytest.mark.parametrize("sharded", [False, True])
def test_any_partitioning_is_restored_from_any_other(cluster, tmp_path, rng, sharded):
    for dtype in [tf.float32, tf.int64, tf.bool, tf.complex128, tf.uint8, tf.int16]:
        shape = [int(rng.integers(low, 2 * low)) for low in (90, 70, 50)]
        value = random_tensor(rng, dtype, shape)
        prefix = str(tmp_path / dtype.name)
        for is_saving in (True, False, False):
            axis, count = int(rng.integers(3)), int(rng.integers(1, 6))
            with tf.Graph().as_default(), cluster.session() as session:
                parts = partitioned(shape, dtype, axis, count, use_resource=bool(rng.integers(2)))
                saver = tf1.train.Saver(sharded=sharded)
                if is_saving:
                    for part, piece in zip(parts, np.array_split(value, count, axis), strict=True):
                        part.load(piece, session)
                    saver.save(session, prefix, write_meta_graph=False)
                    assert np.array_equal(tf.train.load_variable(prefix, "v"), value)
                    continue
                for _ in range(2):  # Into new buffers, and then in place.
                    saver.restore(session, prefix)
                    assert np.array_equal(np.concatenate(session.run(parts), axis), value), (dtype, axis, count)
                    session.run([part.initializer for part in parts])


def test_another_partitioning_needs_no_room_for_a_stored_slice(cluster_with, tmp_path):
    prefix = str(tmp_path / "model")
    value = np.arange(2 * ROWS * WIDTH, dtype=np.int32).reshape(2 * ROWS, WIDTH)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["v"], shape_and_slices=[""], tensors=[value])
    with tf.Graph().as_default(), cluster_with(*TIGHT).session() as session:
        parts = partitioned(value.shape, tf.int32, 1, 2)
        session.run(tf1.global_variables_initializer())
        tf1.train.Saver(sharded=True).restore(session, prefix)
        rows = np.arange(0, 2 * ROWS, 101)
        assert np.array_equal(np.concatenate(session.run([tf.gather(part, rows) for part in parts]), 1), value[rows])


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("fault", ["shape", "dtype", "name", "file"])
def test_a_checkpoint_that_does_not_fit_spoils_no_variable(cluster, tmp_path, sharded, fault):
    prefix = str(tmp_path / "model")
    large = np.full([ROWS // 4, WIDTH], 2, np.float32)
    odd = {"shape": large[:-1], "dtype": large.astype(np.int32)}.get(fault, large)
    names = ["a", "c" if fault == "name" else "b"]
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=["", ""], tensors=[large, odd])
    if fault == "file":
        (tmp_path / "model.data-00000-of-00001").unlink()
    with tf.Graph().as_default(), cluster.session() as session:
        with tf.device(PS[0]):
            a, b = (tf1.Variable(tf.ones(large.shape), name=name, use_resource=False) for name in "ab")
        saver = tf1.train.Saver(sharded=sharded)
        session.run([a.initializer, b.initializer])
        with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.NotFoundError)):
            saver.restore(session, prefix)
        assert np.unique(session.run(b)).tolist() == [1]
        assert np.unique(session.run(a)).tolist() in ([[1], [2]] if fault == "shape" else [[1]])


@pytest.mark.parametrize("sharded", [False, True])
def test_a_reader_does_not_see_its_value_change(cluster, tmp_path, sharded):
    with tf.Graph().as_default(), cluster.session() as session:
        with tf.device(PS[0]):
            variable = tf1.Variable(tf.fill([1024, WIDTH], tf1.placeholder_with_default(1.0, [])))
            queue = tf.queue.FIFOQueue(1, tf.float32)
        saver = tf1.train.Saver(sharded=sharded)
        session.run(variable.initializer)
        prefix = saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
        session.run(variable.assign_add(tf.ones_like(variable)).op)
        session.run(queue.enqueue(variable.read_value()))
        saver.restore(session, prefix)
        assert [np.unique(value).tolist() for value in session.run([queue.dequeue(), variable])] == [[2], [1]]


@pytest.mark.parametrize("sharded", [False, True])
def test_a_restore_that_runs_out_of_time_leaves_no_mix(cluster, tmp_path, sharded):
    with tf.Graph().as_default(), cluster.session() as session:
        with tf.device(PS[0]):
            number = tf1.placeholder(tf.int32, [])
            variable = tf1.Variable(tf.fill([ROWS, WIDTH], number))
            value = variable.read_value()
            extremes = [tf.reduce_min(value), tf.reduce_max(value)]
        saver = tf1.train.Saver(sharded=sharded)
        session.run(variable.initializer, {number: 1})
        feeds = {
            saver.saver_def.filename_tensor_name: saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
        }
        for milliseconds in (0, 3, 6, 12, 24, 48):
            session.run(variable.initializer, {number: 2})
            with suppress(tf.errors.DeadlineExceededError):
                session.run(saver.saver_def.restore_op_name, feeds, tf1.RunOptions(timeout_in_ms=milliseconds))
            try:
                assert session.run(extremes) in ([1, 1], [2, 2])
            except tf.errors.FailedPreconditionError:
                assert not sharded


def test_restores_in_opposite_directions_do_not_hold_each_other_up(cluster, tmp_path):
    prefix = str(tmp_path / "model")
    value = np.arange(1 << 20)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["v"], shape_and_slices=[""], tensors=[value])
    with tf.Graph().as_default(), cluster.session() as session, ThreadPoolExecutor(12) as pool:
        variables, restores = [], []
        for i in range(12):
            with tf.device(PS[i % 2]):
                [restored] = tf.raw_ops.RestoreV2(
                    prefix=prefix, tensor_names=["v"], shape_and_slices=[""], dtypes=[tf.int64]
                )
            with tf.device(PS[1 - i % 2]):
                variables.append(tf1.Variable(tf.zeros(value.shape, tf.int64)))
                restores.append(variables[-1].assign(restored, read_value=False))
        list(pool.map(session.run, restores * 3))
        assert all(np.array_equal(session.run(variable), value) for variable in variables)


def make_table(kind):
    default = np.zeros(WIDTH, np.int32)
    if kind == "dense":
        return tf.lookup.experimental.DenseHashTable(tf.int64, tf.int32, default, -1, -2, ROWS, name="table")
    return tf.lookup.experimental.MutableHashTable(
        tf.string if kind == "strings" else tf.int64, tf.int32, default, name="table"
    )


@pytest.mark.parametrize("kind", ["numbers", "strings", "dense"])
def test_a_table_is_saved_and_restored_without_a_copy(cluster_with, tmp_path, kind):
    count, step = ROWS * 11 // 16, 1024  # The buckets take 64 MiB, the entries 44 MiB, and the last rehash 96 MiB.
    with tf.Graph().as_default(), cluster_with("--memory-limit", "104M").session() as session:
        with tf.device(PS[0]):
            table = make_table(kind)
            first, offset = tf1.placeholder(tf.int32, []), tf1.placeholder(tf.int32, [])
            numbers = tf.cast(tf.range(first, first + step), tf.int64)
            keys = tf.as_string(numbers) if kind == "strings" else numbers
            values = pattern(step, first * WIDTH + offset)
            insert, is_found = table.insert(keys, values), tf.reduce_all(tf.equal(table.lookup(keys), values))
        saver = tf1.train.Saver(sharded=True)
        for row in range(0, count, step):
            session.run(insert, {first: row, offset: 0})
        prefix = saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
        other = tf1.train.Saver().save(session, str(tmp_path / "unsharded"), write_meta_graph=False)
        assert np.array_equal(*(tf.train.load_variable(each, "table-values") for each in (prefix, other)))
        for row in (0, count):
            session.run(insert, {first: row, offset: 1})
        saver.restore(session, prefix)
        assert session.run(table.size()) == count
        assert all(session.run(is_found, {first: row, offset: 0}) for row in range(0, count, step))
        session.run(insert, {first: 0, offset: 1})
        damage_end(prefix)
        with pytest.raises(tf.errors.DataLossError):
            saver.restore(session, prefix)
        assert session.run(is_found, {first: 0, offset: 1})


@pytest.mark.parametrize("is_static", [False, True])
def test_a_new_table_is_filled_from_a_checkpoint(cluster, tmp_path, is_static):
    listing = {"prefix": str(tmp_path / "model"), "tensor_names": ["k", "v"], "shape_and_slices": ["", ""]}
    keys = np.arange(400_000) * 7
    tf.raw_ops.SaveV2(tensors=[keys, -keys], **listing)
    with tf.Graph().as_default(), cluster.session() as session, tf.device(PS[0]):
        session.run(tf1.Variable(tf.zeros([1 << 20])).initializer)  # A task that holds nothing would not defer.
        make = tf.raw_ops.HashTableV2 if is_static else tf.raw_ops.MutableHashTableV2
        table = make(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="table")
        restored = tf.raw_ops.RestoreV2(dtypes=[tf.int64] * 2, **listing)
        session.run(tf.raw_ops.LookupTableImportV2(table_handle=table, keys=restored[0], values=restored[1]))
        found = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=np.int64(1))
        assert np.array_equal(session.run(found), -keys)


def eager_round_trip(tmp_path, devices, options):
    variables = []
    for i, device in enumerate(devices):
        with tf.device(device):
            variables.append(tf.Variable(pattern(ROWS, i)))

    def are_as_saved():
        return [bool(tf.function(holds_pattern)(variable, i)) for i, variable in enumerate(variables)]

    def change():
        for variable in variables:
            with tf.device(variable.device):
                variable.scatter_add(tf.IndexedSlices(1, tf.constant([7])))
                assert tf.gather(variable, 7)[0] > 7 * WIDTH

    checkpoint = tf.train.Checkpoint(v=variables)
    prefix = checkpoint.write(str(tmp_path / "model"), options)
    assert (tf.train.load_variable(prefix, "v/0/.ATTRIBUTES/VARIABLE_VALUE").ravel() == np.arange(ROWS * WIDTH)).all()
    change()
    assert not any(are_as_saved())
    checkpoint.read(prefix, options)
    assert all(are_as_saved())


@pytest.mark.parametrize(
    ("devices", "io_device"),
    [([PS_0], None), ([PS_0, PS_1], None), ([PS_0, PS_1], WORKER_0)],
    ids=["ops", "function", "io_device"],
)
@in_own_process
def test_eager_checkpoints_need_little_more_than_the_variables(tmp_path, devices, io_device):
    cluster = Cluster(*TIGHT)
    tf.config.experimental_connect_to_cluster(with_chief(cluster.jobs), job_name="chief")
    with tf.device(io_device or ""):  # The task that a function is called on is the one that splits it.
        eager_round_trip(tmp_path, devices, tf.train.CheckpointOptions(experimental_io_device=io_device))
    cluster.stop()


@in_own_process
def test_an_eager_restore_gives_tensors_that_any_op_can_use(tmp_path):
    cluster = Cluster()
    tf.config.experimental_connect_to_cluster(with_chief(cluster.jobs), job_name="chief")
    listing = {"prefix": str(tmp_path / "model"), "tensor_names": ["v"], "shape_and_slices": [""]}
    value = np.arange(1 << 18)
    with tf.device(PS_0):
        variable = tf.Variable(tf.zeros(value.shape, tf.int64))
        tf.raw_ops.SaveV2(tensors=[value], **listing)
        restored = [tf.raw_ops.RestoreV2(dtypes=[tf.int64], **listing)[0] for _ in range(9)]
        tf.raw_ops.SaveV2(tensors=[-value], **listing)
        assert np.array_equal(restored[0], value)
        assert np.array_equal(tf.identity(restored[1]) + 1, value + 1)
        for each in (restored[0], restored[2], restored[2]):
            assert np.array_equal(variable.assign(each), value)
            variable.assign_add(value)
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
        tf.raw_ops.LookupTableImportV2(table_handle=table.resource_handle, keys=restored[7], values=restored[8])
        assert np.array_equal(table.lookup(value), value)
    with tf.device(PS_1):
        assert np.array_equal(tf.function(lambda x: x * 2)(restored[3]), value * 2)
        assert np.array_equal(tf.identity(restored[4]), value)
        other = tf.Variable(restored[5])
    with tf.device(PS_0):
        assert np.array_equal(other.assign(restored[6]), value)

        # A file that changes after it has been verified is noticed before the variable is touched.
        [late] = tf.raw_ops.RestoreV2(dtypes=[tf.int64], **listing)
        assert late.shape == value.shape
        tf.raw_ops.SaveV2(tensors=[value + 9], **{**listing, "prefix": str(tmp_path / "other")})
        assert np.array_equal(variable, value * 2)
        shutil.copyfile(tmp_path / "other.data-00000-of-00001", tmp_path / "model.data-00000-of-00001")
        with pytest.raises(tf.errors.DataLossError, match="has changed since it was verified"):
            variable.assign(late).numpy()
    cluster.stop()


@in_own_process
def test_a_saved_model_is_loaded_without_a_second_copy(tmp_path):
    cluster = Cluster(*TIGHT)
    tf.config.experimental_connect_to_cluster(with_chief(cluster.jobs), job_name="chief")
    model = tf.Module()
    model.v = tf.Variable(pattern(ROWS, 3))
    tf.saved_model.save(model, str(tmp_path / "model"))
    with tf.device(PS_0):
        loaded = tf.saved_model.load(str(tmp_path / "model"))
    assert loaded.v.device == PS_0
    assert tf.function(holds_pattern)(loaded.v, 3)
    cluster.stop()
