"""Several hosts on one machine, as network namespaces on a bridge.

The namespaces have no names. Each lasts as long as a child of this process, so nothing is left behind however it ends.
"""

import ctypes
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TRYST = os.environ.get("TRYST", str(ROOT / "bazel-bin" / "tryst"))
TIMEOUT_SECONDS = 120

_MORTAL = ("setpriv", "--pdeathsig", "KILL")
_NEW_MOUNTS, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000

is_isolated = False


def isolate():
    """Moves this process to a network and mounts of its own, if it may. Call it before any thread starts."""
    global is_isolated  # noqa: PLW0603
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    user, group = os.geteuid(), os.getegid()
    trial = ["unshare", "--net", "--mount", *(["--map-root-user"] if user else []), "ip", "link", "add", "type", "veth"]
    if subprocess.run(trial, capture_output=True, check=False).returncode:
        return
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK | _NEW_MOUNTS | (_NEW_USERS if user else 0)):
        raise OSError(ctypes.get_errno(), "unshare")
    if user:
        for file, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", file).write_text(text)
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    is_isolated = True


def run(*command, **options):
    """Returns what the command prints, and fails with its errors unless it succeeds."""
    options.setdefault("timeout", TIMEOUT_SECONDS)
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command} ended with status {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def wait_for(condition, describe):
    """Returns the first true value of `condition()`. `describe()` says what is wrong if none comes."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)
    return value


class Processes(ExitStack):
    """Ends what it has started, at the latest when the thread that started it dies."""

    def __init__(self):
        super().__init__()
        self._log = self.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115

    def start(self, *command, **options):
        options = {"stdout": self._log, "stderr": self._log, "text": True} | options
        process = self.enter_context(subprocess.Popen([*_MORTAL, *command], **options))
        self.callback(process.kill)
        return process

    def serve(self, *command, **options):
        """Starts a server, and returns once it has printed its first line. That is the process's `target`."""
        server = self.start(*command, stdout=subprocess.PIPE, **options)
        with server.stdout:
            server.target = server.stdout.readline().strip()
        assert server.target, f"{command} did not start:\n{self.log()}"
        return server

    def free_port(self):
        """A loopback port that a server can take, again and again, but that the kernel hands to nobody else."""
        reservation = self.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        return reservation.getsockname()[1]

    def log(self):
        """The end of what they have printed."""
        self._log.seek(0)
        return self._log.read()[-8000:]


@dataclass(frozen=True)
class Host:
    ipv4: str
    ipv6: str
    enter: tuple  # The words that go before a command to run it there.

    def refuse(self, verdicts):
        """`verdicts` pairs hosts with nftables' statements for their packets. All other packets get in."""
        assert is_isolated
        rules = "".join(f"ip saddr {host.ipv4} meta l4proto tcp {verdict}\n" for host, verdict in verdicts)
        table = f"table ip faults {{ chain input {{ type filter hook input priority 0\n{rules}}}\n}}"
        run(*self.enter, "nft", "--file", "-", input=f"flush ruleset\n{table}\n")


class Network:
    """A bridge in this process's own namespace, which is the host `here`."""

    def __init__(self, processes):
        assert is_isolated
        self._processes = processes
        self._count = 0
        self._names = None
        # Without an address of its own, a bridge would change it as hosts join.
        run("ip", "link", "add", "hub", "address", "02:00:00:00:00:01", "type", "bridge")
        processes.callback(run, "ip", "link", "delete", "hub")
        self.here = self._configure("hub", ())

    def add_host(self):
        keeper = self._processes.serve("unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity")
        link = f"to{keeper.pid}"
        run("ip", "link", "add", link, "up", "master", "hub", "type", "veth", "peer", "eth0", "netns", str(keeper.pid))
        return self._configure("eth0", ("nsenter", "--net", "--target", str(keeper.pid)))

    def name_hosts(self, addresses):
        """Makes `addresses`, a map from names, the only ones that this process and its children can resolve."""
        if not self._names:
            self._names = self._processes.enter_context(tempfile.NamedTemporaryFile("w"))  # noqa: SIM115
            os.chmod(self._names.name, 0o644)
            run("mount", "--bind", self._names.name, "/etc/hosts")
            self._processes.callback(run, "umount", "/etc/hosts")
        lines = (f"{address} {name}\n" for name, address in ({"localhost": "127.0.0.1"} | addresses).items())
        Path(self._names.name).write_text("".join(lines))

    def _configure(self, link, enter):
        self._count += 1
        host = Host(f"192.0.2.{self._count}", f"2001:db8::{self._count}", enter)
        script = f"""
            link set lo up
            address add {host.ipv4}/24 dev {link}
            address add {host.ipv6}/64 dev {link} nodad
            link set {link} up
        """
        run(*enter, "ip", "-batch", "-", input=script)
        return host
