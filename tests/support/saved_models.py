"""A TensorFlow 1 SavedModel whose weights are too large to be sent in one piece, and lie on two ps tasks."""

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

tf1 = tf.compat.v1

ROWS, COLUMNS = 3000, 256
TABLE = np.arange(ROWS * COLUMNS, dtype=np.float32).reshape(ROWS, COLUMNS)
WORDS = [f"word {number}".encode() for number in range(5000)]
TRAIN = ["--step=train", "--steps=3"]


def wait_for_file(path):
    """Says that it has begun by writing PATH.waiting."""
    with tf.control_dependencies([tf.io.write_file(path + ".waiting", "")]):
        path = tf.identity(path)
    return tf.while_loop(lambda count: count < 1, lambda _: [tf.size(tf.io.matching_files(path))], [0])[0]


def move_to_ps_tasks(path):
    """This process has no such tasks, so two of its devices have stood in for them."""
    model = saved_model_pb2.SavedModel.FromString(path.read_bytes())
    tasks = {"/device:CPU:1": "/job:ps/task:0", "/device:CPU:2": "/job:ps/task:1"}
    for meta in model.meta_graphs:
        for node in meta.graph_def.node:
            node.device = tasks.get(node.device, node.device)
    path.write_bytes(model.SerializeToString())


def save_sharded_model(folder, table=TABLE):
    """`train` adds one to `table` and `parts`, and a letter to `words`. Only the graph tagged "train" has `slot`."""
    builder = tf1.saved_model.Builder(str(folder))
    for tag in ["train", "serve"]:
        with tf.Graph().as_default(), tf1.Session(config=tf1.ConfigProto(device_count={"CPU": 3})) as session:
            value = tf1.placeholder_with_default(tf.zeros(table.shape), table.shape)
            with tf.device("/CPU:1"):
                weights = tf1.Variable(value, name="table", use_resource=False)
                count = tf1.Variable(0, name="count", use_resource=True)
            with tf.device("/CPU:2"):
                words = tf1.Variable(WORDS, name="words", use_resource=True)
            with tf1.device(lambda op: "/CPU:2" if "part_1" in op.name else "/CPU:1"):
                halves = tf1.fixed_size_partitioner(2)
                parts = tf1.get_variable("parts", [100, 400], initializer=tf.ones_initializer, partitioner=halves)
            updates = [each.assign_add(tf.ones(each.shape)) for each in [weights, *parts]]
            tf.group(*updates, words.assign(words + "s"), count.assign_add(1), name="train")
            gate = wait_for_file(tf1.placeholder(tf.string, [], "gate"))
            tf.identity(gate, "passed")
            with tf.control_dependencies([gate]):
                tf.group(count.assign_add(1), name="count_after_gate")
            outputs = {"corner": weights[-1, -1], "sum": tf.reduce_sum(parts), "word": words[-1]}
            outputs = {name: tf1.saved_model.build_tensor_info(tensor) for name, tensor in outputs.items()}
            signatures = {"serving_default": tf1.saved_model.build_signature_def(outputs=outputs)}
            if tag == "serve":
                builder.add_meta_graph([tag], signatures)
                continue
            tf1.get_variable("slot", [600, 600], initializer=tf1.constant_initializer(5), partitioner=halves)
            session.run(tf1.global_variables_initializer(), {value: table})
            builder.add_meta_graph_and_variables(session, [tag], signatures)
    builder.save()
    move_to_ps_tasks(folder / "saved_model.pb")
    return folder


def outputs_after(steps):
    """What `tryst run` prints for the model."""
    return f'corner = {ROWS * COLUMNS - 1 + steps}\nsum = {40000 * (1 + steps)}\nword = "word 4999{"s" * steps}"\n'


def load_values(folder):
    """The variables of the graph tagged "train", as TensorFlow loads them."""
    with tf.Graph().as_default(), tf1.Session() as session:
        tf1.saved_model.load(session, ["train"], str(folder), clear_devices=True)
        return session.run({variable.op.name: variable for variable in tf1.global_variables()})


def assert_trained(folder, steps):
    values = load_values(folder)
    np.testing.assert_array_equal(values["table"], TABLE + steps)
    assert values["count"] == steps
    assert values["words"].tolist() == [word + b"s" * steps for word in WORDS]
    for part in ["part_0", "part_1"]:
        np.testing.assert_array_equal(values[f"parts/{part}"], np.full([50, 400], 1 + steps))
        np.testing.assert_array_equal(values[f"slot/{part}"], np.full([300, 600], 5))
