"""A link that breaks just after a tensor has crossed it does not make the tensor arrive twice."""

import select
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import tensorflow as tf
from clients import Outsider, await_metric, status_of
from harness import TIMEOUT_SECONDS, TRYST, tf1


class Relay:
    """Passes connections on to `target`. From `is_deaf` until the next connection, it drops what goes there."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.target = None
        self.is_deaf = False
        self._partners = {}
        self._inward = set()
        self._is_closing = False
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while not self._is_closing:
            for ready in select.select([self._listener, *self._partners], [], [], 0.02)[0]:
                if ready is self._listener:
                    near, far = ready.accept()[0], socket.create_connection(self.target)
                    self._partners |= {near: far, far: near}
                    self._inward.add(near)
                    self.is_deaf = False
                elif ready in self._partners:
                    self._pass_on(ready)

    def _pass_on(self, source):
        try:
            data = source.recv(1 << 16)
            if not (self.is_deaf and source in self._inward):
                self._partners[source].sendall(data)
        except OSError:
            data = b""
        if not data:
            self._drop(source)

    def _drop(self, source):
        partner = self._partners.pop(source)
        del self._partners[partner]
        self._inward -= {source, partner}
        source.close()
        partner.close()

    def cut(self):
        for near in list(self._inward):
            near.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._is_closing = True
        self._thread.join()
        for each in self._listener, *self._partners:
            each.close()


def test_a_tensor_whose_receipt_was_lost_is_not_received_again():
    with ExitStack() as stack:
        relay = stack.enter_context(closing(Relay()))

        def start(task):
            spec = f"home={relay.address};taker=127.0.0.1:1"
            command = [TRYST, "worker", "--cluster", spec, "--task", task, "--listen", "127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return process.stdout.readline().strip().removeprefix("grpc://")

        cluster = SimpleNamespace(jobs={"home": [start("home:0")], "taker": [start("taker:0")]})
        relay.target = ("127.0.0.1", int(cluster.jobs["home"][0].split(":")[1]))
        home = stack.enter_context(closing(Outsider(cluster, "home:0")))
        with tf.Graph().as_default() as graph, tf.device("/job:taker"):
            ends = {"send_device": "/job:home/task:0", "send_device_incarnation": 0, "recv_device": ""}
            with graph._attr_scope({"_rendezvous": tf1.AttrValue(s=b"global")}):
                taken = tf.raw_ops.Recv(tensor_type=tf.int32, tensor_name="x", **ends)
        config = tf1.ConfigProto(device_filters=["/job:taker"], operation_timeout_in_ms=TIMEOUT_SECONDS * 1000)
        session = stack.enter_context(tf1.Session(f"grpc://{cluster.jobs['taker'][0]}", graph, config))

        first = stack.enter_context(ThreadPoolExecutor()).submit(session.run, taken)
        while not (status_of(cluster, "home:0").parked or first.done()):
            time.sleep(0.005)
        relay.is_deaf = True
        for value in 1, 2:
            home.send("x", value).result()
        assert first.result() == 1
        relay.cut()
        while True:
            with suppress(tf.errors.UnavailableError):  # The taker may not have noticed the cut yet.
                assert session.run(taken) == 2
                break
        await_metric(cluster, "home:0", "tryst_parked_tensors", 0)
