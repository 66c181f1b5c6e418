"""Which checkpoints a job goes on from: only its own, and only if it then gives what it would have given anyway."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness import ROOT, tf1
from job_graphs import at_init, one_after, ops, summing
from submitting import FOREVER


def fed():
    return tf1.placeholder(tf.float32, [], name="rate")


def test_another_job_is_refused_with_what_differs_unless_it_resumes(jobs, train):
    graph = summing(fed)
    one = ["--feed", "rate=1"]
    assert jobs.run(graph, *train(10, *one)) == ["10"]
    others = {
        "feed 'rate' is 5, but was 1": (graph, train(20, "--feed", "rate=5")),
        "step 'other' is new; step 'train' is missing": (graph, train(20, *one, step="other")),
        "init 'other' is new": (graph, train(20, *one, "--init", "other")),
        "a report's side effect 'AssignAddVariableOp_2' is new": (graph, train(20, *one, "--report", "meddling")),
        "node 'AssignAddVariableOp' has changed; node 'Neg' is new": (summing(lambda: -fed()), train(10, *one)),
    }
    for difference, (other_graph, flags) in others.items():
        assert f"with --resume: {difference}\n" in jobs.refusal(other_graph, *flags)

    assert jobs.run(graph, *train(10, *one)) == ["10"]
    assert jobs.run(graph, *train(12, "--feed", "rate:0=1.0", "--report", "y", "--fetch", "rate")) == ["12", "1"]
    assert jobs.run(graph, *train(14, "--feed", "rate=5", "--resume")) == ["22"]
    assert jobs.run(graph, *train(15, "--feed", "rate=5")) == ["27"]
    assert "feed 'rate' is 1, but was 5" in jobs.refusal(graph, *train(20, *one))
    assert "need --checkpoint" in jobs.refusal(graph, "--step", "train", "--resume")


def test_large_feeds_and_the_bodies_of_functions_count(jobs, train, tmp_path):
    def model(factor):
        function = tf.function(lambda x: factor * tf.reduce_sum(x))
        text = str(summing(lambda: function(tf1.placeholder(tf.float32, name="x"))).as_graph_def())
        name = text_format.Parse(text, tf1.GraphDef()).library.function[0].signature.name
        return text_format.Parse(text.replace(name, "f"), tf1.GraphDef())

    np.save(tmp_path / "x.npy", np.ones(100))
    flags = train(2, "--feed", f"x={tmp_path}/x.npy")
    assert jobs.run(model(2.0), *flags) == jobs.run(model(2.0), *flags) == ["400"]
    assert "--resume: function 'f' has changed\n" in jobs.refusal(model(3.0), *flags)
    np.save(tmp_path / "x.npy", [*np.ones(99), 2])
    assert "--resume: feed 'x' has changed\n" in jobs.refusal(model(2.0), *flags)


def serialize_backwards(message):
    """Every map and every list of nodes or functions is written in reverse."""
    data = b""
    for field, value in message.ListFields():
        part = type(message)()
        if field.message_type and field.message_type.GetOptions().map_entry:
            for key in sorted(value, reverse=True):
                single = type(message)(**{field.name: {key: value[key]}})
                data += single.SerializeToString()
        elif field.name in {"node", "node_def", "function", "library"}:
            for item in [value] if field.name == "library" else reversed(value):
                inner = serialize_backwards(item)
                framed = tf1.AttrValue(s=inner).SerializeToString()
                data += bytes([field.number << 3 | 2]) + framed[1:]
        else:
            part.CopyFrom(message)
            for other, _ in message.ListFields():
                if other is not field:
                    part.ClearField(other.name)
            data += part.SerializeToString()
    return data


def test_the_order_in_which_a_model_was_written_does_not_count(jobs, train, tmp_path):
    graph = summing(lambda: tf.add_n(tf.function(lambda x: (x + 1, tf.function(tf.square)(x)))(2.0 * tf.ones([]))))
    forwards = graph.as_graph_def().SerializeToString(deterministic=True)
    backwards = serialize_backwards(graph.as_graph_def())
    assert len(forwards) == len(backwards)
    assert forwards != backwards
    forms = {"a.pb": forwards, "b.pb": backwards, "c.pbtxt": str(graph.as_graph_def()).encode()}
    for steps, (name, data) in enumerate(forms.items(), start=1):
        (tmp_path / name).write_bytes(data)
        job = jobs.wait(jobs.submit(tmp_path / name, *train(steps)))
        assert (job.get("resumed_step", 0), job["result"][0]["text"]) == (steps - 1, str(7 * steps))


def test_a_folder_of_the_first_version_resumes(jobs, tmp_path):
    """It holds three steps of the graph beside it, and no record of its job."""
    data = ROOT / "tests/services/jobs/folders"
    folder = shutil.copytree(data / "version_1", tmp_path / "saved")
    flags = ["--init", "init", "--step", "train", "--fetch", "y", "--checkpoint", folder, "--steps"]
    assert "of other variables" in jobs.refusal(summing(lambda: tf1.Variable(1.0)), *flags, 5, "--resume")
    job = jobs.wait(jobs.submit(data / "model.pbtxt", *flags, 5, "--feed", "rate=2"))
    assert (job["resumed_step"], job["result"][0]["text"]) == (3, "10")
    assert tf.train.load_variable(str(folder), "total") == 10
    assert "is 7, but was 2" in jobs.refusal(data / "model.pbtxt", *flags, 6, "--feed", "rate=7")


def test_a_folder_of_the_second_version_resumes_exactly(jobs, tmp_path):
    data = ROOT / "tests/services/jobs/folders"
    folder = shutil.copytree(data / "version_2", tmp_path / "saved")
    flags = ["--init", "init", "--step", "train", "--steps", 9, "--fetch", "entries:0", "--fetch", "entries:1"]
    job = jobs.submit(data / "state.pbtxt", *flags, "--checkpoint", folder)
    assert jobs.results(job) == jobs.run(data / "state.pbtxt", *flags)
    assert jobs.wait(job)["resumed_step"] == 3


def seeded():
    return tf.random.uniform([], 1, 1000, tf.int32, seed=1, name="culprit")


def counting(start=0):
    iterator = tf1.data.make_initializable_iterator(tf.data.Dataset.range(start, FOREVER))
    at_init(iterator.initializer)
    return iterator.get_next(name="culprit")


def inserting(value=lambda: 1):
    table = ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    size = ops.LookupTableSizeV2(table_handle=table)
    insert = ops.LookupTableInsertV2(
        table_handle=table, keys=[size], values=tf.cast([value()], tf.int64), name="culprit"
    )
    return tf.cast(size, tf.float32) * one_after(insert)


def looking_up():
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [4]), 0)[tf.constant(1)]


@pytest.mark.parametrize("more", [seeded, counting, inserting, looking_up])
def test_a_folder_with_only_variables_needs_resume_if_the_job_has_more_state(jobs, tmp_path, more):
    data = ROOT / "tests/services/jobs/folders"
    folder = shutil.copytree(data / "version_1", tmp_path / "saved")
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(text_format.Parse((data / "model.pbtxt").read_text(), tf1.GraphDef()), name="")
        tf.group(more(), name="more")
        tf.group(*tf1.get_collection("init"), tf1.tables_initializer(), name="prepare")
    flags = ["--init", "init", "--init", "prepare", "--step", "train", "--step", "more", "--fetch", "y"]
    flags += ["--feed", "rate=2", "--checkpoint", folder, "--steps"]
    assert jobs.run(graph, *flags, 3) == ["6"]  # No step is left, and the fetch needs only the variable.
    if more is not looking_up:
        refusal = jobs.refusal(graph, *flags, 5)
        assert "node 'culprit' (" in refusal
        assert "saved only variables; with --resume" in refusal
        flags.insert(0, "--resume")
    assert jobs.run(graph, *flags, 5) == ["10"]


def test_a_table_that_init_fills_at_random_is_lacking_from_such_a_folder_too(jobs, tmp_path):
    data = ROOT / "tests/services/jobs/folders"
    folder = shutil.copytree(data / "version_1", tmp_path / "saved")
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(text_format.Parse((data / "model.pbtxt").read_text(), tf1.GraphDef()), name="")
        table = tf1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], tf.random.uniform([1])), 0.0)
        tf.identity(table[tf.constant(1)], name="more")
    flags = ["--init", table.initializer.name, "--step", "train", "--step", "more", "--feed", "rate=2", "--steps", 5]
    assert "fills a table with unseeded random values" in jobs.refusal(graph, *flags, "--checkpoint", folder)


def test_another_job_takes_over_an_iterator_only_if_its_dataset_is_the_same(jobs, train):
    def addend():
        return fed() * tf.cast(counting(tf1.placeholder(tf.int64, [], name="start")), tf.float32)

    def total(steps, rate, start):
        return jobs.run(
            summing(addend), *train(steps, "--feed", f"rate={rate}", "--feed", f"start={start}", "--resume")
        )

    assert total(3, 1, 10) == [str(10 + 11 + 12)]
    assert total(4, 2, 10) == [str(33 + 2 * 13)]
    assert total(5, 2, 100) == [str(59 + 2 * 100)]


def test_another_job_takes_over_a_mutable_table(jobs, train):
    assert jobs.run(summing(inserting), *train(3)) == [str(0 + 1 + 2)]
    assert jobs.run(summing(lambda: inserting(lambda: 2)), *train(4, "--resume")) == [str(3 + 3)]
