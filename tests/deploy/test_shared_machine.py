"""Servers among other users, and on machines that lack descriptors, DNS or IPv6."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from clusters import COUNTED, COUNTER, COUNTING, assert_counts, tls
from hosts import TIMEOUT_SECONDS, TRYST, run, wait_for

ALICE, BOB = 4321, 4322
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
ONE_TASK = ("worker", "--task=ps:0", "--cluster=ps=127.0.0.1:1", "--listen=127.0.0.1:0")


def as_user(user):
    return "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--pdeathsig=keep"


def attempt(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=TIMEOUT_SECONDS)
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def shared():
    """A folder that all users can read, with the program and a graph."""
    if subprocess.run([*as_user(ALICE), "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs root")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(TRYST, folder / "tryst")
        shutil.copy(COUNTER, folder)
        yield folder


def count(shared, user, target):
    return attempt(*as_user(user), shared / "tryst", "run", shared / COUNTER.name, *COUNTING[1:], "--target", target)


def serve_locally(processes, shared, *flags):
    return processes.serve(*as_user(ALICE), shared / "tryst", "local", "--ps=2", *flags).target


def assert_refused(errors):
    assert all(way_out in errors for way_out in ("--allow-user NAME", "TLS", "--insecure")), errors


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_server_serves_its_own_user_and_root(processes, shared, host):
    target = serve_locally(processes, shared, f"--listen={host}:0")
    assert count(shared, ALICE, target) == COUNTED
    assert count(shared, 0, target) == COUNTED
    assert_refused(count(shared, BOB, target))
    assert f"refused a connection, since it belongs to user {BOB}" in processes.log()


@pytest.mark.parametrize("flag", [f"--allow-user={BOB}", "--insecure"])
def test_the_ways_out_let_another_user_in(processes, shared, flag):
    assert count(shared, BOB, serve_locally(processes, shared, flag)) == COUNTED


def test_a_gateway_does_not_lend_its_certificate(processes, shared):
    certs = shared / "certs"
    run(TRYST, "certs", "--cluster=ps=127.0.0.1:1", "--out", certs)
    flags = ("--cluster=ps=127.0.0.1:1", "--listen=127.0.0.1:0", "--plaintext-clients", *tls(certs, "client"))
    assert_refused(count(shared, BOB, processes.serve(TRYST, "master", *flags).target))


def test_every_service_gives_permission_denied(processes, shared):
    # In a user namespace that lacks root, root looks like every other user outside it: like "nobody".
    namespace = (*as_user(ALICE), "unshare", "--map-current-user")
    target = processes.serve(*namespace, shared / "tryst", *ONE_TASK, "--allow-user=65534").target
    assert "ps:0" in attempt(*as_user(ALICE), shared / "tryst", "status", "--target", target)
    with grpc.insecure_channel(target.removeprefix("grpc://")) as channel:
        for path in (
            "tensorflow.MasterService/ListDevices",
            "tensorflow.WorkerService/GetStatus",
            "tensorflow.eager.EagerService/CreateContext",
            "tryst.v1.Link/Connect",
            "tryst.v1.Jobs/List",
            "grpc.health.v1.Health/Check",
            "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        ):
            with pytest.raises(grpc.RpcError) as caught:
                channel.unary_unary(f"/{path}")(b"", timeout=TIMEOUT_SECONDS)
            assert caught.value.code() == grpc.StatusCode.PERMISSION_DENIED
    assert "outside this user namespace" in processes.log()


@pytest.mark.parametrize(
    ("master_flags", "task_flags", "message"),
    [
        ([f"--allow-user={BOB}"], [], "the server refuses this user"),
        ([], ["--insecure"], f"it belongs to user {BOB}"),
        ([f"--allow-user={BOB}"], [f"--allow-user={ALICE}"], COUNTED),
    ],
)
def test_a_link_needs_the_consent_of_both_ends(processes, shared, master_flags, task_flags, message):
    ps, worker = (",".join(f"127.0.0.1:{processes.free_port()}" for _ in range(2)) for _ in range(2))
    cluster = f"--cluster=ps={ps};worker={worker}"
    for task in ("ps:0", "ps:1", "worker:0", "worker:1"):
        processes.serve(*as_user(BOB), shared / "tryst", "worker", cluster, f"--task={task}", *task_flags)
    master = processes.serve(
        *as_user(ALICE), shared / "tryst", "master", cluster, "--listen=127.0.0.1:0", *master_flags
    )
    assert message in count(shared, ALICE, master.target)


def test_another_user_cannot_stand_in_as_a_stock_task(processes, shared):
    stock = grpc.server(ThreadPoolExecutor(1))  # It refuses the link as TensorFlow's server does.
    address = f"127.0.0.1:{stock.add_insecure_port('127.0.0.1:0')}"
    stock.start()
    processes.callback(stock.stop, None)
    # Root's sockets count as another user's in a namespace that lacks root.
    command = (*as_user(ALICE), "unshare", "--map-current-user", shared / "tryst", "master", "--listen=127.0.0.1:0")
    target = processes.serve(*command, f"--cluster=ps={address}").target
    graph = shared / "time.pbtxt"
    graph.write_text('node { name: "now" op: "Timestamp" }')
    graph.chmod(0o644)
    assert_refused(attempt(*as_user(ALICE), shared / "tryst", "run", graph, "--fetch=now", "--target", target))
    assert "tensorflow" not in attempt(*as_user(ALICE), shared / "tryst", "status", "--target", target)


def get(port, path, user=None):
    """The whole answer to an HTTP request. A socket belongs to the user who makes it."""
    own = os.geteuid()
    os.seteuid(own if user is None else user)
    try:
        client = socket.socket()
    finally:
        os.seteuid(own)
    with client, client.makefile() as answer:
        client.settimeout(TIMEOUT_SECONDS)
        client.connect(("127.0.0.1", port))
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return answer.read()


def test_other_users_get_health_and_metrics_but_not_the_page(processes, shared):
    port = processes.free_port()
    serve_locally(processes, shared, f"--http=127.0.0.1:{port}")
    for path, code in (("/healthz", "200"), ("/metrics", "200"), ("/", "403"), ("/status.json", "403")):
        assert get(port, path, BOB).split()[1] == code
        assert get(port, path, ALICE).split()[1] == "200"


def test_a_server_raises_its_limit_of_descriptors(processes):
    server = processes.serve("prlimit", "--nofile=100:500", TRYST, *ONE_TASK)
    assert re.search(r"Max open files +500 +500", Path(f"/proc/{server.pid}/limits").read_text())


def test_a_server_says_when_it_lacks_descriptors_and_recovers(processes):
    port = processes.free_port()
    target = processes.serve("prlimit", "--nofile=100", TRYST, "local", "--ps=2", f"--http=127.0.0.1:{port}").target
    address = target.removeprefix("grpc://")
    with grpc.insecure_channel(address) as channel:
        health = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=TIMEOUT_SECONDS)
        assert next(health) == SERVING
        with ExitStack() as burst:
            for _ in range(150):
                burst.enter_context(socket.create_connection(address.split(":")))
            assert next(health) == NOT_SERVING
            reason = "cannot accept connections: the process is near its limit of 100 open files"
            assert re.match(f"HTTP/1.. 503 .*{reason}", get(port, "/healthz"), re.DOTALL)
            assert reason in processes.log()
        assert next(health) == SERVING
    assert_counts(target)
    assert get(port, "/healthz").endswith("ok\n")
    wait_for(lambda: "accepting connections again" in processes.log(), processes.log)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_name_in_the_hosts_file_is_not_asked_of_dns(processes, network, tmp_path, address):
    for name, text in (("resolv.conf", "nameserver 127.0.0.1\n"), ("nsswitch.conf", "hosts: files dns\n")):
        (tmp_path / name).write_text(text)
        run("mount", "--bind", tmp_path / name, f"/etc/{name}")
        processes.callback(run, "umount", f"/etc/{name}")
    network.name_hosts({"node1": address})
    dns = processes.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    dns.bind(("127.0.0.1", 53))
    assert_counts(processes.serve(TRYST, "local", "--ps=2", "--listen=node1:0", "--insecure").target)
    with pytest.raises(BlockingIOError):
        dns.recv(1, socket.MSG_DONTWAIT)


def without_sockets(family, tmp_path):
    """An environment in which the kernel seems to lack a family of sockets."""
    source = f"""
        #include <errno.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int socket(int family, int type, int protocol) {{
          if (family != {int(family)}) return syscall(SYS_socket, family, type, protocol);
          errno = EAFNOSUPPORT;
          return -1;
        }}
    """
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lack.so", input=source)
    return "env", f"LD_PRELOAD={tmp_path / 'lack.so'}"


def test_the_ipv6_wildcard_works_without_ipv6(processes, network, tmp_path):
    flags = ("--ps=2", "--insecure", "--listen=[::]:2222", "--http=[::]:9090")
    processes.serve(*without_sockets(socket.AF_INET6, tmp_path), TRYST, "local", *flags)
    assert_counts("127.0.0.1:2222")
    assert get(9090, "/healthz").endswith("ok\n")


def test_the_ipv4_wildcard_does_not_open_the_page_to_ipv6(processes, network):
    processes.serve(TRYST, "local", "--ps=2", "--insecure", "--listen=0.0.0.0:2222", "--http=0.0.0.0:9090")
    assert get(9090, "/healthz").endswith("ok\n")
    assert_counts("[::1]:2222")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("::1", 9090))


def test_a_server_that_cannot_tell_users_apart_does_not_start(processes, tmp_path):
    command = (*without_sockets(socket.AF_NETLINK, tmp_path), TRYST, "local", "--ps=2")
    assert "here a server needs --insecure, or else TLS" in attempt(*command)
    assert_counts(processes.serve(*command, "--insecure").target)


def test_a_frozen_client_is_recognized_over_ipv6(processes, network):
    target = processes.serve(TRYST, "local", "--ps=2", "--listen=[::1]:0", "--heartbeat-timeout=1s").target
    client = processes.start(TRYST, "run", COUNTER, "--fetch=forever", "--target", target)

    def is_waiting():
        return "QueueDequeueV2" in run(TRYST, "status", "--target", target)

    wait_for(is_waiting, processes.log)
    client.send_signal(signal.SIGSTOP)
    wait_for(lambda: not is_waiting(), processes.log)
    assert "the client has cancelled the call" in processes.log()
