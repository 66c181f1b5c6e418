"""Which checkpoints a job goes on from: only its own, and only if it then gives what it would have given anyway."""

import shutil
from contextlib import closing

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness import ROOT, tf1
from submitting import FOREVER, Submitter, tryst

ops = tf.raw_ops


@pytest.fixture
def jobs(cluster, tmp_path):
    with closing(Submitter(cluster.target, tmp_path)) as submitter:
        yield submitter


@pytest.fixture
def train(tmp_path):
    def flags(steps, *more, step="train"):
        usual = ["--init", "init", "--step", step, "--fetch", "y", "--checkpoint", tmp_path / "saved"]
        return [*usual, "--steps", steps, *more]

    return flags


def summing(addend):
    """A graph whose `train` adds to `y` what `addend` builds. That may put nodes into the collection "init"."""
    with tf.Graph().as_default() as graph, tf.device("/job:ps/task:0"):
        total = tf1.Variable(0.0, name="total", use_resource=True)
        tf.group(total.assign_add(tf.cast(addend(), tf.float32)), name="train")
        tf.group(total.assign_add(2.0), name="other")
        tf.identity(total.assign_add(100.0), name="meddling")
        tf.identity(total, name="y")
        tf.group(total.initializer, *tf1.get_collection("init"), tf1.tables_initializer(), name="init")
    return graph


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


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_of_each_version_resumes(jobs, tmp_path, version):
    """The folders hold three steps of the graph beside them. Only the second has a record of its job."""
    data = ROOT / "tests/services/jobs/folders"
    folder = shutil.copytree(data / f"version_{version}", tmp_path / "saved")
    flags = ["--init", "init", "--step", "train", "--fetch", "y", "--checkpoint", folder, "--steps"]
    assert "of other variables" in jobs.refusal(summing(lambda: tf1.Variable(1.0)), *flags, 5, "--resume")
    if version == 2:
        assert "is 7, but was 2" in jobs.refusal(data / "model.pbtxt", *flags, 5, "--feed", "rate=7")
    job = jobs.wait(jobs.submit(data / "model.pbtxt", *flags, 5, "--feed", "rate=2"))
    assert (job["resumed_step"], job["result"][0]["text"]) == (3, "10")
    assert tf.train.load_variable(str(folder), "total") == 10
    assert "is 7, but was 2" in jobs.refusal(data / "model.pbtxt", *flags, 6, "--feed", "rate=7")


def test_a_folder_without_a_record_resumes_with_seeded_random_ops(jobs, tmp_path):
    data = ROOT / "tests/services/jobs/folders"
    folder = shutil.copytree(data / "version_1", tmp_path / "saved")
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(text_format.Parse((data / "model.pbtxt").read_text(), tf1.GraphDef()), name="")
        seeded()
    flags = ["--init", "init", "--step", "train", "--step", "culprit", "--fetch", "y", "--feed", "rate=2"]
    assert jobs.run(graph, *flags, "--checkpoint", folder, "--steps", 5) == ["10"]


def at_init(*nodes):
    for node in nodes:
        tf1.add_to_collection("init", node)


def one_after(node):
    with tf.control_dependencies([node]):
        return tf.constant(1.0) + 0


def from_iterator():
    iterator = tf1.data.make_initializable_iterator(tf.data.Dataset.range(FOREVER))
    at_init(iterator.initializer)
    return iterator.get_next(name="culprit")


def new_table():
    return ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)


def insert(table, value=1, name=None):
    keys = tf.constant([1], tf.int64)
    return ops.LookupTableInsertV2(table_handle=table, keys=keys, values=tf.cast([value], tf.int64), name=name)


def look_up(table):
    key = tf.constant(1, tf.int64)
    return ops.LookupTableFindV2(table_handle=table, keys=key, default_value=0 * key)


def from_table_of(value):
    table = new_table()
    at_init(insert(table, value(), name="culprit"))
    return look_up(table)


def from_queue():
    queue = tf.queue.FIFOQueue(9, tf.float32, shapes=[()])
    at_init(queue.enqueue_many(tf.range(9.0)))
    return queue.dequeue(name="culprit")


def changing_a_table_in_a_dataset():
    table = new_table()
    dataset = tf.data.Dataset.range(1).map(lambda _: one_after(insert(table, name="culprit")))
    return dataset.get_single_element()


@tf.function
def sum_of_a_new_dataset():
    iterator = iter(tf.data.Dataset.range(3).shuffle(3, seed=1))
    return next(iterator) + next(iterator) + next(iterator)


def from_generator():
    generator = tf.random.Generator.from_seed(1)
    at_init(generator.state.initializer)
    return generator.uniform([])


def from_own_collective(size=lambda: 2):
    parts = []
    for task in range(2):
        with tf.device(f"/job:ps/task:{task}"):
            keys = {"group_size": size(), "group_key": 77, "instance_key": 1}
            parts.append(ops.CollectiveReduceV2(input=1.0, ordering_token=[], merge_op="Add", final_op="Id", **keys))
    return tf.add_n(parts)


def seeded():
    return ops.RandomUniform(shape=tf.zeros([0], tf.int32), dtype=tf.float32, seed=1, name="culprit")


@tf.function(autograph=False)
def seeded_in_a_branch():
    return tf.cond(tf.timestamp() > 0, seeded, lambda: 0.0)


def random_variable():
    variable = tf1.Variable(99 * tf.random.uniform([]), use_resource=True)
    with tf.control_dependencies([variable.initializer]):
        return variable.read_value()


def random_sum():
    return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x + 99 * tf.random.uniform([])), [0, 0.0])[1]


def from_table_beside_a_random_variable():
    vocabulary = tf1.Variable(3, use_resource=True)
    at_init(random_variable())
    with tf.control_dependencies([vocabulary.initializer]):
        value = vocabulary.read_value()
    return from_table_of(lambda: value)


def seeded_in_a_dataset():
    dataset = tf.data.Dataset.range(3).map(lambda _: 99 * seeded())
    return dataset.reduce(0.0, lambda total, x: total + x)


LOSES_STATE = {
    "iterator": (from_iterator, "advances an iterator"),
    "table": (lambda: one_after(insert(new_table(), name="culprit")), "changes a table"),
    "random_table": (lambda: from_table_of(lambda: 99 * tf.random.uniform([])), "fills a table with unseeded random"),
    "table_of_variable": (lambda: from_table_of(random_variable), "fills a table with unseeded random"),
    "table_of_loop": (lambda: from_table_of(random_sum), "fills a table with unseeded random"),
    "queue": (from_queue, "changes a queue"),
    "seeded": (seeded, "advances a seeded random stream"),
    "seeded_in_branch": (seeded_in_a_branch, "advances a seeded random stream"),
    "table_in_dataset": (changing_a_table_in_a_dataset, "changes a table"),
}
LOSES_NOTHING = {
    "init_fills_table": lambda: from_table_of(lambda: 3),
    "init_fills_table_from_seed": lambda: from_table_of(lambda: 99 * seeded()),
    "static_table": lambda: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [4]), 0)[tf.constant(1)],
    "table_beside_random_variable": from_table_beside_a_random_variable,
    "stream_of_one_step": seeded_in_a_dataset,
    "unseeded": lambda: tf.math.ceil(tf.random.uniform([], 0.5, 1)),
    "generator": from_generator,
    "iterator_of_one_step": sum_of_a_new_dataset,
    "collective_of_one_step": from_own_collective,
}


@pytest.mark.parametrize("name", LOSES_STATE)
def test_a_job_that_would_lose_state_does_not_resume(jobs, train, name):
    addend, reason = LOSES_STATE[name]
    graph = summing(addend)
    results = jobs.run(graph, *train(2))
    for more in [[]] if "seeded" in name else [[], ["--resume"]]:
        refusal = jobs.refusal(graph, *train(4, *more))
        assert "cannot resume from step 2" in refusal
        assert "culprit' (" in refusal
        assert reason in refusal
    assert jobs.run(graph, *train(2)) == results  # No step is left, and the fetch needs only the variable.


def test_a_variable_stays_random_from_one_init_node_to_the_next(jobs, train):
    def addend():
        variable, table = tf1.Variable(99 * tf.random.uniform([]), use_resource=True), new_table()
        at_init(variable.initializer)
        insert(table, variable.read_value(), name="fill")
        return look_up(table)

    graph = summing(addend)
    jobs.run(graph, *train(2, "--init", "fill"))
    assert "fills a table with unseeded random values" in jobs.refusal(graph, *train(4, "--init", "fill"))


def test_resume_lets_seeded_streams_start_again(jobs, train):
    graph = summing(lambda: tf.random.uniform([], 1, 1000, tf.int32, seed=1))
    [sum_of_two_draws] = jobs.run(graph, *train(2))
    assert "with --resume, such streams start again" in jobs.refusal(graph, *train(4))
    assert jobs.run(graph, *train(4, "--resume")) == [str(2 * int(sum_of_two_draws))]


def test_a_group_of_unknown_size_may_have_members_outside_the_job(jobs, train):
    graph = summing(lambda: from_own_collective(lambda: tf.cast(tf.timestamp() > 0, tf.int32) + 1))
    assert jobs.run(graph, *train(2)) == ["8"]
    assert "cannot resume from step 2" in jobs.refusal(graph, *train(4))


@pytest.mark.parametrize("name", LOSES_NOTHING)
def test_a_job_that_loses_nothing_resumes_with_the_same_results(jobs, train, name):
    graph = summing(LOSES_NOTHING[name])
    jobs.run(graph, *train(2))
    job = jobs.wait(jobs.submit(graph, *train(5)))
    assert job["resumed_step"] == 2
    assert [job["result"][0]["text"]] == jobs.run(
        graph, "--init", "init", "--step", "train", "--steps", 5, "--fetch", "y"
    )


def test_a_fetch_does_not_read_a_table_that_was_lost(jobs, train):
    def addend():
        table = new_table()
        ops.LookupTableSizeV2(table_handle=table, name="size")
        return one_after(insert(table))

    graph = summing(addend)
    assert jobs.run(graph, *train(2, "--fetch", "size")) == ["2", "1"]
    assert "changes a table" in jobs.refusal(graph, *train(2, "--fetch", "size"))


def test_a_retry_fails_with_the_reason_if_it_would_lose_state(cluster, jobs, train):
    job = jobs.submit(summing(from_iterator), *train(FOREVER, "--checkpoint-every", 10))
    jobs.await_step(job, 11)
    cluster.restart_task("ps:0")
    assert "node 'culprit' (IteratorGetNext) advances an iterator" in jobs.error(job)


def test_the_demos_model_resumes_exactly(jobs, tmp_path):
    def weights(*flags):
        model = ROOT / "examples/fashion_mnist/model.pbtxt"
        job = jobs.submit(model, "--init", "init", "--step", "train", "--report", "loss", "--fetch", "w2/read", *flags)
        tryst("wait", job, "--target", jobs.target, "--fetch", f"w2/read={tmp_path}/w2.npy")
        return np.load(tmp_path / "w2.npy")

    weights("--steps", 3, "--checkpoint", tmp_path / "saved")
    np.testing.assert_array_equal(weights("--steps", 6, "--checkpoint", tmp_path / "saved"), weights("--steps", 6))
