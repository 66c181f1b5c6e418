"""Times reads and writes of an object store, beside Amazon's boto3 on the same objects.

Usage: storage.py s3://BUCKET/FOLDER, with the store's variables set. It removes what it has written there.
"""

import argparse
import io
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import boto3
import servers
import tensorflow as tf

MIB = 1 << 20
SMALL_COUNT, SMALL_SIZE, RECORD_SIZE = 500, 100 << 10, 64 << 10
CLOCK_TICKS = os.sysconf("SC_CLK_TCK")


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / CLOCK_TICKS


def compare(name: str, size: int, pid: int, own: Callable[[], object], peer: Callable[[], object]) -> None:
    rounds = 3
    own()
    used = [0.0, 0.0]

    def counted(index: int, call: Callable[[], object], process: int) -> Callable[[], None]:
        def run() -> None:
            before = processor_seconds(process)
            call()
            used[index] += processor_seconds(process) - before

        return run

    times = servers.milliseconds_each([counted(0, own, pid), counted(1, peer, os.getpid())], rounds, seconds=0)
    servers.print_row(name, *(size / time / 1e3 for time in times), *(total / rounds / (size / 1e9) for total in used))


def records_of(data: bytes) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name) as writer:
            for start in range(0, len(data), RECORD_SIZE):
                writer.write(data[start : start + RECORD_SIZE])
        return file.read()


def measure(url: str, size: int, cluster: servers.Cluster, session: tf.compat.v1.Session) -> None:
    bucket, _, folder = url.removeprefix("s3://").partition("/")
    client = boto3.client("s3")
    data = os.urandom(size)
    small = [f"{folder}/small/{number}" for number in range(SMALL_COUNT)]

    def download(name: str) -> None:
        with open(os.devnull, "wb") as sink:
            client.download_fileobj(bucket, f"{folder}/{name}", sink)

    def download_small() -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda key: client.get_object(Bucket=bucket, Key=key)["Body"].read(), small))

    def step(operation: object) -> Callable[[], object]:
        return lambda: session.run(operation)

    def drain(dataset: tf.data.Dataset) -> Callable[[], object]:
        return step(dataset.reduce(0, lambda count, _: count + 1))

    variable = tf.Variable(tf.random.uniform([size // 4]))
    session.run(variable.initializer)
    listing = {"prefix": f"{url}/model", "tensor_names": ["v"], "shape_and_slices": [""]}
    save = step(tf.raw_ops.SaveV2(**listing, tensors=[variable]))
    restore = step(variable.assign(tf.raw_ops.RestoreV2(**listing, dtypes=[tf.float32])[0], read_value=False))
    files = tf.data.Dataset.from_tensor_slices([f"s3://{bucket}/{key}" for key in small])
    pid = cluster.pids[0]
    servers.print_heading("", "Tryst, MB/s", "boto3, MB/s", "Tryst, CPU s/GB", "boto3, CPU s/GB")
    try:
        compare(
            "save a checkpoint",
            size,
            pid,
            save,
            lambda: client.upload_fileobj(io.BytesIO(data), bucket, f"{folder}/plain"),
        )
        compare("restore it", size, pid, restore, lambda: download("plain"))
        client.upload_fileobj(io.BytesIO(records_of(data)), bucket, f"{folder}/records")
        compare(
            "read one TFRecord file",
            size,
            pid,
            drain(tf.data.TFRecordDataset(f"{url}/records")),
            lambda: download("records"),
        )
        for key in small:
            client.put_object(Bucket=bucket, Key=key, Body=data[:SMALL_SIZE])
        read_small = drain(files.map(tf.io.read_file, num_parallel_calls=8))
        compare(f"read {SMALL_COUNT} files of 100 KiB", SMALL_COUNT * SMALL_SIZE, pid, read_small, download_small)
    finally:
        for entry in client.list_objects_v2(Bucket=bucket, Prefix=f"{folder}/").get("Contents", []):
            client.delete_object(Bucket=bucket, Key=entry["Key"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--mebibytes", type=int, default=256)
    arguments = parser.parse_args()
    url = f"{arguments.folder.rstrip('/')}/tryst-bench-{os.urandom(8).hex()}"
    with servers.start(0, 1) as cluster, tf.Graph().as_default(), tf.compat.v1.Session(cluster.target) as session:
        measure(url, arguments.mebibytes * MIB, cluster, session)


if __name__ == "__main__":
    main()
