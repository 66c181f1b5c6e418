"""Queues, barriers and staging areas. The races are in tests/kernels/queues."""

import numpy as np
import pytest
import tensorflow as tf
from harness import ALL_DTYPES, case, random_tensor, tf1
from stateful import in_order, unique_name
from tensorflow.python.ops import data_flow_ops

raw = tf.raw_ops
BRIEFLY = tf1.RunOptions(timeout_in_ms=50)


def fill_and_drain(make_queue, batches):
    queue = make_queue([batch.dtype for batch in batches])
    return in_order(
        lambda: queue.enqueue_many(batches),
        lambda: queue.enqueue([batch[0] for batch in batches]),
        queue.size,
        queue.dequeue,
        lambda: queue.dequeue_many(3),
        lambda: queue.dequeue_many(0),
        queue.is_closed,
        queue.close,
        queue.is_closed,
        # TensorFlow's priority queue never gives a short batch.
        lambda: queue.dequeue_up_to(17 if isinstance(queue, tf.queue.PriorityQueue) else 100),
    )


def test_each_kind_of_queue(check, rng):
    shapes = [[], [2, 5]]
    makers = [
        lambda dtypes: tf.queue.FIFOQueue(50, dtypes, shapes),
        lambda dtypes: tf.queue.PaddingFIFOQueue(-1, dtypes, [[], [None, 5]]),
        lambda dtypes: tf.queue.RandomShuffleQueue(50, 4, dtypes, shapes, seed=11),
        lambda dtypes: tf.queue.PriorityQueue(50, dtypes[1:], shapes[1:]),
    ]
    check(
        case(fill_and_drain, maker, [rng.integers(6, size=20), random_tensor(rng, dtype, [20, 2, 5])])
        for maker in makers
        for dtype in ALL_DTYPES
        if dtype not in (tf.uint32, tf.uint64)
    )


def test_padding(check, rng):
    def pad(elements):
        queue = tf.queue.PaddingFIFOQueue(-1, [elements[0].dtype], [[None, 2, None]])
        return in_order(*(lambda x=x: queue.enqueue(x) for x in elements), lambda: queue.dequeue_many(len(elements)))

    check(
        case(pad, [random_tensor(rng, dtype, [rng.integers(4), 2, rng.integers(4)]) for _ in range(5)])
        for dtype in (tf.int8, tf.float32, tf.complex128, tf.string)
        for _ in range(3)
    )


def test_queue_by_reference(check):
    def use(values):
        queue = raw.FIFOQueue(component_types=[values.dtype], shapes=[[]])
        return in_order(
            lambda: raw.QueueEnqueueMany(handle=queue, components=[values]),
            lambda: raw.QueueDequeueMany(handle=queue, n=2, component_types=[values.dtype]),
            lambda: raw.QueueSize(handle=queue),
        )

    check([case(use, np.arange(5))])


def test_misused_queues(check):
    def use(shapes, *steps, **values):
        queue = tf.queue.FIFOQueue(5, [tf.int64, tf.int64], shapes)
        return in_order(*(lambda step=step: step(queue, **values) for step in steps))

    def close(queue):
        return queue.close()

    def share(first, second):
        name = unique_name()
        return in_order(
            *(
                lambda x=x: raw.FIFOQueueV2(**{"component_types": [tf.int64], **x}, shared_name=name).op
                for x in (first, second)
            )
        )

    scalars = [[], []]
    check.errors(
        [
            case(use, scalars, lambda q, x: q.enqueue([x, x]), x=np.arange(2)),
            case(use, None, lambda q, x, y: q.enqueue_many([x, y]), x=np.arange(2), y=np.arange(3)),
            case(use, None, lambda q: q.dequeue_many(1)),
            case(use, scalars, lambda q, n: q.dequeue_many(n), n=np.int32(-1)),
            case(use, scalars, close, lambda q: q.enqueue([1, 2])),
            case(use, scalars, close, lambda q: q.dequeue()),
            case(use, scalars, close, close),
            case(use, scalars, lambda q: q.enqueue([1, 2]), close, lambda q: q.dequeue_many(2)),
            case(use, scalars, lambda q: raw.QueueDequeueV2(handle=q.queue_ref, component_types=[tf.string] * 2)),
            case(share, {"capacity": 1}, {"capacity": 2}),
            case(share, {}, {"component_types": [tf.int32]}),
            case(share, {"shapes": [[1]]}, {}),
        ]
    )


def test_timed_out_batch_loses_nothing(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        with tf.device("/job:ps/task:0"):
            queue = tf.queue.FIFOQueue(4, [tf.int32], [[]])
        session.run(queue.enqueue_many([[0, 1, 2]]))
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(queue.dequeue_many(5), options=BRIEFLY)
        batch, _ = session.run([queue.dequeue_many(9), queue.enqueue_many([list(range(3, 10))])])
        assert (batch.tolist(), session.run(queue.dequeue())) == (list(range(9)), 9)


def use_barrier(*steps, **values):
    barrier = data_flow_ops.Barrier([tf.float64, tf.string], [[2], []])
    return in_order(*(lambda step=step: tf.nest.flatten(step(barrier, **values)) for step in steps))


def insert(component, keys):
    values = [key * 2 for key in keys] if component else [[np.float64(ord(key)), 1] for key in keys]
    return lambda barrier: barrier.insert_many(
        component, list(keys), tf.constant(values, [tf.float64, tf.string][component])
    )


def test_barrier(check):
    def sizes(barrier):
        return barrier.ready_size(), barrier.incomplete_size()

    def take(count, fewer=False):
        return lambda barrier: barrier.take_many(count, fewer)

    def close(cancels=False):
        return lambda barrier: barrier.close(cancels)

    begun = [insert(0, "abcd"), insert(1, "efc"), insert(1, "ba")]
    check(
        [
            case(use_barrier, *begun, sizes, take(2), insert(0, "fe"), take(3), sizes),
            case(use_barrier, *begun, close(), insert(1, "d"), take(9, True), sizes),
            case(use_barrier, *begun, close(), close(True), sizes, take(3)),
        ]
    )
    check.errors(
        [
            case(use_barrier, *begun, insert(0, "d")),
            case(use_barrier, *begun, close(), insert(0, "z")),
            case(use_barrier, *begun, close(True), insert(1, "d")),
            case(use_barrier, *begun, close(), take(7)),
            case(use_barrier, *begun, close(True), take(4)),
            case(use_barrier, close(), close()),
            case(
                use_barrier, lambda b, x: b.insert_many(0, ["a"], x), lambda b, x: insert(1, "a")(b), x=np.zeros([1, 3])
            ),
        ]
    )


def test_staging_area(check):
    def stage(x, y, **limits):
        area = data_flow_ops.StagingArea([x.dtype, y.dtype], **limits)
        return in_order(
            lambda: area.put([x, y]),
            lambda: area.put([x + 1, y]),
            area.size,
            lambda: area.peek(1),
            area.get,
            area.clear,
            area.size,
        )

    check([case(stage, np.arange(4), np.array([b"a"], object)), case(stage, np.arange(4), np.ones(2), capacity=2)])
    check.errors([case(stage, np.arange(4), np.ones(2), memory_limit=47)])


def use_map(*steps):
    area = data_flow_ops.MapStagingArea([tf.int32, tf.float32, tf.string], ordered=True)
    return in_order(*(lambda step=step: step(area) for step in steps))


def put(key, *indices):
    values = [[key, key / 2, str(key)][index] for index in indices]
    return lambda area: area.put(tf.constant(key, tf.int64), [tf.constant(value) for value in values], list(indices))


def get(key, *indices):
    return lambda area: area.get(None if key is None else tf.constant(key, tf.int64), list(indices))[1]


def test_staging_map(check):
    def sizes(area):
        return area.size(), area.incomplete_size()

    def peek(area):
        return area.peek(tf.constant(5, tf.int64), [0, 2])

    filling = [put(5, 0, 1, 2), put(-2, 1), put(9, 0, 2), sizes, put(-2, 0, 2), put(9, 1), put(7, 0), sizes]
    check(
        [case(use_map, *filling, peek, get(9, 1), get(None, 0, 1, 2), sizes, get(9, 0, 2), lambda a: a.clear(), sizes)]
    )
    check.errors([case(use_map, *filling, get(5, 1), get(5, 0, 1)), case(use_map, *filling, put(7, 0))])


def test_staging_waits_for_room_and_a_timeout_changes_nothing(cluster):
    with tf.Graph().as_default(), cluster.session() as session:
        area = data_flow_ops.StagingArea([tf.int32], capacity=1)
        value = tf1.placeholder(tf.int32)
        stage, unstage = area.put([value]), area.get()
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(unstage, options=BRIEFLY)
        session.run(stage, {value: 1})
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(stage, {value: 2}, options=BRIEFLY)
        assert session.run([unstage, stage], {value: 3})[0] == [1]
        assert session.run(unstage) == [3]
