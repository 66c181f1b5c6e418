"""`--export`: TensorFlow loads what Tryst has trained, and finds the values that its own training gives."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from harness import tf1
from saved_models import TRAIN, assert_trained, outputs_after, save_sharded_model
from submitting import Submitter, attempt, tryst
from tensorflow.core.protobuf import saved_model_pb2


@pytest.fixture(params=["embedded", "run", "run with shared files", "submit", "submit with shared files"])
def train(request, cluster):
    """Runs a model to its end in one of the ways that there are, and gives what is printed."""
    target = [] if request.param == "embedded" else ["--target", cluster.target]
    shared = ["--shared-files"] * request.param.endswith("files")

    def run(model, *flags):
        if not request.param.startswith("submit"):
            return tryst("run", model, *target, *shared, *flags)
        return tryst("wait", tryst("submit", model, *target, *shared, *flags).strip(), *target)

    return run


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return save_sharded_model(tmp_path_factory.mktemp("sharded") / "model")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def checkpoint_of(folder):
    reader = tf.train.load_checkpoint(str(folder / "variables/variables"))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def test_tf1_variables_on_several_tasks_and_those_of_the_other_graph(sharded, tmp_path, train):
    before = contents(sharded)
    train(sharded, *TRAIN, "--export", tmp_path / "new/folder é/")
    assert_trained(tmp_path / "new/folder é", 3)
    assert tryst("run", tmp_path / "new/folder é") == outputs_after(3)
    assert contents(sharded) == before
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["folder é"]


class Learner(tf.Module):
    def __init__(self, vocabulary):
        index = tf.lookup.TextFileIndex
        lines = tf.lookup.TextFileInitializer(vocabulary, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
        self.ids = tf.lookup.StaticHashTable(lines, -1)
        self.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        self.counts.insert(["old"], [9])
        self.generator = tf.random.Generator.from_seed(1)
        self.embedding = tf.Variable(tf.ones([3, 20000]))
        self.optimizer = tf_keras.optimizers.Adam(0.1)
        self.optimizer.build([self.embedding])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def count(self, words):
        return self.counts.lookup(words)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
    def train(self, words):
        self.counts.insert(words, self.counts.lookup(words) + 1)
        with tf.GradientTape() as tape:
            rows = tf.gather(self.embedding, self.ids.lookup(words))
            loss = tf.reduce_sum(rows * rows * self.generator.uniform([], 1, 2))
        self.optimizer.apply_gradients([(tape.gradient(loss, self.embedding), self.embedding)])
        return {"loss": loss}


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learner")
    (folder / "words.txt").write_text("zero\none\ntwo\n")
    module = Learner(str(folder / "words.txt"))
    tf.saved_model.save(module, folder / "model", module.train)
    (folder / "words.txt").unlink()
    (folder / "model/assets.extra/deep").mkdir(parents=True)
    (folder / "model/assets.extra/deep/.empty").touch()
    (folder / "model/notes.txt").write_text("no part of the model")
    return folder / "model"


def test_tf2_slots_tables_assets_and_the_object_graph(learner, tmp_path, train):
    source = shutil.copytree(learner, tmp_path / "source")
    out = tmp_path / "out"
    out.mkdir()
    train(source, '--feed=words=["two", "zero"]', "--step=loss", "--steps=3", "--fetch=loss", "--export", out)
    shutil.rmtree(source)
    expected, trained = tf.saved_model.load(learner), tf.saved_model.load(out)
    for _ in range(3):
        expected.train(["two", "zero"])
    assert trained.count(["old", "two", "one"]).numpy().tolist() == [9, 3, 0]
    for _ in range(2):  # These steps depend on the slots, the generator and the vocabulary.
        np.testing.assert_allclose(trained.embedding, expected.embedding, rtol=1e-5)
        for model in [trained, expected]:
            model.train(["one", "two"])
    old, new = checkpoint_of(learner), checkpoint_of(out)
    assert new.keys() == old.keys()
    assert new["_CHECKPOINTABLE_OBJECT_GRAPH"] == old["_CHECKPOINTABLE_OBJECT_GRAPH"]
    names = {name for name in contents(out) if not name.startswith("variables/")} - {"tryst-job.txt"}
    assert names == {"saved_model.pb", "assets/words.txt", "assets.extra/deep/.empty"}


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_keras(library, tmp_path, cluster):
    layers = library.layers
    first, last = (layers.Dense(size, kernel_initializer=library.initializers.HeNormal(size)) for size in [3, 1])
    model = library.Sequential([library.Input([2]), first, layers.BatchNormalization(), last])
    optimizer = library.optimizers.Adam(0.1)
    model.compile(optimizer, "mse")
    optimizer.build(model.trainable_variables)
    x = tf.constant([[1.0, 2.0], [3.0, -1.0], [0.5, 0.0]])

    @tf.function(input_signature=[])
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x, training=True) - x[:, :1]) ** 2)
        weights = [weight for weight in model.trainable_variables if weight is not first.bias]
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return {"loss": loss}

    if library is keras:
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("predict", model.__call__, [tf.TensorSpec([None, 2])])
        archive.add_endpoint("step", step, [])
        archive.write_out(str(tmp_path / "model"), verbose=False)
    else:
        model.save(tmp_path / "model", signatures={"step": step})
    flags = ["--signature=step", "--step=loss", "--steps=5", "--export", tmp_path / "out"]
    Submitter(cluster.target, tmp_path).run(tmp_path / "model", *flags)
    for _ in range(5):
        step()
    trained = (
        tf.saved_model.load(tmp_path / "out") if library is keras else tf_keras.models.load_model(tmp_path / "out")
    )
    np.testing.assert_allclose(trained.predict(x), model(x), rtol=1e-3, atol=1e-4)
    resumed = tf.saved_model.load(tmp_path / "out")
    for _ in range(2):  # The second loss depends on the optimizer's state.
        np.testing.assert_allclose(resumed.signatures["step"]()["loss"], step()["loss"], rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_module_without_a_saver(tmp_path, use_resource):
    with tf.Graph().as_default(), tf1.Session() as session:
        halves = tf1.fixed_size_partitioner(2)
        parts = tf1.get_variable(
            "w", [4], initializer=tf.ones_initializer, partitioner=halves, use_resource=use_resource
        )
        tf.group(*(part.assign_add([1, 2]) for part in parts), name="train")
        session.run(tf1.global_variables_initializer())
        model = saved_model_pb2.SavedModel(meta_graphs=[tf1.train.export_meta_graph()])
        (tmp_path / "model/variables").mkdir(parents=True)
        tf1.train.Saver().save(session, str(tmp_path / "model/variables/variables"), write_meta_graph=False)
    (tmp_path / "model/saved_model.pb").write_bytes(model.SerializeToString())
    tryst("run", tmp_path / "model", *TRAIN, "--export", tmp_path / "out")
    assert checkpoint_of(tmp_path / "out")["w"].tolist() == [4, 7, 4, 7]


def test_a_model_without_variables(tmp_path, train):
    tf.saved_model.save(tf.Module(), tmp_path / "model", tf.function(lambda: {"y": tf.constant(3)}, input_signature=[]))
    assert train(tmp_path / "model", "--export", tmp_path / "out") == ""
    assert tf.saved_model.load(tmp_path / "out").signatures["serving_default"]()["y"] == 3


@pytest.mark.parametrize("command", ["run", "submit"])
def test_what_cannot_work_is_refused_before_the_first_step(sharded, tmp_path, cluster, command):
    def refusal(model, folder):
        flags = ["--step=passed", f"--feed=gate={tmp_path}/gate", "--export", folder]
        done = attempt(command, model, "--target", cluster.target, *flags)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
        assert not (tmp_path / "gate.waiting").exists()
        return done.stderr

    meta = saved_model_pb2.SavedModel.FromString((sharded / "saved_model.pb").read_bytes()).meta_graphs[0]
    (tmp_path / "graph.pb").write_bytes(meta.graph_def.SerializeToString())
    (tmp_path / "graph.meta").write_bytes(meta.SerializeToString())
    (tmp_path / "link").symlink_to("nowhere")
    before = contents(sharded), contents(tmp_path)
    assert "only a SavedModel can be exported, and this is a GraphDef" in refusal(tmp_path / "graph.pb", tmp_path / "a")
    assert "this is a MetaGraph" in refusal(tmp_path / "graph.meta", tmp_path / "a")
    assert f"'{sharded}' holds a SavedModel" in refusal(sharded, sharded)
    assert "is not empty" in refusal(sharded, sharded / "variables")
    assert "is not empty" in refusal(sharded, tmp_path)
    assert "is not a folder" in refusal(sharded, tmp_path / "graph.pb")
    assert "is not a folder" in refusal(sharded, tmp_path / "link")
    assert "graph.pb" in refusal(sharded, tmp_path / "graph.pb/below")
    assert "File name too long" in refusal(sharded, tmp_path / ("n" * 250))
    assert (contents(sharded), contents(tmp_path)) == before


def test_a_saver_with_ops_of_its_own_is_refused(sharded, tmp_path):
    copy = shutil.copytree(sharded, tmp_path / "copy")
    model = saved_model_pb2.SavedModel.FromString((copy / "saved_model.pb").read_bytes())
    meta = model.meta_graphs[1]
    meta.graph_def.node.add(name="own", op="SaveMyTable", input=[meta.saver_def.filename_tensor_name])
    (save,) = [node for node in meta.graph_def.node if f"{node.name}:0" == meta.saver_def.save_tensor_name]
    save.input.append("^own")
    (copy / "saved_model.pb").write_bytes(model.SerializeToString())
    assert "saves with the op 'SaveMyTable'" in attempt("run", copy, *TRAIN, "--export", tmp_path / "out").stderr


def test_variables_that_no_saver_knows_are_refused(tmp_path):
    with tf.Graph().as_default() as graph:
        tf1.Variable(1, name="v")
    model = saved_model_pb2.SavedModel(meta_graphs=[{"graph_def": graph.as_graph_def()}])
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    assert "no saver" in attempt("run", tmp_path, "--init=v/Assign", "--export", tmp_path / "out").stderr


def test_a_job_exports_only_to_a_folder_that_is_allowed_and_its_own(sharded, tmp_path, cluster, cluster_with):
    allowed = tmp_path / "allowed"
    allowed.mkdir()
    confined = Submitter(cluster_with("--allow-path", str(allowed)).target, tmp_path)
    assert "outside the folders" in confined.refusal(sharded, "--export", tmp_path / "a/out")
    assert "outside the folders" in confined.refusal(sharded, "--export", allowed / "out", "--shared-files")
    assert list(tmp_path.rglob("*")) == [allowed]
    confined.run(sharded, *TRAIN, "--export", allowed)
    assert_trained(allowed, 3)
    jobs = Submitter(cluster.target, tmp_path)
    both = [*TRAIN, "--export", tmp_path / "both", "--checkpoint"]
    assert "is the folder of the checkpoints" in jobs.refusal(sharded, *both, tmp_path / "both")
    assert "is not empty" in jobs.refusal(sharded, *both, tmp_path / "both/checkpoints")
    job = jobs.submit(sharded, "--step=passed", f"--feed=gate={tmp_path}/gate", "--export", tmp_path / "out")
    assert f"job {job} is using" in jobs.refusal(sharded, "--export", f"{tmp_path}/./out/")
    jobs.cancel(job)
    assert not list(tmp_path.glob("out*"))


def test_a_resumed_job_exports_the_same_bits_as_one_that_ran_through(learner, tmp_path, cluster):
    jobs = Submitter(cluster.target, tmp_path)
    flags = ['--feed=words=["two", "zero"]', "--step=loss"]
    jobs.run(learner, *flags, "--steps=4", "--export", tmp_path / "straight")
    jobs.run(learner, *flags, "--steps=2", "--checkpoint", tmp_path / "checkpoints")
    jobs.run(learner, *flags, "--steps=4", "--checkpoint", tmp_path / "checkpoints", "--export", tmp_path / "resumed")
    np.testing.assert_equal(checkpoint_of(tmp_path / "resumed"), checkpoint_of(tmp_path / "straight"))
