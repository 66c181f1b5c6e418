"""`tryst run` on files that NumPy and TensorFlow wrote, and the demo."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from harness import ALL_DTYPES, ROOT, TIMEOUT_SECONDS, TRYST, random_tensor, tf1

DEMO = ROOT / "examples/fashion_mnist"


def run(*command):
    environment = os.environ | {"TRYST": TRYST}
    return subprocess.run(
        command, capture_output=True, text=True, timeout=5 * TIMEOUT_SECONDS, env=environment, check=False
    )


def pass_through(folder, feeds, version=None):
    """Runs a graph that returns its feeds, which are pairs of a placeholder's dtype and an array."""
    flags = []
    with tf.Graph().as_default() as graph:
        for index, (dtype, array) in enumerate(feeds):
            tf.identity(tf1.placeholder(dtype, name=f"in{index}"), name=f"out{index}")
            with open(folder / f"in{index}.npy", "wb") as file:
                np.lib.format.write_array(file, array, version)
            flags += [f"--feed=in{index}={folder}/in{index}.npy", f"--fetch=out{index}={folder}/out{index}.npy"]
    return run(TRYST, "run", tf.io.write_graph(graph, str(folder), "graph.pb", as_text=False), *flags)


def assert_passes_through(folder, feeds, wanted, version=None):
    result = pass_through(folder, feeds, version)
    assert result.returncode == 0, result.stderr
    for index, want in enumerate(wanted):
        np.testing.assert_array_equal(np.load(folder / f"out{index}.npy"), want, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_in_every_layout(tmp_path, rng, version):
    feeds, wanted = [], []
    for dtype in (each for each in ALL_DTYPES if each not in (tf.bfloat16, tf.string)):
        for shape in [[], [0, 3], [5], [2, 3, 4]]:
            array = random_tensor(rng, dtype, shape)
            for layout in ["<C", ">C", "<F", ">F"]:
                feeds.append((dtype, array.astype(array.dtype.newbyteorder(layout[0]), order=layout[1])))
                wanted.append(array)
    assert_passes_through(tmp_path, feeds, wanted, version)


def test_npy_strings(tmp_path):
    text = np.array([["", "naïve"], ["a\0b", "😀"]])
    utf8 = np.char.encode(text, "utf-8")
    arrays = [text, text.astype(">U9", order="F"), utf8]
    assert_passes_through(tmp_path, [(tf.string, array) for array in arrays], [utf8] * len(arrays))


def test_numpys_default_types_convert_as_in_tensorflows_client(tmp_path, rng):
    reals, integers = rng.normal(size=5000), rng.integers(100, size=9)
    feeds = [(dtype, reals) for dtype in (tf.float16, tf.float32, tf.complex64)]
    feeds += [(dtype, integers) for dtype in (tf.int8, tf.uint16, tf.int32, tf.uint64, tf.float32)]
    assert_passes_through(tmp_path, feeds, [np.asarray(array, dtype.as_numpy_dtype) for dtype, array in feeds])


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.array([1, 2**31]), "element 1: 2147483648 does not fit in int32"),
        (np.array([{}]), "pickled"),
        (np.zeros(1, [("a", "i4")]), "records"),
        (np.array(["2020-01-01"], "datetime64[D]"), "'<M8[D]'"),
        (np.array(["1"]), "string values cannot become int32"),
    ],
)
def test_npy_is_refused_by_name(tmp_path, array, reason):
    result = pass_through(tmp_path, [(tf.int32, array)])
    assert result.returncode == 1
    assert re.fullmatch(rf"tryst: --feed in0: \S+/in0.npy: .*{re.escape(reason)}.*\n", result.stderr)


def test_text_that_tensorflow_wrote(tmp_path):
    @tf.function
    def squares(count):
        items = tf.TensorArray(tf.float32, count)
        for index in tf.range(count):
            items = items.write(index, tf.cast(index * index, tf.float32))
        return items.stack()

    with tf.Graph().as_default() as graph:
        tf.add(squares(tf1.placeholder(tf.int32, [], name="count")), [0.5, -np.inf, 1e-7], name="sum")
        tf.constant(["é\n\"'\\".encode(), b"\xff\0"], name="strings")
        tf.raw_ops.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.float32)
    path = tf.io.write_graph(graph.as_graph_def(add_shapes=True), str(tmp_path), "graph.pbtxt")
    assert "experimental_type" in (tmp_path / "graph.pbtxt").read_text()
    result = run(TRYST, "run", path, "--feed=count=3", "--fetch=sum", "--fetch=strings")
    assert result.stdout.splitlines() == ["sum = [0.5, -inf, 4]", r"""strings = ["é\n\"'\\", "\xff\x00"]"""], (
        result.stderr
    )


def test_the_demos_model_is_what_its_script_prints():
    assert run(sys.executable, DEMO / "make_model.py").stdout == (DEMO / "model.pbtxt").read_text()


def test_the_demo_learns():
    result = run(DEMO / "demo.sh")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.splitlines()[-1].removeprefix("accuracy = ")) >= 0.85
