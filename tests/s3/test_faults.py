"""A store that throttles, fails, lies, hangs and hangs up."""

import random
import threading

import hosts
import pytest
import tensorflow as tf
from relay import CUT, Gate, Response, error, first
from task import MIB, in_background

DATA = random.Random(1).randbytes(17 * MIB)


def lose_answer(request):
    request.forward()
    return CUT


def cut_answer(request):
    response = request.forward()
    response.cut_at = len(response.body) // 2
    return response if response.body else CUT


def fail_inside_200(request):
    has_xml = request.method == "POST" or "list-type" in request.query or "x-amz-copy-source" in request.headers
    return Response(200, b"  \n" + error(200, "InternalError").body) if has_xml else None


FAULTS = {
    "throttled": lambda _: error(503, "SlowDown"),
    "too many requests": lambda _: Response(429),
    "proxy's page": lambda _: Response(502, b"<html>Bad <b>Gateway</html>"),
    "timed out": lambda _: error(400, "RequestTimeout"),
    "cut": lambda _: CUT,
    "answer lost": lose_answer,
    "answer cut": cut_answer,
    "error inside 200": fail_inside_200,
}


def once_for_each_request(fault):
    """Makes the first attempt of each request go wrong."""
    failed = set()
    lock = threading.Lock()

    def rule(request):
        identity = (request.method, request.target, request.headers.get("range"))
        with lock:
            failed.symmetric_difference_update({identity})
            fails = identity in failed
        return fault(request) if fails else None

    return rule


@pytest.mark.parametrize("fault", FAULTS)
def test_every_request_survives_a_fault(start_task, folder, relay, fault):
    relay.rule = once_for_each_request(FAULTS[fault])
    task = start_task()
    task.write(folder / "file", DATA)
    assert task.read(folder / "file") == DATA
    task.save(folder / "part", v=1)
    task.run(
        lambda: tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=[folder / "part"], destination_prefix=folder / "all")
    )
    assert task.restore(folder / "all", "v") == [1]
    assert task.match(folder / "*") == [folder / name for name in ("all.data-00000-of-00001", "all.index", "file")]


def test_retries_are_bounded(start_task, folder, relay):
    relay.rule = lambda _: error(503, "SlowDown")
    task = start_task(AWS_MAX_ATTEMPTS=3)
    with pytest.raises(tf.errors.UnavailableError, match=r"file'.*503 SlowDown.*attempt 3"):
        task.read(folder / "file")
    assert len(relay.requests) == 3
    relay.reset()
    relay.rule = lambda _: error(403, "AccessDenied")
    with pytest.raises(tf.errors.PermissionDeniedError, match="AccessDenied"):
        task.read(folder / "file")
    assert len(relay.requests) == 1


def test_an_endpoint_that_is_down_is_named(start_task, processes, folder):
    port = processes.free_port()
    with pytest.raises(tf.errors.UnavailableError, match=f"port {port}"):
        start_task(AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", AWS_MAX_ATTEMPTS=2).read(folder / "file")


def test_a_silent_request_is_sent_again(start_task, folder, relay):
    folder.write("file", b"contents")
    gate = Gate()
    relay.rule = first(1, lambda _: True, gate)
    assert start_task(S3_REQUEST_TIMEOUT_MSEC=300).read(folder / "file") == b"contents"
    gate.open(CUT)


@pytest.mark.parametrize("stage", ["is_part", "is_completion"])
def test_a_failed_upload_is_aborted_and_changes_nothing(start_task, folder, relay, stage):
    folder.write("file", b"old")
    relay.rule = lambda request: error(403, "AccessDenied") if getattr(request, stage) else None
    with pytest.raises(tf.errors.PermissionDeniedError, match="cannot write"):
        start_task().write(folder / "file", DATA)
    assert (folder.read("file"), folder.uploads()) == (b"old", [])


def test_a_deadline_ends_reads_and_uploads(start_task, folder, relay):
    folder.write("file", DATA)
    task = start_task(S3_REQUEST_TIMEOUT_MSEC=1000 * hosts.TIMEOUT_SECONDS)
    gate = Gate()
    relay.rule = lambda request: gate(request) if request.is_part or "if-match" in request.headers else None
    with pytest.raises(tf.errors.DeadlineExceededError):
        task.read(folder / "file", seconds=0.2)
    with pytest.raises(tf.errors.DeadlineExceededError):
        task.write(folder / "new", DATA, seconds=0.5)
    hosts.wait_for(lambda: not folder.uploads(), folder.uploads)
    task.stop()  # It would wait for a request that was still going on.
    gate.open(CUT)
    assert folder.names() == ["file"]


def test_parts_and_ranges_go_side_by_side(start_task, folder, relay):
    barriers = []

    def meeting(selects):
        barrier = threading.Barrier(3, timeout=hosts.TIMEOUT_SECONDS)
        barriers.append(barrier)
        return first(3, selects, lambda request: (barrier.wait(), request.forward())[1])

    task = start_task(S3_REQUEST_TIMEOUT_MSEC=2000 * hosts.TIMEOUT_SECONDS)
    relay.rule = meeting(lambda request: request.is_part)
    task.write(folder / "file", DATA)
    relay.rule = meeting(lambda request: "if-match" in request.headers)
    assert task.read(folder / "file") == DATA
    assert not any(barrier.broken for barrier in barriers)


def test_a_slow_store_holds_up_no_other_step(start_task, folder, relay, tmp_path):
    folder.write("file", b"far")
    (tmp_path / "file").write_text("near")
    task = start_task()
    relay.rule = gate = Gate()
    reads = in_background(task.run, lambda: [tf.io.read_file(folder / ("./" * i + "file")) for i in range(20)])
    hosts.wait_for(lambda: len(relay.requests) == 20, lambda: len(relay.requests))
    assert task.read(str(tmp_path / "file")) == b"near"
    gate.open()
    assert reads.result() == [b"far"] * 20


def test_a_bucket_in_another_region_is_found(start_task, folder, relay):
    def redirect(request):
        is_right = "/eu-north-1/" in request.headers["authorization"]
        return None if is_right else Response(301, headers={"x-amz-bucket-region": "eu-north-1"})

    relay.rule = redirect
    task = start_task(AWS_REGION="us-west-2")
    task.write(folder / "file", "x")
    assert task.read(folder / "file") == b"x"
    assert len(relay.requests) == 3
