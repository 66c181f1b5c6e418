"""What a session can do, with either kind of master over both kinds of task."""

import itertools
import json
from pathlib import Path

import hosts
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from mixed_cluster import DEVICES, PS_0, PS_1, STOCK_PS, TRYST_PS, WORKER_0, WORKER_1, MixedCluster, on, tf1
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import timeline

both_ways = pytest.mark.parametrize(("here", "there"), [(TRYST_PS, STOCK_PS), (STOCK_PS, TRYST_PS)], ids=["out", "in"])


def train(session, place):
    rng = np.random.default_rng(0)
    images, labels = tf1.placeholder(tf.float32, [8, 6, 6, 3]), tf1.placeholder(tf.int32, [8])

    def variable(device, *shape):
        return place(device, tf.Variable, rng.normal(0, 0.3, shape).astype(np.float32))

    kernel, bias, scale = variable(PS_0, 3, 3, 3, 4), variable(PS_1, 4), variable(PS_0, 4)
    dense, offset = variable(PS_1, 36, 5), variable(PS_0, 5)

    def tower(x, y):
        x = tf.nn.elu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
        x = tf.nn.max_pool2d(tf.nn.relu(tf1.nn.fused_batch_norm(x, scale, bias)[0]), 2, 2, "VALID")
        logits = tf.nn.gelu(tf.nn.bias_add(tf.reshape(x, [4, 36]) @ dense, offset))
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))

    loss = place(WORKER_0, tower, images[:4], labels[:4]) + place(WORKER_1, tower, images[4:], labels[4:])
    gradients = tf1.gradients(loss, tf1.trainable_variables(), colocate_gradients_with_ops=True)
    update = tf1.train.MomentumOptimizer(0.05, 0.9).apply_gradients(
        zip(tf.tuple(gradients), tf1.trainable_variables(), strict=True)
    )
    session.run(tf1.global_variables_initializer())
    feeds = {images: rng.normal(size=images.shape), labels: rng.integers(5, size=8)}
    return [session.run([loss, update], feeds)[0] for _ in range(5)]


def test_training_goes_as_it_does_in_one_process(cluster):
    with tf.Graph().as_default(), tf1.Session() as session:
        expected = train(session, lambda _, build, *arguments: build(*arguments))
    with cluster.session() as session:
        np.testing.assert_allclose(train(session, on), expected, rtol=1e-4)
    assert expected[-1] < expected[0]


@both_ways
def test_every_kind_of_tensor_crosses(cluster, here, there):
    values = [np.arange(6).reshape(2, 3).astype(t.as_numpy_dtype) for t in (tf.bool, tf.bfloat16, tf.complex128)]
    values += [np.array([b"", b"a\0b" * 99], object), np.zeros([0, 3], np.int64), np.arange(3e6)]
    with cluster.session() as session:
        feeds = [tf1.placeholder(tf.as_dtype(value.dtype)) for value in values]
        crossed = [on(there, tf.reshape, on(here, tf.reverse, x, [0]), tf.shape(x)) for x in feeds]
        for got, value in zip(session.run(crossed, dict(zip(feeds, values, strict=True))), values, strict=True):
            np.testing.assert_array_equal(got, value[::-1])
        items = on(here, tf.raw_ops.TensorListFromTensor, tensor=feeds[-1], element_shape=tf.constant([], tf.int32))
        assert session.run(on(there, tf.raw_ops.TensorListLength, input_handle=items), {feeds[-1]: [1, 2, 3]}) == 3


@both_ways
def test_a_variable_of_many_strings_is_pulled_and_fetched(cluster, here, there):
    """They take over 4 MiB, so both encoding and decoding leave the network thread."""
    expected = np.array([b"%012d" % i for i in range(400_000)], object)
    with cluster.session() as session:
        words = on(here, lambda: tf.Variable(tf.as_string(tf.range(len(expected)), width=12, fill="0")))
        fetches = [on(here, words.read_value), on(there, tf.reverse, on(here, words.read_value), [0])]
        session.run(words.initializer)
        for _ in range(3):
            np.testing.assert_array_equal(session.run(fetches[0]), expected)
            np.testing.assert_array_equal(session.run(fetches[1]), expected[::-1])


@pytest.fixture(params=["switches", "functions"])
def either_control_flow(request):
    (tf1.disable_control_flow_v2 if request.param == "switches" else tf1.enable_control_flow_v2)()
    yield
    tf1.enable_control_flow_v2()


@pytest.mark.usefixtures("either_control_flow")
def test_nested_loops_and_untaken_branches_span_all_tasks(cluster):
    with cluster.session() as session:
        limit = tf1.placeholder(tf.int32, [])
        odd_count = on(STOCK_PS, tf.Variable, 0)
        even_count = on(TRYST_PS, tf.Variable, 0)

        def count(variable, device, value):
            with tf.control_dependencies([on(device, tf.square, value)]):
                bump = variable.assign_add(1)
            with tf.control_dependencies([bump]):
                return on(device, tf.identity, value)

        def inner(j, total):
            term = tf.cond(
                on(PS_0, tf.equal, j % 2, 1),
                lambda: count(odd_count, WORKER_0, on(PS_1, tf.multiply, j, 10)),
                lambda: count(even_count, WORKER_1, on(PS_0, tf.negative, j)),
            )
            return on(WORKER_1, tf.add, j, 1), on(PS_1, tf.add, total, term)

        def outer(i, total):
            return on(PS_0, tf.add, i, 1), on(WORKER_1, tf1.while_loop, lambda j, _: j < i, inner, [0, total])[1]

        _, total = tf1.while_loop(lambda i, _: i < limit, outer, [0, 0])
        for n in (0, 1, 7):
            session.run(tf1.global_variables_initializer())
            terms = [j * 10 if j % 2 else -j for i in range(n) for j in range(i)]
            assert session.run(total, {limit: n}) == sum(terms)
            odd = sum(term > 0 for term in terms)
            assert session.run([odd_count, even_count]) == [odd, len(terms) - odd]


@pytest.mark.parametrize("device", [TRYST_PS, STOCK_PS])
def test_ops_that_one_kind_of_master_rewrites_run_on_either_kind_of_task(cluster, device):
    with cluster.session() as session, tf.device(device):
        x = tf1.placeholder(tf.float32, [2])
        stacked = [tf.parallel_stack([x, x * 2, x * 3]), tf.parallel_stack([x])]
        accumulated = tf.raw_ops.AccumulateNV2(inputs=[x, x, x], shape=[2])
        results = session.run([*stacked, accumulated], {x: [1, 2]})
        assert [result.tolist() for result in results] == [[[1, 2], [2, 4], [3, 6]], [[1, 2]], [3, 6]]


@pytest.mark.parametrize("device", [TRYST_PS, STOCK_PS])
def test_a_function_calls_itself_on_either_kind_of_task(cluster, device):
    graph = text_format.Parse(Path(__file__).with_name("triangle.pbtxt").read_text(), tf1.GraphDef())
    with cluster.session() as session:
        on(device, tf.import_graph_def, graph, name="")
        assert session.run("sum:0", {"n:0": 10}) == 55


def test_a_function_spans_both_kinds_of_task(cluster):
    if cluster.is_stock("worker:0"):
        pytest.skip("a stock master keeps a call on one task")

    @tf.function
    def spread(x):
        for device in DEVICES:
            x = on(device, tf.nn.softmax, on(device, tf.matmul, x, x))
        return x

    value = np.float32([[1, 2], [0, -1]])
    with tf.Graph().as_default(), tf1.Session() as session:
        expected = tf.constant(value)
        for _ in DEVICES:
            expected = tf.nn.softmax(expected @ expected)
        expected = session.run(expected)
    for is_optimized in (True, False):
        rewrites = {"disable_meta_optimizer": not is_optimized}
        with cluster.session(graph_options={"rewrite_options": rewrites}) as session:
            x = tf1.placeholder(tf.float32, [2, 2])
            np.testing.assert_allclose(session.run(spread(x), {x: value}), expected, rtol=1e-5)


@both_ways
def test_a_partial_run_is_fed_and_fetched_in_instalments(cluster, here, there):
    with cluster.session() as session:
        a, b, c = (tf1.placeholder(tf.float32, []) for _ in range(3))
        first = on(here, tf.add, a, b)
        second = on(there, tf.multiply, first, c)
        third = on(here, tf.subtract, second, c)
        for _ in range(2):
            handle = session.partial_run_setup([first, second, third], [a, b, c])
            assert session.partial_run(handle, first, {a: 1, b: 2}) == 3
            assert session.partial_run(handle, second, {c: 5}) == 15
            assert session.partial_run(handle, third) == 10


def test_a_released_callable_leaves_the_others_working(cluster):
    with cluster.session() as session:
        x = tf1.placeholder(tf.int32, [])
        y = on(STOCK_PS, tf.square, on(TRYST_PS, tf.add, x, 1))
        options = config_pb2.CallableOptions(feed=[x.name], fetch=[y.name])
        kept, released = (session._make_callable_from_options(options) for _ in range(2))
        assert released(np.array(2, np.int32)) == [9]
        del released
        assert kept(np.array(3, np.int32)) == [16]


def test_a_trace_and_the_partitions_come_from_every_task(cluster):
    with cluster.session() as session:
        x = value = tf1.placeholder(tf.float32, [])
        for number, device in enumerate(DEVICES):
            value = on(device, tf.math.cumsum, tf.reshape(value, [1]), name=f"on_{number}")
        metadata = tf1.RunMetadata()
        options = tf1.RunOptions(trace_level=tf1.RunOptions.FULL_TRACE, output_partition_graphs=True)
        session.run(value, {x: 1}, options, metadata)
    traced = {(stats.device, node.node_name) for stats in metadata.step_stats.dev_stats for node in stats.node_stats}
    placed = {(node.device, node.name) for graph in metadata.partition_graphs for node in graph.node}
    assert {(f"{device}/device:CPU:0", f"on_{number}") for number, device in enumerate(DEVICES)} <= traced & placed
    assert json.loads(timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())["traceEvents"]


def test_the_partitions_have_their_large_constants(cluster):
    values = np.arange(1 << 14, dtype=np.float32)
    with cluster.session() as session:
        index = tf1.placeholder(tf.int32, [])
        picked = [on(device, tf.gather, values + number, index) for number, device in enumerate(DEVICES)]
        for fetches in (picked, [*picked, index]):
            metadata = tf1.RunMetadata()
            results = session.run(fetches, {index: 5}, tf1.RunOptions(output_partition_graphs=True), metadata)
            assert set(map(float, results)) == {5 + number for number in range(len(DEVICES))}
            nodes = [node for graph in metadata.partition_graphs for node in graph.node if node.op == "Const"]
            contents = {node.attr["value"].tensor.tensor_content for node in nodes}
            assert {(values + number).tobytes() for number in range(len(DEVICES))} <= contents


def test_shared_variables_outlive_a_session_until_a_reset(cluster):
    def variables():
        return [on(device, tf.Variable, 7, name=f"kept_{number}") for number, device in enumerate(DEVICES)]

    with cluster.session(isolate_session_state=False) as session:
        session.run([variable.initializer for variable in variables()])
        assert {device.name for device in session.list_devices()} == {f"{name}/device:CPU:0" for name in DEVICES}
    for is_isolated in (True, False):
        with cluster.session(isolate_session_state=is_isolated) as session:
            assert session.run([variable.is_initialized() for variable in variables()]) == [not is_isolated] * 4
    tf1.Session.reset(cluster.target)
    with cluster.session(isolate_session_state=False) as session:
        assert not any(session.run([variable.is_initialized() for variable in variables()]))


def test_a_session_brings_its_own_cluster(cluster):
    first, second, master, other = cluster.addresses.values()
    devices = ["/job:store/task:2", "/job:store/task:9", "/job:helper/task:0", "/job:boss/task:0"]
    names = tf.train.ClusterSpec({"boss": [master], "store": {2: first, 9: second}, "helper": [other]})
    for _ in range(2):
        with cluster.session(cluster_def=names.as_cluster_def(), isolate_session_state=False) as session:
            assert len(session.list_devices()) == 4
            variables = [on(device, tf.Variable, number + 1) for number, device in enumerate(devices)]
            assert not any(session.run([variable.is_initialized() for variable in variables]))
            session.run(tf1.global_variables_initializer())
            pairs = list(itertools.product(enumerate(devices), repeat=2))
            sums = [on(device, tf.add, variables[source], 10 * number) for (source, _), (number, device) in pairs]
            assert session.run(sums) == [source + 1 + 10 * number for (source, _), (number, _) in pairs]


def test_a_cluster_may_leave_out_task_indexes(stock):
    with MixedCluster([*stock, "ps:9"], tasks=["worker:0", "ps:4", "ps:9"]) as cluster, cluster.session() as session:
        x = tf1.placeholder(tf.int32, [])
        assert session.run(on("/job:ps/task:9", tf.square, on("/job:ps/task:4", tf.add, x, 1)), {x: 2}) == 9


def test_tryst_tasks_find_the_link_and_say_which_protocol_each_peer_speaks(stock):
    with MixedCluster(stock) as cluster, cluster.session() as session:
        x = tf1.placeholder(tf.int32, [])
        total = on(TRYST_PS, tf.add_n, [on(device, tf.add, x, number) for number, device in enumerate(DEVICES)])
        expected = {
            (address, "tensorflow" if name in stock else "tryst")
            for name, address in cluster.addresses.items()
            if name != "ps:0"
        }

        def peers():
            assert session.run(total, {x: 1}) == 10
            return {(peer["address"], peer["protocol"]) for peer in cluster.peers_of("ps:0")}

        hosts.wait_for(lambda: peers() == expected, peers)


def test_a_sharded_save_is_merged_whoever_wrote_its_shards(cluster, tmp_path):
    with tf.Graph().as_default(), cluster.session() as session:
        variables = {f"v{i}": on(device, tf.Variable, i) for i, device in enumerate(DEVICES)}
        session.run(tf1.global_variables_initializer())
        saver = tf1.train.Saver(variables, sharded=True)
        for _ in range(2):
            prefix = saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
    assert [tf.train.load_variable(prefix, name) for name in variables] == list(range(len(DEVICES)))
