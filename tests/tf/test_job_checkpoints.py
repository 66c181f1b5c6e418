"""How a job's checkpoints are written: for TensorFlow to read, in the background, and within the memory limit."""

import subprocess
from contextlib import closing

import numpy as np
import pytest
import tensorflow as tf
from harness import Cluster, tf1
from job_graphs import at_init, one_after, ops, summing
from submitting import FOREVER, Submitter

MODES = pytest.mark.parametrize("mode", [[], ["--shared-checkpoint"]], ids=["relayed", "shared"])


def build_partitioned_model():
    """Gives tensors that show all of its state."""
    with tf1.device(tf1.train.replica_device_setter(ps_tasks=2, worker_device="/job:worker/task:0")):
        with tf1.variable_scope("scope", initializer=tf1.glorot_uniform_initializer(seed=1)):
            rows = tf1.get_variable("rows", [10, 4], partitioner=tf1.fixed_size_partitioner(2))
            columns = tf1.get_variable("columns", [4, 6], partitioner=tf1.fixed_size_partitioner(2, axis=1))
            uneven = tf1.get_variable("uneven", [2, 7], partitioner=tf1.fixed_size_partitioner(3, axis=1))
            old = tf1.get_variable("old", [5], partitioner=tf1.fixed_size_partitioner(2), use_resource=False)
            table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0, name="table")
            dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, 0, -1, -2, initial_num_buckets=4)
        step = tf1.train.get_or_create_global_step()
        loss = tf.reduce_sum(tf.nn.embedding_lookup(rows, [1, 8]) @ columns) + tf.reduce_sum(uneven) * tf.norm(old)
        with tf.control_dependencies([tf1.train.AdamOptimizer().minimize(loss, step)]):
            now = step.read_value()
            tf.group(table.insert(tf.as_string(now), now), dense.insert([now], [now]), name="train")
    tf1.variables_initializer(tf1.global_variables(), name="init")
    keys = tf.range(5, dtype=tf.int64)
    parts = [*tf1.global_variables(), table.lookup(tf.as_string(keys)), dense.lookup(keys)]
    return tf.concat([tf.reshape(tf.cast(part, tf.float32), [-1]) for part in parts], 0, name="y")


@MODES
@pytest.mark.parametrize("has_saver", [False, True])
def test_a_saver_restores_partitioned_variables_and_tables(jobs, train, tmp_path, mode, has_saver):
    with tf.Graph().as_default() as graph:
        state = build_partitioned_model()
        renamed = {f"renamed_{i}": variable for i, variable in enumerate(tf1.global_variables()[-3:])}
        savers = [tf1.train.Saver(sharded=True), tf1.train.Saver(renamed)] if has_saver else []
        job = jobs.submit(graph, *train(3, *mode))
        jobs.fetch(job, "y", tmp_path / "y.npy")
        savers = savers or [tf1.train.Saver()]
    definition = graph.as_graph_def()
    for node in definition.node:
        node.device = ""
    with tf.Graph().as_default(), tf1.Session() as session:
        tf.import_graph_def(definition, name="")
        for saver in (saver.saver_def for saver in savers):
            latest = tf.train.latest_checkpoint(tmp_path / "saved")
            session.run(saver.restore_op_name, {saver.filename_tensor_name: latest})
        np.testing.assert_array_equal(session.run(state.name), np.load(tmp_path / "y.npy"))
    whole, part = (
        tf.train.load_variable(str(tmp_path / "saved"), name) for name in ("scope/rows", "scope/rows/part_1")
    )
    np.testing.assert_array_equal(whole[5:], part)


ROWS, WIDTH = 1 << 19, 64  # 128 MiB.


def large_variable():
    variable = tf1.Variable(tf.zeros([ROWS, WIDTH]), use_resource=True, name="large")
    at_init(variable.initializer)
    rows = tf.range(0, ROWS, 16)
    return one_after(variable.scatter_add(tf.IndexedSlices(tf.ones([ROWS // 16, WIDTH]), rows)).op)


def large_dense_variable():
    variable = tf1.Variable(tf.zeros([ROWS, WIDTH]), use_resource=False, name="large")
    at_init(variable.initializer)
    return one_after(tf1.scatter_add(variable, tf.range(ROWS), 1.0).op)


def large_table():
    """It has ROWS buckets, and each step rewrites a part of it."""
    table = ops.MutableDenseHashTableV2(
        empty_key=tf.constant(-1, tf.int64),
        deleted_key=tf.constant(-2, tf.int64),
        value_dtype=tf.float32,
        value_shape=[WIDTH],
        initial_num_buckets=ROWS,
        name="large",
    )
    keys = tf.range(0, ROWS, 16, tf.int64)
    values = ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=tf.zeros([WIDTH]))
    return one_after(ops.LookupTableInsertV2(table_handle=table, keys=keys, values=values + 1))


@pytest.fixture
def small_tasks(cluster_with, tmp_path):
    with closing(Submitter(cluster_with("--memory-limit", "200M").target, tmp_path)) as submitter:
        yield submitter


@MODES
@pytest.mark.parametrize("large", [large_variable, large_dense_variable, large_table])
def test_state_of_over_half_the_memory_is_saved_as_it_was_while_steps_go_on(small_tasks, train, tmp_path, large, mode):
    graph = summing(large)
    for steps in 3, 6:
        assert small_tasks.run(graph, *train(steps, "--checkpoint-every", 4, *mode)) == [str(steps)]
    for step in 3, 4, 6:
        key = "large-values" if large is large_table else "large"
        values = tf.train.load_variable(f"{tmp_path}/saved/job.ckpt-{step}", key)
        assert (values[::16] == step).all()


@MODES
def test_a_failed_save_ends_the_job_with_its_cause(jobs, train, tmp_path, mode):
    job = jobs.submit(summing(lambda: 1), *train(FOREVER, "--checkpoint-every", 2000, *mode))
    jobs.await_step(job, 1)
    (tmp_path / "saved").rename(tmp_path / "moved")
    (tmp_path / "saved").touch()
    error = jobs.error(job)
    assert "saving the checkpoint of step" in error
    assert str(tmp_path / "saved") in error


def test_a_failed_step_leaves_the_checkpoint_that_was_being_written(jobs, train, tmp_path):
    def addend():
        count = tf1.Variable(0, use_resource=True)
        at_init(count.initializer)
        return large_variable() * one_after(tf.debugging.assert_less(count.assign_add(1), 3))

    assert "step 3" in jobs.error(jobs.submit(summing(addend), *train(9, "--checkpoint-every", 2)))
    assert tf.train.latest_checkpoint(tmp_path / "saved").endswith("-2")


def test_a_folder_that_is_not_really_shared_is_noticed(train, tmp_path):
    """One task sees a folder of its own under the same name."""
    cluster = Cluster()
    try:
        (tmp_path / "saved").mkdir()
        private = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
        if subprocess.run([*private, tmp_path / "saved", "true"], check=False).returncode:
            pytest.skip("needs a mount namespace")
        cluster.tasks["ps:0"].args = [*private, tmp_path / "saved", *cluster.tasks["ps:0"].args]
        cluster.restart_task("ps:0")
        with closing(Submitter(cluster.target, tmp_path)) as jobs:
            graph = summing(lambda: 1)
            assert "does not see the shard that /job:ps" in jobs.error(
                jobs.submit(graph, *train(1, "--shared-checkpoint"))
            )
            assert jobs.run(graph, *train(1)) == ["1"]
            assert jobs.run(graph, *train(2)) == ["2"]
    finally:
        cluster.stop()
