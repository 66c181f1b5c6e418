"""A MasterService client that writes its messages itself. TensorFlow's own takes minutes over a million nodes."""

import struct
from collections.abc import Iterable
from typing import Any

import grpc

INT32 = 3


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, value: bytes | str | int) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    payload = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def attr(name: str, kind: int, value: bytes | str | int) -> bytes:
    """`kind` is the number of a field of AttrValue."""
    return field(5, field(1, name) + field(2, field(kind, value)))


def dtype_attr(name: str, dtype: int) -> bytes:
    return attr(name, 6, dtype)


def int_tensor(value: int, *dims: int) -> bytes:
    """A TensorProto that repeats `value`."""
    shape = b"".join(field(2, field(1, size)) for size in dims)
    return field(1, INT32) + field(2, shape) + (field(7, varint(value)) if dims else field(4, struct.pack("<i", value)))


INTEGERS = dtype_attr("T", INT32)


def node(name: str, op: str, *inputs: str, attrs: bytes = INTEGERS, task: int = 0) -> bytes:
    """A node of a GraphDef, on a worker."""
    edges = b"".join(field(3, source) for source in inputs)
    return field(1, field(1, name) + field(2, op) + edges + field(4, f"/task:{task}") + attrs)


def constant(name: str, value: int, *controls: str, dims: tuple[int, ...] = (), task: int = 0) -> bytes:
    return node(
        name,
        "Const",
        *controls,
        attrs=dtype_attr("dtype", INT32) + attr("value", 8, int_tensor(value, *dims)),
        task=task,
    )


class Session:
    """Its graph has an int32 placeholder "x", which every step feeds."""

    def __init__(self, address: str, nodes: Iterable[bytes]) -> None:
        graph = node("x", "Placeholder", attrs=dtype_attr("dtype", INT32)) + b"".join(nodes)
        self._create_request = field(1, graph)
        self._channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.run_step: Any = self._channel.unary_unary("/tensorflow.MasterService/RunStep")
        self._handle = b""

    def __enter__(self) -> "Session":
        # The response is the handle's field alone, and requests have it under the same number.
        self._handle = self._channel.unary_unary("/tensorflow.MasterService/CreateSession")(self._create_request)
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.unary_unary("/tensorflow.MasterService/CloseSession")(self._handle)
        self._channel.close()

    def request(self, fetch: str, x: int = 1) -> bytes:
        return self._handle + field(2, field(1, "x") + field(2, int_tensor(x))) + field(3, fetch)

    def run(self, fetch: str, x: int = 1) -> None:
        self.run_step(self.request(fetch, x))
