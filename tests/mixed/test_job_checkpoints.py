"""Jobs whose state lies partly on a stock server."""

import subprocess

import hosts
import pytest
import tensorflow as tf
from mixed_cluster import STOCK_PS, TRYST_PS, MixedCluster, tf1


@pytest.fixture(scope="module")
def target():
    with MixedCluster(["ps:1"], tasks=("ps:0", "ps:1", "worker:0")) as cluster:
        yield cluster.target


def write_model(folder, iterator_device):
    with tf.Graph().as_default() as graph:
        with tf.device(iterator_device):
            iterator = tf1.data.make_initializable_iterator(tf.data.Dataset.range(99))
        record = iterator.get_next()
        totals = []
        for device in TRYST_PS, STOCK_PS:
            with tf.device(device):
                totals += [tf1.Variable(0, dtype=tf.int64, use_resource=is_new) for is_new in (False, True)]
                tf1.Variable(0, name="never_set")
        tf.group(iterator.initializer, *(total.initializer for total in totals), name="init")
        tf.group(*(total.assign_add(record) for total in totals), name="train")
        tf.add_n(totals, name="y")
    return tf.io.write_graph(graph, str(folder), "model.pbtxt")


def submit(target, model, folder, *flags):
    work = ["--init=init", "--step=train", "--fetch=y", f"--checkpoint={folder}/saved", *flags]
    command = [hosts.TRYST, "submit", model, "--target", target, *work]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=hosts.TIMEOUT_SECONDS)


@pytest.mark.parametrize("mode", [[], ["--shared-checkpoint"]])
def test_variables_on_a_stock_task_are_saved_and_restored(target, tmp_path, mode):
    model = write_model(tmp_path, TRYST_PS)
    for steps in 3, 5:
        job = submit(target, model, tmp_path, f"--steps={steps}", *mode).stdout.strip()
        assert hosts.run(hosts.TRYST, "wait", job, "--target", target).strip() == f"y = {4 * sum(range(steps))}"
    assert '"resumed_step":3' in hosts.run(hosts.TRYST, "wait", job, "--json", "--target", target)


def test_other_state_on_a_stock_task_is_refused(target, tmp_path):
    refusal = submit(target, write_model(tmp_path, STOCK_PS), tmp_path).stderr
    assert "node 'IteratorV2': /job:ps/replica:0/task:1 is a TensorFlow server" in refusal
