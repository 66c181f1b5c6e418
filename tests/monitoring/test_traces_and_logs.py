"""`tryst run --trace`, and what servers write to standard error."""

import json
import re
import subprocess

import grpc
import pytest
from hosts import TIMEOUT_SECONDS, TRYST, run, wait_for
from observed import GRAPH, HOSTILE, PS, TRAINING, WORKER, Server, failure_of


@pytest.mark.parametrize("is_embedded", [True, False])
def test_a_trace_has_all_tasks_and_arrows_between_them(processes, tmp_path, is_embedded):
    target = [] if is_embedded else ["--target", Server(processes, "local").address]
    run(TRYST, "run", *TRAINING, "--steps=3", "--trace", tmp_path / "trace.json", *target)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tasks = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    slices = [event for event in events if event["ph"] == "X"]
    nodes = {(tasks[event["pid"]], event["name"]): event for event in slices}

    read, change, loss = nodes[PS, "read"], nodes[WORKER, "change"], nodes[WORKER, "loss"]
    assert read["ts"] + read["dur"] < change["ts"] < nodes[PS, "train"]["ts"]
    assert (change["cat"], change["args"]["output_bytes"], loss["args"]["output_bytes"]) == ("Mul", 4 * 4096, 4)
    assert max(event["args"]["bytes"] for event in events if event["ph"] == "C") >= 4 * 4096
    arrival = nodes[WORKER, "read/_recv"]["ts"] + nodes[WORKER, "read/_recv"]["dur"]
    for node in (change, loss):
        assert node["ts"] - node["args"]["scheduling_delay_us"] == pytest.approx(arrival, abs=0.01)

    def slice_at(end):
        (name,) = [s["name"] for s in slices if s["tid"] == end["tid"] and s["ts"] <= end["ts"] <= s["ts"] + s["dur"]]
        return tasks[end["pid"]], name

    starts, ends = ({event["id"]: event for event in events if event["ph"] == phase} for phase in "sf")
    assert {(slice_at(starts[arrow]), slice_at(ends[arrow])) for arrow in starts | ends} == {
        ((PS, "read/_send"), (WORKER, "read/_recv")),
        ((WORKER, "change/_send"), (PS, "change/_recv")),
    }


def fail_a_step(server, tmp_path):
    """In a session that has a hostile name."""
    graph = tmp_path / f"{HOSTILE}.pbtxt"
    graph.symlink_to(GRAPH)
    failure_of("run", graph, "--init=init", "--fetch=broken", "--target", server.address)


def test_a_failed_step_is_one_line_with_its_task_step_and_session(processes, tmp_path):
    server = Server(processes, "local")
    fail_a_step(server, tmp_path)
    lines = server.log().splitlines()
    assert all(
        re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z (info|warning) (master|/job:\S+) ", line) for line in lines
    )
    name = re.escape(r'"<img src=x onerror=\"document.title=1\">\\ \x1b[31m\nπ.pbtxt"')
    assert re.search(
        rf"warning master step=\d+ session={name} the step failed with INVALID_ARGUMENT: .*broken", server.log()
    )
    assert f"info {PS} serving on 127.0.0.1:" in server.log()


def test_json_logs_have_the_same_fields_and_a_level_filters_them(processes, tmp_path):
    server = Server(processes, "local", "--log-format=json", "--log-level=warning")
    fail_a_step(server, tmp_path)
    (event,) = map(json.loads, server.log().splitlines())
    assert list(event) == ["time", "level", "task", "step", "session", "message"]
    assert (event["level"], event["task"], event["session"]) == ("warning", "master", f"{HOSTILE}.pbtxt")
    assert "--log-format" in failure_of("local", "--log-format=xml")
    assert "--log-level" in failure_of("local", "--log-level=loud")


def test_a_lost_task_is_logged(processes):
    addresses = [f"127.0.0.1:{processes.free_port()}" for _ in range(3)]
    spec = f"ps={addresses[0]};worker={addresses[1]},{addresses[2]}"
    ps, worker = (Server(processes, "worker", "--cluster", spec, "--task", task) for task in ("ps:0", "worker:1"))
    worker.tryst("run", *TRAINING)
    ps.process.kill()
    wait_for(lambda: f"info {WORKER} lost the link to {ps.address}" in worker.log(), worker.log)


def test_a_log_that_nobody_reads_stalls_no_server(processes):
    server = processes.serve(TRYST, "local", "--log-level=debug", "--ps=0", "--workers=1", stderr=subprocess.PIPE)
    with grpc.insecure_channel(server.target.removeprefix("grpc://")) as channel:
        create = channel.unary_unary("/tensorflow.MasterService/CreateSession")
        for _ in range(1500):  # More than a pipe holds.
            create(b"", timeout=TIMEOUT_SECONDS)
        for _ in range(500):
            server.stderr.readline()
        create(b"", timeout=TIMEOUT_SECONDS)
    server.terminate()
    assert re.search(r"\d+ lines were dropped", server.stderr.read())
