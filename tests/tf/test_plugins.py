"""The example plugin from TensorFlow's client, and plugins with mistakes."""

import runpy
import subprocess
from types import SimpleNamespace

import pytest
import tensorflow as tf
from harness import ROOT, TIMEOUT_SECONDS, TRYST

tf1 = tf.compat.v1
ops = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/plugin/example_ops.py")))


def compile_plugin(source, library):
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{ROOT}/include", source, "-o", library], check=True)
    return str(library)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return compile_plugin(ROOT / "examples/plugin/example_ops.c", tmp_path_factory.mktemp("plugin") / "example.so")


@pytest.fixture
def session(cluster_with, example):
    with tf.Graph().as_default(), cluster_with("--plugin", example, "--streams", "1").session() as session:
        yield session


def test_kernels_run_on_any_task_and_in_functions(session):
    with tf.device("/job:ps/task:1"):
        scaled = ops.scale([[1, 2], [3, 4]], 0.5)
    assert session.run(ops.delay(scaled, 1)).tolist() == [[0.5, 1], [1.5, 2]]
    assert session.run(ops.shout(["quiet", ""])).tolist() == [b"QUIET", b""]
    tripled = tf.data.Dataset.from_tensor_slices([1.0, 2.0]).map(lambda x: ops.scale(x, 3)).batch(2)
    assert session.run(tripled.get_single_element()).tolist() == [3, 6]


def test_a_waiting_kernel_holds_no_stream_and_is_cancelled(session):
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(ops.delay(1, 3600_000), options=tf1.RunOptions(timeout_in_ms=50))
    assert session.run(ops.scale(1, 2)) == 2


def test_a_kernels_error_reaches_the_client(session):
    with pytest.raises(tf.errors.InvalidArgumentError, match="milliseconds must not be negative"):
        session.run(ops.delay(1, -1))


def test_a_cluster_without_the_plugin_names_the_op(cluster):
    with tf.Graph().as_default(), cluster.session() as session, pytest.raises(tf.errors.NotFoundError, match="'Scale'"):
        session.run(ops.scale(1, 2))


def tryst(*words):
    return subprocess.run([TRYST, *words], capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)


def write_plugin(folder, kernel, version="TRYST_PLUGIN_VERSION", body="return 0;"):
    (folder / "plugin.c").write_text(f"""
        #include <tryst/plugin.h>
        tryst_status_t f(const tryst_host_t *host, tryst_call_t *call, void *state) {{ tryst_tensor_t t; {body} }}
        const tryst_plugin_t tryst_plugin = {{{version}, (const tryst_kernel_t[]){{{{{kernel}}}, {{0}}}}}};
    """)
    return compile_plugin(folder / "plugin.c", folder / "plugin.so")


@pytest.mark.parametrize(
    ("kernel", "version", "complaint"),
    [
        ('"Mine() -> ()", .compute = f', "0", "built for version 0"),
        ('"Mine() -> ()"', "1", "one of compute and start"),
        ('"Mine(", .compute = f', "1", "expected"),
        ('"Mine(x: ref float) -> ()", .compute = f', "1", "reference"),
        ('"MatMul() -> ()", .compute = f', "1", "already registered"),
    ],
)
def test_a_bad_plugin_is_refused(tmp_path, kernel, version, complaint):
    result = tryst("ops", "--plugin", write_plugin(tmp_path, kernel, version))
    assert result.returncode == 1
    assert complaint in result.stderr
    assert "plugin.so" in result.stderr


@pytest.mark.parametrize(
    ("body", "complaint"),
    [("return 0;", "has not made output 0"), ("return host->input(call, 0, &t);", "uses input 0 of 0")],
)
def test_a_kernels_mistake_is_an_error(tmp_path, example, body, complaint):
    plugin = write_plugin(tmp_path, '"Mine() -> (y: float)", .compute = f', body=body)
    (tmp_path / "graph.pbtxt").write_text('node { name: "y" op: "Mine" }')
    result = tryst("run", tmp_path / "graph.pbtxt", "--fetch", "y", "--plugin", example, "--plugin", plugin)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_local_gives_every_plugin_to_its_tasks(tmp_path, example):
    plugin = write_plugin(tmp_path, '"Mine() -> ()", .compute = f')
    command = [TRYST, "local", "--plugin", plugin, "--plugin", example]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as local, tf.Graph().as_default():
        try:
            with tf1.Session(local.stdout.readline().strip()) as session:
                assert session.run(ops.scale(4, 2)) == 8
        finally:
            local.terminate()
