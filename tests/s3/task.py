"""One `tryst worker`, and the graphs that the tests of S3 run on it."""

import os
from concurrent.futures import ThreadPoolExecutor

import hosts
import tensorflow as tf

tf1 = tf.compat.v1

MIB = 1 << 20


class Task:
    def __init__(self, processes, flags, variables):
        self.address = f"127.0.0.1:{processes.free_port()}"
        self.target = f"grpc://{self.address}"
        self.log = processes.log
        environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
        command = (hosts.TRYST, "worker", "--cluster", f"worker={self.address}", "--task", "worker:0", *flags)
        self.process = processes.serve(*command, env=environment)

    def session(self, graph=None, seconds=hosts.TIMEOUT_SECONDS):
        config = tf1.ConfigProto(isolate_session_state=True, operation_timeout_in_ms=int(seconds * 1000))
        return tf1.Session(self.target, graph, config)

    def run(self, build, seconds=hosts.TIMEOUT_SECONDS):
        """Runs what `build()` returns, in a graph of its own."""
        with tf.Graph().as_default(), self.session() as session:
            return session.run(build(), options=tf1.RunOptions(timeout_in_ms=int(seconds * 1000)))

    def read(self, path, **options):
        return self.run(lambda: tf.io.read_file(path), **options)

    def write(self, path, data, **options):
        self.run(lambda: tf.io.write_file(path, data), **options)

    def match(self, pattern):
        return [path.decode() for path in self.run(lambda: tf.io.matching_files(pattern))]

    def elements(self, build):
        """All elements of the dataset that `build()` returns."""
        return list(self.run(lambda: build().batch(1 << 30).get_single_element()))

    def save(self, prefix, **tensors):
        self.run(lambda: save(prefix, **tensors))

    def restore(self, prefix, *names):
        """Reads tensors of float64."""
        return self.run(
            lambda: tf.raw_ops.RestoreV2(
                prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=[tf.float64] * len(names)
            )
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Fails unless the task was killed or ends cleanly, which is how a crash or a sanitizer's report is noticed."""
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(hosts.TIMEOUT_SECONDS) == 0, self.log()


def save(prefix, **tensors):
    values = [tf.convert_to_tensor(value, tf.float64) for value in tensors.values()]
    return tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=[*tensors], shape_and_slices=[""] * len(values), tensors=values
    )


def in_background(function, *arguments, **options):
    """Returns a future."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments, **options)
    pool.shutdown(wait=False)
    return future
