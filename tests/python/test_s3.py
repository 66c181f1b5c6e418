"""The wheel's own libcurl and Expat, against a stand-in for a store. tests/s3 tests the rest with a real one."""

import http.server
import os
import re
import ssl
import subprocess
import sys
import threading

import graphs
import pytest

SCRIPT = """
import tryst
try:
    print(tryst.load("s3://bucket/graph.pbtxt").run(fetch="five")["five"])
    tryst.load("s3://bucket/secret.pbtxt")
except tryst.Error as error:
    print(error.code.name, error)
print(*sorted({word for word in open("/proc/self/maps").read().split() if "libcurl" in word}))
"""


class Store(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answers = {
            "/bucket": (200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"),
            "/bucket/graph.pbtxt": (200, graphs.ON_WORKER_1),
        }
        code, body = answers.get(self.path.partition("?")[0], (403, b"<Error><Code>AccessDenied</Code></Error>"))
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")) if code == 200 else None
        self.send_response(206 if wanted else code)
        if wanted:
            first, last = int(wanted[1]), min(int(wanted[2]), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def load_with_authority_at(tmp_path):
    """Runs the script with an /etc that has nothing but the store's authority, at the given path."""
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs a mount namespace")
    certs = [sys.executable, "-m", "tryst", "certs", "--cluster", "worker=127.0.0.1:1", "--out", tmp_path]
    subprocess.run(certs, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "worker-0.pem", tmp_path / "worker-0.key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Store) as store:
        store.socket = tls.wrap_socket(store.socket, server_side=True)
        threading.Thread(target=store.serve_forever, args=[0.01]).start()
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.environ["PYTHONPATH"],
            "AWS_ENDPOINT_URL": f"https://127.0.0.1:{store.server_port}",
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "key",
        }
        script = 'mount -t tmpfs none /etc && install -D "$0" "$1" && exec "$2" -c "$3"'
        command = ["unshare", "--mount", "sh", "-c", script, tmp_path / "ca.pem"]
        yield lambda path: subprocess.check_output([*command, path, sys.executable, SCRIPT], env=environment, text=True)
        store.shutdown()


@pytest.mark.parametrize(
    "path",
    [
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem",
    ],
)
def test_the_machine_s_authorities_are_trusted(load_with_authority_at, path):
    five, refusal, library = load_with_authority_at(path).splitlines()
    assert five == "5"
    assert refusal.startswith("PERMISSION_DENIED")
    assert library.endswith("/tryst/lib/tryst-libcurl.so.4") and " " not in library


def test_no_others_are(load_with_authority_at):
    assert load_with_authority_at("/etc/elsewhere.pem").startswith("FAILED_PRECONDITION")
