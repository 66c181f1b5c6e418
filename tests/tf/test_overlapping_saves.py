"""TensorFlow's savers, when several of them use one prefix at once."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from harness import Cluster, tf1
from own_process import in_own_process
from tensorflow.python.eager import context
from test_eager import PS_0, PS_1, variable_on, with_chief

SIZE = 1000


def values_in(prefix):
    """As TensorFlow's own reader finds them."""
    reader = tf.train.load_checkpoint(prefix)
    return {int(value) for name in "ab" for value in np.unique(reader.get_tensor(name))}


def saver_of(cluster, value, sharded):
    with tf.Graph().as_default() as graph:
        variables = {}
        for task, name in enumerate("ab"):
            with tf.device(f"/job:ps/task:{task}"):
                variables[name] = tf1.Variable(tf.fill([SIZE], value), name=f"overlapping_{name}_{value}")
        saver = tf1.train.Saver(variables, sharded=sharded)
        session = cluster.session(graph)
        session.run(tf1.global_variables_initializer())
    return session, saver


@pytest.mark.parametrize("sharded", [False, True])
def test_a_prefix_holds_one_save_and_nothing_else(cluster, tmp_path, sharded):
    prefix = str(tmp_path / "model")
    savers = [saver_of(cluster, value, sharded) for value in range(3)]

    def save(value):
        session, saver = savers[value]
        try:
            session.run(saver.saver_def.save_tensor_name, {saver.saver_def.filename_tensor_name: prefix})
        except (tf.errors.AbortedError, tf.errors.InvalidArgumentError):
            assert sharded  # All saves use the same names for their shards.
            return None
        return value

    with ThreadPoolExecutor(2) as pool:
        for _ in range(30):
            assert save(0) == 0
            assert len(os.listdir(tmp_path)) == (3 if sharded else 2)
            saved = set(pool.map(save, [1, 2])) - {None}
            [value] = values_in(prefix)
            assert value in (saved or {0})
    for session, _ in savers:
        session.close()


def test_a_save_whose_shards_were_all_replaced_does_not_merge_the_others(cluster, tmp_path):
    with tf.Graph().as_default(), cluster.session() as session, ThreadPoolExecutor(1) as pool:
        part = str(tmp_path / "model_temp/part-00000-of-00001")
        value = tf1.placeholder(tf.int32, [])
        save = tf.raw_ops.SaveV2(prefix=part, tensor_names=["a"], shape_and_slices=[""], tensors=[value])
        has_saved, may_merge = (tf.queue.FIFOQueue(1, tf.string, [[]]) for _ in range(2))
        with tf.control_dependencies([save]), tf.control_dependencies([has_saved.enqueue("")]):
            parts = tf.stack([may_merge.dequeue()])
        merge = tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=str(tmp_path / "model"))
        saved, release = has_saved.dequeue(), may_merge.enqueue(part)
        first = pool.submit(session.run, merge, {value: 1})
        session.run(saved)
        session.run(save, {value: 2})
        session.run(release)
        with pytest.raises(tf.errors.AbortedError, match="written by another save"):
            first.result()
    assert not (tmp_path / "model.index").exists()


def test_a_restore_that_overlaps_a_save_gives_one_of_the_checkpoints(cluster, tmp_path):
    with tf.Graph().as_default(), cluster.session() as session, ThreadPoolExecutor(1) as pool:
        value = tf1.placeholder(tf.int32, [])
        listing = {"prefix": str(tmp_path / "model"), "tensor_names": ["a", "b"], "shape_and_slices": ["", ""]}
        save = tf.raw_ops.SaveV2(tensors=[tf.fill([SIZE], value)] * 2, **listing)
        restore = tf.raw_ops.RestoreV2(dtypes=[tf.int32] * 2, **listing)
        session.run(save, {value: 0})
        saves = pool.submit(lambda: [session.run(save, {value: i}) for i in range(100)])
        while not saves.done():
            assert len(np.unique(session.run(restore))) == 1
        saves.result()


def test_a_merge_keeps_a_folder_that_is_a_symbolic_link(cluster, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    part, prefix = str(tmp_path / "link/part"), str(tmp_path / "link/model")
    with tf.Graph().as_default(), cluster.session() as session:
        session.run(tf.raw_ops.SaveV2(prefix=part, tensor_names=["a", "b"], shape_and_slices=["", ""], tensors=[7, 7]))
        session.run(tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=[part], destination_prefix=prefix))
    assert values_in(prefix) == {7}


@in_own_process
def test_eager_saves_are_not_taken_for_overlapping_ones(tmp_path):
    cluster = Cluster()
    try:
        tf.config.experimental_connect_to_cluster(with_chief(cluster.jobs), job_name="chief")
        variables = [variable_on(device, np.arange(SIZE)) for device in (PS_0, PS_0, PS_1)]
        in_pieces = tf.train.experimental.MaxShardSizePolicy(max_shard_size=SIZE * 4)
        for options in ({}, {"experimental_io_device": PS_0, "experimental_sharding_callback": in_pieces}):
            for count in (2, 3):
                checkpoint = tf.train.Checkpoint(v=variables[:count])
                path = checkpoint.write(str(tmp_path / "model"), tf.train.CheckpointOptions(**options))
                saved = tf.train.load_variable(path, f"v/{count - 1}/.ATTRIBUTES/VARIABLE_VALUE")
                assert saved.tolist() == list(range(SIZE))

        with tf.device(PS_0):  # One op at a time.
            parts = [str(tmp_path / f"ops_temp/part-0000{i}-of-00002") for i in range(2)]
            for part, name in zip(parts, "ab", strict=True):
                tf.raw_ops.SaveV2(prefix=part, tensor_names=[name], shape_and_slices=[""], tensors=[7])
            tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=str(tmp_path / "ops"))
        context.async_wait()
        assert values_in(str(tmp_path / "ops")) == {7}
    finally:
        cluster.stop()
