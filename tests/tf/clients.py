"""Several clients of one cluster: sessions that each have their own graph and master, and plain gRPC clients."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache

import grpc
import tensorflow as tf
from google.protobuf import descriptor_pb2, message_factory
from harness import ROOT, TIMEOUT_SECONDS, session_config, tf1

TASKS = ["ps:0", "ps:1", "worker:0", "worker:1"]  # In the order of their ranks.


def device_of(task):
    job, index = task.split(":")
    return f"/job:{job}/replica:0/task:{index}/device:CPU:0"


def address_of(cluster, task):
    job, index = task.split(":")
    return cluster.jobs[job][int(index)]


class Client:
    """A session whose nodes run on `task`. That is its master too, unless it is to outlive the task."""

    def __init__(self, cluster, task, master=None):
        self.task = task
        self.session = tf1.Session(
            f"grpc://{address_of(cluster, master or task)}", tf.Graph(), session_config(optimize=True)
        )
        self._threads = ThreadPoolExecutor(8)

    def build(self, function, *args, **kwargs):
        with self.session.graph.as_default(), tf.device(device_of(self.task)):
            return function(*args, **kwargs)

    def run(self, fetches, feeds=None, seconds=TIMEOUT_SECONDS):
        return self.session.run(fetches, feeds, tf1.RunOptions(timeout_in_ms=int(seconds * 1000)))

    def start(self, *args, **kwargs):
        """As `run`, but gives a future."""
        return self._threads.submit(self.run, *args, **kwargs)

    def close(self):
        self.session.close()
        self._threads.shutdown()


@cache
def _messages():
    command = ["protoc", "--include_imports", "--descriptor_set_out=/dev/stdout"]
    files = subprocess.check_output([*command, "proto/rendezvous.proto", "proto/status.proto"], cwd=ROOT)
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(files).file)


class Outsider:
    """A plain gRPC client of one task, which knows only Tryst's .proto files."""

    def __init__(self, cluster, task):
        self.channel = grpc.insecure_channel(address_of(cluster, task), [("grpc.max_receive_message_length", -1)])

    def start(self, method, response_type, seconds=TIMEOUT_SECONDS, **fields):
        """`method` is such as "Monitor/GetTaskStatus". Gives a future."""
        request = _messages()[f"tryst.v1.{method.split('/')[1]}Request"](**fields)
        parse = _messages()[f"tryst.v1.{response_type}"].FromString
        return self.channel.unary_unary(f"/tryst.v1.{method}", None, parse).future(request.SerializeToString(), seconds)

    def send(self, name, value):
        tensor = _messages()["tensorflow.TensorProto"].FromString(tf.make_tensor_proto(value).SerializeToString())
        return self.start("Rendezvous/Send", "SendResponse", name=name, tensor=tensor)

    def receive(self, name, **fields):
        return self.start("Rendezvous/Receive", "ReceiveResponse", name=name, **fields)

    def close(self):
        self.channel.close()


def status_of(cluster, task):
    with closing(Outsider(cluster, task)) as outsider:
        return outsider.start("Monitor/GetTaskStatus", "TaskStatus", with_metrics=True).result()


def metric(cluster, task, name):
    """The sum of a task's samples of that name."""
    return sum(sample.value for sample in status_of(cluster, task).metric if sample.name == name)


def await_metric(cluster, task, name, value):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (seen := metric(cluster, task, name)) != value:
        assert time.monotonic() < deadline, f"{name} on {task} is {seen}, not {value}"
        time.sleep(0.01)
