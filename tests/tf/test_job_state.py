"""A job's checkpoint holds all of its state, so a job that resumes gives the bits that it would have given anyway."""

import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, session_config, tf1
from job_graphs import at_init, one_after, ops, summing
from stateful import in_order
from submitting import FOREVER, tryst

MODES = pytest.mark.parametrize("mode", [[], ["--shared-checkpoint"]], ids=["relayed", "shared"])


def counter():
    count = tf1.Variable(0, dtype=tf.int64, use_resource=True)
    at_init(count.initializer)
    return count.assign_add(1)


def from_dataset(dataset, name=None):
    with tf.device("/job:worker/task:1"):
        iterator = tf1.data.make_initializable_iterator(dataset())
        at_init(iterator.initializer)
        return iterator.get_next(name=name)


def from_shuffled_epochs():
    def noisy(x):
        return tf.cast(x, tf.float32) + 99 * seeded()

    return from_dataset(lambda: tf.data.Dataset.range(4).shuffle(3, seed=1).repeat().map(noisy).prefetch(2))


def from_one_shot_iterator():
    return tf1.data.make_one_shot_iterator(tf.data.Dataset.range(99).map(lambda _: 99 * seeded())).get_next()


def beside_an_idle_iterator():
    idle = tf1.data.make_initializable_iterator(tf.data.Dataset.range(1))
    at_init(idle.string_handle().op)
    return from_dataset(lambda: tf.data.Dataset.range(99))


def from_a_dataset_that_takes_from_a_queue():
    with tf.device("/job:worker/task:1"):
        queue = tf.queue.FIFOQueue(99, tf.float32, shapes=[()])
        at_init(queue.enqueue_many(tf.range(99.0)))
        return from_dataset(lambda: tf.data.Dataset.range(99).map(lambda _: queue.dequeue()))


def from_a_generator_that_a_dataset_runs_ahead():
    generator = tf.random.Generator.from_seed(1)
    at_init(generator.state.initializer)

    def slow_draw(_):
        one = tf.cast(tf.reduce_max(tf.sort(tf.random.uniform([100000]))) < 2, tf.int32)
        return tf.reshape(generator.uniform([one]), []) * 1000

    return from_dataset(lambda: tf.data.Dataset.range(999).map(slow_draw).prefetch(500))


def from_order_of_table(make, key=lambda number: number):
    """Inserts and removes keys, and gives a number that depends on the order of the exported values."""
    table, step = make(), counter()
    numbers = step * 1000003 + tf.range(40, dtype=tf.int64) * 64
    *_, (_, values) = in_order(
        lambda: table.insert(key(numbers), tf.cast(tf.stack([numbers % 97, numbers % 89], 1), tf.float32)),
        lambda: table.remove(key(numbers[::3] - 1000003)),
        table.export,
    )
    values = tf.reshape(values, [-1])
    return tf.reduce_sum(tf.cast(values, tf.int32) * tf.range(tf.size(values))) % 1009


def mutable(key_dtype=tf.int64):
    return tf.lookup.experimental.MutableHashTable(key_dtype, tf.float32, [0.0, 0.0])


def dense():
    return tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, [0.0, 0.0], 1, 2, initial_num_buckets=4)


def grow(table, insert=ops.LookupTableInsertV2, size=ops.LookupTableSizeV2):
    count = size(table_handle=table)
    return tf.cast(count, tf.float32) * one_after(insert(table_handle=table, keys=[count], values=[count]))


INTEGERS = {"key_dtype": tf.int64, "value_dtype": tf.int64}


def from_old_table():
    return grow(ops.MutableHashTable(**INTEGERS), ops.LookupTableInsert, ops.LookupTableSize)


def from_table_in_function(shared_name="inner"):
    return tf.function(lambda: grow(ops.MutableHashTableV2(**INTEGERS, shared_name=shared_name, name="culprit")))()


def from_namesakes_in_functions():
    with tf.device("/job:ps/task:1"):
        other = from_table_in_function("total")
    with tf.device("/job:worker/task:1"):
        return 100 * other + from_table_in_function("total")


def from_queue(make=lambda: tf.queue.FIFOQueue(99, tf.float32, shapes=[()])):
    queue = make()
    at_init(queue.enqueue_many(tf.range(20.0)))
    return in_order(lambda: queue.enqueue(tf.cast(counter() * 100, tf.float32)), queue.dequeue)[1]


def from_priority_queue():
    queue = tf.queue.PriorityQueue(99, [tf.int64], shapes=[()])
    at_init(queue.enqueue_many((tf.range(9, dtype=tf.int64) % 3, tf.range(9, dtype=tf.int64))))
    step = counter()
    return in_order(lambda: queue.enqueue((step % 2, step * 100)), queue.dequeue)[1][1]


def from_staging_area():
    area = {"dtypes": [tf.int64], "shared_name": "area"}
    at_init(ops.Stage(values=[tf.constant(50, tf.int64)], shared_name="area"))
    return in_order(lambda: ops.Stage(values=[counter()], shared_name="area"), lambda: ops.Unstage(**area))[1][0]


def from_staging_map():
    area = {"dtypes": [tf.int64, tf.int64], "shared_name": "map"}
    step, zero = counter(), tf.constant(0, tf.int64)
    at_init(ops.MapStage(key=zero + 1, indices=[0], values=[zero + 50], **area))
    *_, pair = in_order(
        lambda: ops.MapStage(key=step + 1, indices=[0], values=[step * 10], **area),
        lambda: ops.MapStage(key=step, indices=[1], values=[step], **area),
        lambda: ops.MapUnstage(key=step, indices=[0, 1], **area),
    )
    return pair[0] * pair[1]


def from_barrier():
    barrier, step = ops.Barrier(component_types=[tf.int64, tf.int64], shapes=[[], []]), counter()

    def insert(key, component, value):
        return ops.BarrierInsertMany(
            handle=barrier, keys=[tf.as_string(key)], values=tf.cast([value], tf.int64), component_index=component
        )

    at_init(insert(1, 0, 50))
    *_, taken = in_order(
        lambda: insert(step + 1, 0, step * 10),
        lambda: insert(step, 1, step),
        lambda: ops.BarrierTakeMany(handle=barrier, num_elements=1, component_types=[tf.int64, tf.int64]),
    )
    return taken.values[0][0] * taken.values[1][0]


def from_accumulator():
    accumulator, step = tf1.ConditionalAccumulator(tf.float32, shape=[]), counter()
    with tf.control_dependencies([accumulator.apply_grad(tf.cast(step, tf.float32), local_step=step)]):
        return tf1.cond(tf.equal(step % 3, 0), lambda: accumulator.take_grad(1), lambda: 0.0)


def from_reader():
    names = tf.queue.FIFOQueue(9, tf.string, shapes=[()])
    at_init(names.enqueue(str(ROOT / "README.md")))
    return tf.strings.length(tf1.TextLineReader(skip_header_lines=1).read(names).value)


def seeded():
    return ops.RandomUniform(shape=tf.zeros([0], tf.int32), dtype=tf.float32, seed=1, name="culprit")


def seeded_on_two_tasks():
    first = seeded()
    with tf.device("/job:worker/task:0"):
        return 99 * first * seeded()


def seeded_in_functions():
    inner = tf.function(seeded)
    return tf.function(lambda: inner() + 9 * inner())() + 99 * inner()


@tf.function(autograph=False)
def seeded_in_a_loop():
    return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x + 99 * seeded()), [0, 0.0])[1]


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


STATES = {
    "shuffled_epochs": from_shuffled_epochs,
    "one_shot_iterator": from_one_shot_iterator,
    "idle_iterator": beside_an_idle_iterator,
    "queue_in_dataset": from_a_dataset_that_takes_from_a_queue,
    "generator_in_dataset": from_a_generator_that_a_dataset_runs_ahead,
    "table": lambda: from_order_of_table(mutable),
    "table_of_strings": lambda: from_order_of_table(lambda: mutable(tf.string), tf.as_string),
    "dense_table": lambda: from_order_of_table(dense),
    "old_table": from_old_table,
    "table_in_function": from_table_in_function,
    "namesakes": from_namesakes_in_functions,
    "static_table": lambda: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [4]), 0)[tf.constant(1)],
    "queue": from_queue,
    "shuffle_queue": lambda: from_queue(lambda: tf.queue.RandomShuffleQueue(99, 0, tf.float32, shapes=[()], seed=1)),
    "priority_queue": from_priority_queue,
    "staging_area": from_staging_area,
    "staging_map": from_staging_map,
    "barrier": from_barrier,
    "accumulator": from_accumulator,
    "reader": from_reader,
    "seeded": seeded_on_two_tasks,
    "seeded_in_functions": seeded_in_functions,
    "seeded_in_loop": seeded_in_a_loop,
    "stream_of_one_step": lambda: tf.data.Dataset.range(3).map(lambda _: 99 * seeded()).reduce(0.0, tf.add),
    "unseeded": lambda: tf.math.ceil(tf.random.uniform([], 0.5, 1)),
    "generator": from_generator,
    "iterator_of_one_step": sum_of_a_new_dataset,
    "collective_of_one_step": from_own_collective,
}


@MODES
@pytest.mark.parametrize("name", STATES)
def test_a_job_that_resumes_gives_what_a_session_gives(cluster, jobs, train, name, mode):
    graph = summing(STATES[name])
    with cluster.session(graph, session_config(optimize=True)) as session:
        session.run("init")
        for _ in range(9):
            session.run("train")
        expected = session.run("y:0")
    for before, steps in [(0, 2), (2, 5), (5, 9)]:
        job = jobs.wait(jobs.submit(graph, *train(steps, *mode)))
        assert (job["state"], job.get("resumed_step", 0)) == ("SUCCEEDED", before), job
    assert np.float32(job["result"][0]["text"]) == expected


@MODES
def test_what_init_fills_at_random_is_restored(jobs, train, mode):
    def addend():
        random = tf1.Variable(tf.random.uniform([1], 1, 1 << 20, tf.int32), use_resource=True)
        with tf.control_dependencies([random.initializer]):
            values = tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x + 1), [0, random.read_value()])[1]
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], values), 0)[tf.constant(1)]

    graph = summing(addend)
    [once] = jobs.run(graph, *train(1, *mode))
    assert float(jobs.run(graph, *train(2, *mode))[0]) == 2 * float(once)


def restarting_an_iterator():
    iterator = tf1.data.Iterator.from_structure(tf.int64, [])
    with tf.control_dependencies([iterator.make_initializer(tf.data.Dataset.range(1, 2), name="culprit")]):
        return iterator.get_next()


def learning_unigrams():
    classes = tf.ones([1, 1], tf.int64)
    sample = ops.LearnedUnigramCandidateSampler(
        true_classes=classes, num_true=1, num_sampled=1, unique=False, range_max=2, name="culprit"
    )
    return one_after(sample.sampled_candidates)


def from_a_table_that_waits():
    with tf.control_dependencies([counter()]):
        table = ops.MutableHashTableV2(**INTEGERS, name="culprit")
    return grow(table) * 0 + 1


UNSAVED = {
    "gives an iterator a new dataset": restarting_an_iterator,
    "changes state of its own": learning_unigrams,
    "has no shared_name": lambda: from_table_in_function("") * 0 + 1,
    "has a control input": from_a_table_that_waits,
}


@pytest.mark.parametrize("reason", UNSAVED)
def test_state_that_cannot_be_saved_is_refused_by_node_unless_it_may_start_afresh(jobs, train, reason):
    graph = summing(UNSAVED[reason])
    refusal = jobs.refusal(graph, *train(2))
    assert "culprit' (" in refusal
    assert reason in refusal
    assert jobs.run(graph, *train(2, "--resume")) == ["2"]
    assert jobs.run(graph, *train(4, "--resume")) == ["4"]


def test_a_group_of_unknown_size_may_have_members_outside_the_job(jobs, train):
    graph = summing(lambda: from_own_collective(lambda: tf.cast(tf.timestamp() > 0, tf.int32) + 1))
    assert jobs.run(graph, *train(2)) == ["8"]
    assert "cannot resume from step 2" in jobs.refusal(graph, *train(4))


@MODES
def test_a_job_runs_to_the_end_of_its_input_through_restarts(cluster, jobs, train, mode):
    count = 3000

    def addend():
        record = from_dataset(lambda: tf.data.Dataset.range(count).shuffle(100))
        table = ops.MutableHashTableV2(**INTEGERS)
        ops.LookupTableSizeV2(table_handle=table, name="size")
        seen = ops.LookupTableInsertV2(table_handle=table, keys=[record], values=[record])
        is_held = tf.logical_and(record > count - 100, tf.strings.length(tf.io.read_file(gate)) > 0)
        waiting = tf.while_loop(lambda held: held, lambda _: tf.strings.length(tf.io.read_file(gate)) > 0, [is_held])
        return tf.cast(record, tf.float32) * one_after(seen) * one_after(waiting[0])

    gate = str(train(0)[7].with_name("gate"))
    tf.io.write_file(gate, "closed")
    graph = summing(addend)
    job = jobs.submit(graph, *train("all", "--checkpoint-every", 400, "--fetch", "size", *mode))
    for restarts, task in enumerate(["worker:1", "ps:0"]):
        jobs.await_step(job, 1000 * (restarts + 1), restarts)
        cluster.restart_task(task)
    tf.io.write_file(gate, "")
    expected = [str(sum(range(count))), str(count)]
    assert jobs.results(job) == expected
    ended = jobs.wait(job)
    assert (ended["step"], ended["steps"], ended["restarts"] > 0) == (count, count, True)
    assert ended["checkpoint"].endswith(f"-{count}")
    assert jobs.run(graph, *train("all", "--fetch", "size", *mode)) == expected


def test_the_end_of_the_input_is_an_error_unless_it_was_asked_for(jobs, tmp_path):
    graph = summing(lambda: from_dataset(lambda: tf.data.Dataset.range(5)))
    flags = ["--init", "init", "--step", "train", "--fetch", "y", "--steps"]
    assert "give --steps all" in jobs.error(jobs.submit(graph, *flags, FOREVER))
    assert tryst("run", tf.io.write_graph(graph, str(tmp_path), "graph.pbtxt"), *flags, "all") == "y = 10\n"


def test_the_demos_model_resumes_exactly(jobs, tmp_path):
    def weights(*flags):
        model = ROOT / "examples/fashion_mnist/model.pbtxt"
        job = jobs.submit(model, "--init", "init", "--step", "train", "--report", "loss", "--fetch", "w2/read", *flags)
        tryst("wait", job, "--target", jobs.target, "--fetch", f"w2/read={tmp_path}/w2.npy")
        return np.load(tmp_path / "w2.npy")

    weights("--steps", 3, "--checkpoint", tmp_path / "saved")
    np.testing.assert_array_equal(weights("--steps", 6, "--checkpoint", tmp_path / "saved"), weights("--steps", 6))
