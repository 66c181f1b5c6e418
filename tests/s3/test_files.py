"""The ops that take paths, given URLs."""

import glob
import random
import time
from concurrent.futures import ThreadPoolExecutor

import hosts
import numpy as np
import pytest
import tensorflow as tf
from relay import Response
from task import MIB, tf1

ODD_NAMES = ["a b", "a+b", "a%20b", "ä/данные/数据", "q?x=1&y#z", "~!$'(),;:@=", '<&>"', "[x]*"]


def test_files_of_every_size(start_task, folder):
    task = start_task()
    for size in (0, 1, 256 << 10, (256 << 10) + 1, 5 * MIB, 8 * MIB, 8 * MIB + 1, 40 * MIB + 5):
        data = random.Random(size).randbytes(size)
        task.write(folder / "file", data)
        assert folder.read("file") == data
        assert task.read(folder / "file") == data
    assert not folder.uploads()


def test_odd_keys(start_task, folder):
    task = start_task()
    for name in ODD_NAMES:
        task.write(folder / name, name)
        assert folder.read(name) == task.read(folder / name) == name.encode()
        assert task.match(folder / (glob.escape(name) + "*")) == [folder / name]
    assert task.read(folder / "/./a b") == b"a b"


def test_bad_paths_are_named(start_task, folder):
    task = start_task()
    for path, error, words in (
        (folder / "absent", tf.errors.NotFoundError, "absent': there is no such object"),
        ("s3://no-such-bucket/key", tf.errors.NotFoundError, "NoSuchBucket"),
        (folder / "", tf.errors.FailedPreconditionError, "is a folder"),
        (folder / "../other", tf.errors.InvalidArgumentError, "must not contain '..'"),
        (folder / ("x" * 1024), tf.errors.InvalidArgumentError, "limit of 1024 bytes"),
        ("s3://user@host:1/key", tf.errors.InvalidArgumentError, "not the name of a bucket"),
    ):
        with pytest.raises(error, match=words):
            task.read(path)


def test_patterns_match_as_they_do_locally(start_task, folder, tmp_path):
    for name in ("a/1.txt", "a/2.txt", "a/deep/3.txt", "ab/1.txt", "b/1.csv", "top.txt", ".hidden"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    folder.upload(tmp_path)
    task = start_task()
    for pattern in ("*", "*/", "a", "a/", "a*/1.txt", "*/*", "*/deep", "?/[12].*", "*/*/*", "top.txt", "no/*", "a/no"):
        local = [path.replace(str(tmp_path), folder.url) for path in task.match(f"{tmp_path}/{pattern}")]
        assert task.match(folder / pattern) == local, pattern
    names = task.elements(lambda: tf.data.Dataset.list_files(folder / "a/*.txt", shuffle=False))
    assert names == [(folder / name).encode() for name in ("a/1.txt", "a/2.txt")]


def test_a_long_listing_is_paged(start_task, folder, relay):
    names = [f"{number:04} +" for number in range(1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: folder.write(name, b""), names))
    assert start_task().match(folder / "*") == [folder / name for name in names]
    assert ["continuation-token" in request.query for request in relay.requests] == [False, True]


def test_allow_path_confines_urls(start_task, folder, relay, tmp_path):
    for name in ("in/file", "inner/file", "out"):
        folder.write(name, b"x")
    task = start_task("--allow-path", folder / "in/", "--allow-path", folder / "in/deep")
    assert task.read(folder / "in/file") == b"x"
    assert task.match("s3://tests/*/*/*") == [folder / "in/file"]
    relay.reset()
    for path in (folder / "inner/file", folder / "out", folder / "in.index", "s3://other/key", str(tmp_path / "file")):
        for use in (task.read, lambda path: task.write(path, "y"), lambda path: task.save(path, v=1)):
            with pytest.raises(tf.errors.PermissionDeniedError, match="outside the folders"):
                use(path)
    assert task.match(folder / "inner/*") == []
    assert not relay.requests
    with pytest.raises(tf.errors.PermissionDeniedError):
        start_task("--allow-path", "/").read(folder / "in/file")
    assert start_task("--allow-path", "s3://tests").read("s3://tests/ready") == b"yes"


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_records_are_read_ahead(start_task, folder, relay, tmp_path, compression):
    records = [random.Random(number).randbytes(6000) for number in range(5000)]
    with tf.io.TFRecordWriter(str(tmp_path / "records"), compression) as writer:
        for record in records:
            writer.write(record)
    folder.upload(tmp_path)
    assert start_task().elements(lambda: tf.data.TFRecordDataset(folder / "records", compression)) == records
    ranges = sorted([*map(int, request.headers["range"][6:].split("-"))] for request in relay.requests)
    assert [start for start, _ in ranges] == [0] + [end + 1 for _, end in ranges[:-1]]
    assert len(ranges) < 25


def test_an_object_that_changes_under_a_reader_is_an_error(start_task, folder, relay):
    folder.write("file", b"a" * MIB)
    relay.rule = lambda request: folder.write("file", b"b" * MIB) if "if-match" in request.headers else None
    with pytest.raises(tf.errors.AbortedError, match="replaced"):
        start_task().read(folder / "file")


def test_a_server_that_ignores_ranges_is_not_believed(start_task, folder, relay):
    folder.write("file", b"a" * MIB)
    relay.rule = lambda _: Response(200, b"a" * MIB, {"etag": '"1"'})
    with pytest.raises(tf.errors.FailedPreconditionError, match="longer than what was asked for"):
        start_task().read(folder / "file")


def test_text_readers_and_vocabularies(start_task, folder):
    folder.write("words", b"zero\r\none\r\ntwo")
    folder.write("table.csv", b"1,a\n2,b\n")
    task = start_task()
    assert task.elements(lambda: tf.data.TextLineDataset(folder / "words")) == [b"zero", b"one", b"two"]
    numbers = task.elements(lambda: tf.data.experimental.CsvDataset(folder / "table.csv", [0, ""]).map(lambda n, _: n))
    assert numbers == [1, 2]
    with tf.Graph().as_default(), task.session() as session:
        table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(folder / "words", tf.string, -2, tf.int64, -1), -1
        )
        queue = tf.queue.FIFOQueue(1, tf.string, shapes=[[]])
        session.run([tf1.tables_initializer(), queue.enqueue(folder / "words")])
        assert list(session.run(table.lookup(tf.constant(["two", "six"])))) == [2, -1]
        assert session.run(tf1.TextLineReader().read(queue)[1]) == b"zero"


@pytest.mark.parametrize("method", ["cache", "snapshot"])
def test_a_second_pass_reads_what_the_first_has_kept(start_task, folder, method):
    def build():
        return getattr(tf.data.TextLineDataset(folder / "lines"), method)(folder / "kept")

    lines = [str(number).encode() for number in range(3000)]
    folder.write("lines", b"\n".join(lines))
    task = start_task()
    assert task.elements(build) == lines
    folder.remove("lines")
    assert sorted(task.elements(build)) == sorted(lines)


def test_an_abandoned_cache_leaves_nothing(start_task, folder, relay):
    task = start_task()
    task.run(
        lambda: (
            tf.data.Dataset.range(40)
            .map(lambda _: tf.zeros([MIB], tf.uint8))
            .cache(folder / "kept")
            .take(30)
            .reduce(0, lambda n, _: n + 1)
        )
    )
    task.stop()
    assert any("uploads" in request.query for request in relay.requests)
    assert (folder.names(), folder.uploads()) == ([], [])


def test_tensorflow_loads_a_saved_dataset(start_task, folder, tmp_path):
    def build():
        dataset = tf.data.Dataset.range(100)._variant_tensor
        shard = tf.function(lambda _: tf.constant(0, tf.int64)).get_concrete_function(tf.TensorSpec([], tf.int64))
        shard.add_to_graph()
        return tf.raw_ops.SaveDataset(
            input_dataset=dataset, path=folder.url, shard_func_other_args=[], shard_func=shard
        )

    start_task().run(build)
    loaded = tf.data.Dataset.load(str(folder.download(tmp_path)), tf.TensorSpec([], tf.int64))
    assert list(loaded.as_numpy_iterator()) == list(range(100))


class Summaries:
    def __init__(self, session, folder, flush_milliseconds):
        self._session = session
        self.writer = tf.raw_ops.SummaryWriter(shared_name="writer")
        session.run(
            tf.raw_ops.CreateSummaryFileWriter(
                writer=self.writer,
                logdir=folder / "",
                max_queue=10,
                flush_millis=flush_milliseconds,
                filename_suffix=".v2",
            )
        )
        self._step, self._text = tf1.placeholder(tf.int64, []), tf1.placeholder(tf.string, [])
        self._write = tf.raw_ops.WriteSummary(
            writer=self.writer, step=self._step, tensor=self._text, tag="t", summary_metadata=""
        )

    def write(self, step, size=1):
        self._session.run(self._write, {self._step: step, self._text: b"x" * size})


def stored_steps(folder, tmp_path):
    steps = []
    for path in sorted(folder.download(tmp_path).iterdir()):
        version, *events = (tf1.Event.FromString(record.numpy()) for record in tf.data.TFRecordDataset(str(path)))
        assert version.file_version == "brain.Event:2" and path.name.endswith(".v2")
        steps += [event.step for event in events]
    return steps


def test_summaries_cost_linear_time(start_task, folder, relay, tmp_path):
    with tf.Graph().as_default(), start_task().session() as session:
        summaries = Summaries(session, folder, 60000)
        for step in range(100):
            summaries.write(step, 50000)
        session.run(tf.raw_ops.FlushSummaryWriter(writer=summaries.writer))
    assert stored_steps(folder, tmp_path) == list(range(100))
    assert sum(int(request.headers["content-length"]) for request in relay.requests) < 2 * 100 * 50000


@pytest.mark.parametrize("ending", ["wait", "stop"])
def test_summaries_arrive_without_a_flush(start_task, folder, tmp_path, ending):
    task = start_task()
    with tf.Graph().as_default(), task.session() as session:
        Summaries(session, folder, 10 if ending == "wait" else 60000).write(7)
    if ending == "stop":
        task.stop()
        assert stored_steps(folder, tmp_path) == [7]
    hosts.wait_for(lambda: stored_steps(folder, tmp_path) == [7], task.log)


def test_an_upload_stays_within_the_memory_limit(start_task, folder, relay):
    relay.rule = lambda request: time.sleep(0.05) if request.is_part else None
    task = start_task("--memory-limit", "64MiB")
    task.run(
        lambda: tf.raw_ops.SaveV2(
            prefix=folder / "model", tensor_names=["v"], shape_and_slices=[""], tensors=[tf.random.uniform([12 * MIB])]
        )
    )
    assert len(folder.read("model.data-00000-of-00001")) == 48 * MIB
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"model\.data"):
        task.run(
            lambda: tf.raw_ops.SaveV2(
                prefix=folder / "model",
                tensor_names=["v"],
                shape_and_slices=[""],
                tensors=[tf.random.uniform([15 * MIB])],
            )
        )
    assert folder.names() == ["model.data-00000-of-00001", "model.index"]


def test_the_command_reads_and_writes_urls(folder, tmp_path):
    class Model(tf.Module):
        def __init__(self):
            (tmp_path / "words").write_text("a\nb\n")
            self.scale = tf.Variable([2.0, 3.0])
            self.table = tf.lookup.StaticHashTable(
                tf.lookup.TextFileInitializer(str(tmp_path / "words"), tf.string, -2, tf.int64, -1), -1
            )

        @tf.function(input_signature=[tf.TensorSpec([2], name="x")])
        def __call__(self, x):
            return {"y": x * self.scale + tf.cast(self.table.lookup(tf.constant("b")), tf.float32)}

    model = Model()
    tf.saved_model.save(model, str(tmp_path / "upload/model"), model.__call__)
    np.save(tmp_path / "upload/x.npy", np.float32([10, 100]))
    folder.upload(tmp_path / "upload")
    for path, flags in (("model", ()), ("model/", ("--shared-files",)), ("model/saved_model.pb", ())):
        hosts.run(
            hosts.TRYST,
            "run",
            folder / path,
            "--feed",
            f"x={folder / 'x.npy'}",
            "--fetch",
            f"y={folder / 'y.npy'}",
            *flags,
        )
        assert list(np.load(folder.download(tmp_path / "download") / "y.npy")) == [21, 301]
        folder.remove("y.npy")
