"""Submits a job with plain grpcio, follows it, and prints its result. It needs neither TensorFlow nor libtryst.

    tryst local --ps 2 --workers 2 --listen 127.0.0.1:2220 &
    python examples/python/submit_job.py 127.0.0.1:2220

It needs the Python packages grpcio and protobuf, and `protoc`.
"""

import argparse
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOT = Path(__file__).resolve().parents[2]


class Jobs:
    """The service tryst.v1.Jobs: `jobs.call("Get", id=...)` makes the request from its keyword arguments.

    The messages have a pool of their own. Modules from `protoc --python_out` would do as well, except in a process
    that imports TensorFlow, which declares some of the same messages.
    """

    def __init__(self, channel: grpc.Channel) -> None:
        command = ["protoc", "--include_imports", "--descriptor_set_out=/dev/stdout", "proto/jobs.proto"]
        files = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command, cwd=ROOT))
        pool = descriptor_pool.DescriptorPool()
        for file in files.file:
            pool.Add(file)
        self._service = pool.FindServiceByName("tryst.v1.Jobs")
        self._channel = channel

    def call(self, name: str, /, **fields: Any) -> Any:
        method = self._service.methods_by_name[name]
        request = message_factory.GetMessageClass(method.input_type)
        response = message_factory.GetMessageClass(method.output_type)
        make_stub = self._channel.unary_stream if name == "Watch" else self._channel.unary_unary
        stub = make_stub(f"/{self._service.full_name}/{name}", request.SerializeToString, response.FromString)
        return stub(request(**fields))


def train(jobs: Jobs, steps: int) -> None:
    spec = {
        "name": "fashion-mnist",
        "graph_text": (ROOT / "examples/fashion_mnist/model.pbtxt").read_text(),
        "feed": [{"name": "learning_rate", "literal": "0.002"}],
        "init": ["init"],
        "step": ["train"],
        "steps": steps,
        "report": ["loss"],
        "fetch": ["accuracy"],
    }
    # Sent again with the same request id, as after a lost answer, this would give the same job.
    job = jobs.call("Submit", spec=spec, request_id=str(uuid.uuid4()))
    for news in jobs.call("Watch", id=job.id):
        if news.step:
            print(f"step {news.step}/{news.steps}  loss {news.report[0].value:.4f}", file=sys.stderr)
    job = jobs.call("Get", id=job.id)
    if job.state != job.SUCCEEDED:
        sys.exit(f"job {job.id}: {job.error}")
    for result in job.result:
        print(result.name, "=", result.text)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains the demo's model as a job.")
    parser.add_argument("target", help="HOST:PORT of a master with two ps and two workers")
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    with grpc.insecure_channel(arguments.target.removeprefix("grpc://")) as channel:
        try:
            train(Jobs(channel), arguments.steps)
        except grpc.RpcError as error:
            sys.exit(f"{arguments.target}: {error.details()}")


if __name__ == "__main__":
    main()
