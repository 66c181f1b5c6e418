"""An HTTP relay in front of the store, which records requests and makes them go wrong.

    relay.rule = first(2, lambda request: request.method == "PUT", lambda request: error(503, "SlowDown"))

A rule gets each request and returns the response, or None to pass the request on. It may call `request.forward()`.
"""

import http.client
import http.server
import itertools
import socket
import sys
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

import hosts


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)  # Their names are in lower case.
    cut_at: int | None = None  # The connection is cut after this many bytes of the body.


CUT = Response(0)  # The connection is cut without any answer.


def error(status, code, message="made up by a test"):
    return Response(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # Their names are in lower case.
    body: bytes
    store_port: int

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def is_part(self):
        return "partNumber" in self.query

    @property
    def is_completion(self):
        return self.method == "POST" and "uploadId" in self.query

    def forward(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.store_port)
        try:
            connection.request(self.method, self.target, self.body or None, self.headers)
            answer = connection.getresponse()
            return Response(answer.status, answer.read(), {name.lower(): value for name, value in answer.getheaders()})
        finally:
            connection.close()


def first(count, selects, rule):
    """Applies a rule to the first `count` requests that `selects` is true of."""
    counter = itertools.count()
    return lambda request: rule(request) if selects(request) and next(counter) < count else None


class Gate:
    """A rule that holds requests until it is opened. It then passes them on, or gives them `response`."""

    def __init__(self):
        self._reached = threading.Event()
        self._opened = threading.Event()
        self._response = None

    def __call__(self, _request):
        self._reached.set()
        self._opened.wait(hosts.TIMEOUT_SECONDS)
        return self._response

    def is_reached(self):
        return self._reached.is_set()

    def await_request(self):
        assert self._reached.wait(hosts.TIMEOUT_SECONDS), "no request has come"

    def open(self, response=None):
        self._response = response
        self._opened.set()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        relay = self.server
        size = int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(size), relay.store_port)
        if len(request.body) < size:
            return self._cut()
        relay.requests.append(request)
        response = relay.rule(request) or request.forward()
        request.body = request.body[:1024]
        if response is CUT:
            return self._cut()
        self.send_response_only(response.status)
        length = {} if self.command == "HEAD" else {"content-length": len(response.body)}
        for name, value in (response.headers | length).items():
            if name not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body[: response.cut_at])
        return None if response.cut_at is None else self._cut()

    def _cut(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve


class Relay(http.server.ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False

    def __init__(self, store_port, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.store_port = store_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.rule = lambda _request: None
        self.requests = []

    def handle_error(self, request, client_address):
        """Tryst hangs up on requests that it has given up."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
