"""Faults as TensorFlow's own client meets them. tests/cluster has the rest."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from harness import Cluster, tf1


@pytest.fixture
def own_cluster():
    """One that the test may damage."""
    cluster = Cluster()
    yield cluster
    cluster.stop()


def test_monitored_training_session_recovers_from_a_restart(own_cluster, tmp_path):
    with tf.Graph().as_default():
        with tf.device("/job:ps/task:0"):
            step = tf1.train.get_or_create_global_step()
        with tf.device("/job:ps/task:1"):
            total = tf1.get_variable("total", initializer=tf.constant(0, tf.int64))
        with tf.control_dependencies([total.assign_add(10)]):
            train = step.assign_add(1)
        with tf1.train.MonitoredTrainingSession(
            own_cluster.target, checkpoint_dir=str(tmp_path), save_checkpoint_steps=3, save_summaries_steps=None
        ) as session:
            assert [session.run(train) for _ in range(4)] == [1, 2, 3, 4]
            own_cluster.restart_task("ps:1")
            assert session.run(train) == 4  # From the checkpoint of step 3.
            assert session.run(total) == 40


def test_a_timeout_says_what_was_awaited_and_swallows_nothing(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        with tf.device("/job:ps/task:1"):
            queue = tf.queue.FIFOQueue(1, tf.int32)
            take = queue.dequeue(name="take")

        def time_out():
            with pytest.raises(tf.errors.DeadlineExceededError) as caught:
                session.run(take, options=tf1.RunOptions(timeout_in_ms=500))
            return caught.value.message

        # On a loaded machine, the answer may lose the race with the client's own timer.
        assert any("'take' (QueueDequeueV2) on /job:ps/replica:0/task:1" in time_out() for _ in range(20))
        session.run(queue.enqueue(7))
        assert session.run(take) == 7


def test_a_fast_producer_stays_within_a_slow_consumers_memory(cluster_with):
    """A thousand tensors of 256 KiB go to a task that has room for a tenth of them."""
    side = 256
    with tf.Graph().as_default(), cluster_with("--memory-limit", "24M").session() as session:

        def body(i, total):
            with tf.device("/job:worker/task:0"):
                block = tf.fill([side, side], tf.cast(i % 2, tf.float32))
                following = i + 1
            with tf.device("/job:ps/task:0"):
                return following, total + tf.matmul(block, block + total * 0)[0, 0]

        _, total = tf1.while_loop(lambda i, _: i < 1000, body, [0, 0.0])
        assert session.run(total) == 500 * side


def test_a_save_that_runs_out_of_room_leaves_the_previous_checkpoint_whole(own_cluster, tmp_path):
    prefix = str(tmp_path / "model")
    values = np.arange(100_000, dtype=np.float32)
    with tf.Graph().as_default(), own_cluster.session() as session, tf.device("/job:ps/task:0"):
        fed = tf1.placeholder(tf.float32)
        save = tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["x"], shape_and_slices=[""], tensors=[fed])
        (restored,) = tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=["x"], shape_and_slices=[""], dtypes=[fed.dtype])
        session.run(save, {fed: values})
        files = sorted(tmp_path.iterdir())

        resource.prlimit(own_cluster.tasks["ps:0"].pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(tf.errors.ResourceExhaustedError, match=r"model\.data"):
            session.run(save, {fed: -values})
        assert sorted(tmp_path.iterdir()) == files
        np.testing.assert_array_equal(session.run(restored), values)

        Path(f"{prefix}.data-00000-of-00001").write_bytes((values + 1).tobytes())
        with pytest.raises(tf.errors.DataLossError, match="model"):
            session.run(restored)


@pytest.mark.skipif("TRYST_LARGE_TESTS" not in os.environ, reason="moves gigabytes; set TRYST_LARGE_TESTS to run it")
def test_a_tensor_over_2_gib_crosses_the_link_and_a_checkpoint_but_cannot_be_fetched(own_cluster, tmp_path):
    size = 2**31 + 8
    where = {"prefix": str(tmp_path / "large"), "tensor_names": ["x"], "shape_and_slices": [""]}
    with tf.Graph().as_default(), own_cluster.session() as session:
        with tf.device("/job:worker/task:0"):
            large = tf.fill([size // 8], tf1.placeholder_with_default(np.int64(7), []))
        with tf.device("/job:ps/task:0"):
            save = tf.raw_ops.SaveV2(**where, tensors=[large])
            (restored,) = tf.raw_ops.RestoreV2(**where, dtypes=[tf.int64])
            total = tf.reduce_sum(restored)
        with pytest.raises(tf.errors.ResourceExhaustedError, match=r"21474836\d\d bytes.*2147483647"):
            session.run(large)
        session.run(save)
        assert session.run(total) == 7 * size // 8
    for path in tmp_path.iterdir():
        path.unlink()
