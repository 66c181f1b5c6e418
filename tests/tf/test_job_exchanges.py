"""Jobs and isolated sessions do not get each other's tensors, through collectives or the global rendezvous."""

import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import grpc
import pytest
import tensorflow as tf
from clients import Outsider, await_metric, status_of
from harness import TRYST, session_config, tf1
from submitting import FOREVER, Submitter

ops = tf.raw_ops
MEMBERS = ["/job:ps/task:0", "/job:ps/task:1"]
HOME = "worker:1"
_numbers = itertools.count(9000)


@pytest.fixture
def jobs(cluster, tmp_path):
    with closing(Submitter(cluster.target, tmp_path)) as submitter:
        yield submitter


@pytest.fixture
def key():
    return next(_numbers)


def accumulate(value):
    total = tf1.Variable(0.0)
    tf.group(total.initializer, name="init")
    tf.group(total.assign_add(tf.reduce_mean(value)), name="train")
    tf.identity(total, name="y")


def steps(count, x=0):
    return ["--init", "init", "--step", "train", "--fetch", "y", "--steps", count, "--feed", f"x={x}"]


def members(key, *devices, size=1):
    with tf.Graph().as_default() as graph:
        x, sums = tf1.placeholder(tf.float32, [], name="x"), []
        for device in devices:
            with tf.device(device):
                keys = {"group_size": 2, "group_key": key, "instance_key": 1, "ordering_token": []}
                sums.append(ops.CollectiveReduceV2(input=tf.fill([size], x), merge_op="Add", final_op="Id", **keys))
        with tf.device(devices[0]):
            accumulate(tf.identity(sums, name="sum"))
    return graph


def await_member(cluster, task):
    await_metric(cluster, task, "tryst_collectives_in_progress", 1)


@pytest.mark.parametrize("first", [0, 1])
def test_a_second_job_is_refused_and_the_first_goes_on(cluster, jobs, key, first):
    here, there = members(key, MEMBERS[first]), members(key, MEMBERS[1 - first])
    holder = jobs.submit(here, *steps(50, x=1))
    await_member(cluster, f"ps:{first}")
    assert f"group {key} belongs to job {holder}" in jobs.error(jobs.submit(here, *steps(50, x=100)))
    with cluster.session(here) as session, pytest.raises(tf.errors.FailedPreconditionError, match=holder):
        session.run("sum:0", {"x:0": 100})
    assert jobs.run(there, *steps(50, x=2)) == jobs.results(holder) == ["150"]

    later = jobs.submit(here, *steps(50, x=100))
    assert jobs.run(there, *steps(50, x=100)) == jobs.results(later) == ["10000"]


@pytest.mark.parametrize("is_isolated", [False, True])
def test_a_session_keeps_its_place_between_steps_until_it_closes(cluster, jobs, key, is_isolated):
    config = session_config()
    config.isolate_session_state = is_isolated
    config.experimental.session_metadata.name = "mine"
    graphs = [members(key, device) for device in MEMBERS]
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        sessions = [stack.enter_context(cluster.session(graph, config)) for graph in graphs]
        assert list(pool.map(lambda session: session.run("sum:0", {"x:0": 1}), sessions)) == [2, 2]
        holder = "(mine)" if is_isolated else "a session that is not isolated"
        assert holder in jobs.error(jobs.submit(graphs[0], *steps(1, x=100)))
        assert list(pool.map(lambda session: session.run("sum:0", {"x:0": 2}), sessions)) == [4, 4]
    pair = [jobs.submit(graph, *steps(1, x=100)) for graph in graphs]
    assert [jobs.results(job) for job in pair] == [["200"]] * 2


@pytest.mark.parametrize(("leaver", "size"), [(0, 1), (1, 1), (1, 100_000)])
def test_a_job_does_not_go_on_with_whoever_takes_its_partners_place(jobs, key, leaver, size):
    leaving, staying = members(key, MEMBERS[leaver], size=size), members(key, MEMBERS[1 - leaver], size=size)
    survivor = jobs.submit(staying, *steps(4, x=1))
    assert jobs.run(leaving, *steps(3, x=1)) == ["6"]
    assert "with other members" in jobs.error(jobs.submit(leaving, *steps(1, x=100)))
    assert "with other members" in jobs.error(survivor)


def test_jobs_that_hold_all_their_members_share_a_key(jobs, key):
    graph = members(key, *MEMBERS)
    endless = jobs.submit(graph, *steps(FOREVER, x=100))
    jobs.await_step(endless, 1)
    assert jobs.run(graph, *steps(200, x=1)) == ["400"]


def test_a_job_does_not_resume_apart_from_its_partners(jobs, key, tmp_path):
    here, saving = members(key, MEMBERS[0]), ["--checkpoint", tmp_path / "saved"]
    job = jobs.submit(here, *steps(2, x=1), *saving)
    assert jobs.run(members(key, MEMBERS[1]), *steps(2, x=1)) == jobs.results(job) == ["4"]
    assert "members outside the job" in jobs.refusal(here, *steps(4, x=1), *saving)


def transfer(op, key, **arguments):
    ends = {"send_device": "/job:worker/task:1", "send_device_incarnation": 0, "recv_device": ""}
    with tf1.get_default_graph()._attr_scope({"_rendezvous": tf1.AttrValue(s=b"global")}):
        return op(tensor_name=str(key), **ends, **arguments)


def take(key):
    return transfer(ops.Recv, key, tensor_type=tf.float32)


def producer(key, device="/job:ps/task:0", at_step_3=None):
    """Sends x + 1, x + 2 and so on. In its third step it first waits for what `at_step_3` builds."""
    with tf.Graph().as_default() as graph, tf.device(device):
        count = tf1.Variable(0.0)
        number = tf.identity(count.assign_add(1.0))
        if at_step_3:
            number += tf.cond(tf.equal(number, 3), lambda: 0 * at_step_3(), lambda: 0.0)
        tf.group(transfer(ops.Send, key, tensor=tf1.placeholder(tf.float32, [], name="x") + number), name="train")
        tf.group(count.initializer, name="init")
        tf.identity(count, name="y")
    return graph


def consumer(key):
    with tf.Graph().as_default() as graph, tf.device("/job:ps/task:1"):
        tf1.placeholder(tf.float32, [], name="x")
        accumulate(take(key))
    return graph


def gate(folder):
    """Gives a builder of a tensor that is not ready until the file `folder/open` exists."""
    return lambda: tf.while_loop(lambda _: tf.size(tf.io.matching_files(f"{folder}/open*")) < 1, tf.identity, [0.0])[0]


def parked_count(cluster, key):
    return sum(each.key == str(key) and not each.is_receive for each in status_of(cluster, HOME).parked)


@pytest.mark.parametrize("device", ["/job:ps/task:0", "/job:worker/task:1"])
def test_only_a_job_that_succeeds_leaves_its_tensors(cluster, jobs, key, tmp_path, device):
    jobs.run(producer(key, device), *steps(1, x=1000))
    cancelled = jobs.submit(producer(key, device, gate(tmp_path)), *steps(9, x=100))
    jobs.await_step(cancelled, 2)
    assert parked_count(cluster, key) == 3
    jobs.cancel(cancelled)
    failing = producer(key, device, lambda: tf.debugging.check_numerics(tf.math.log(0.0), "fails"))
    assert "step 3" in jobs.error(jobs.submit(failing, *steps(9, x=200)))
    jobs.run(producer(key, device), *steps(3))
    assert jobs.run(consumer(key), *steps(4)) == [str(1001 + 1 + 2 + 3)]
    assert parked_count(cluster, key) == 0


def test_a_retried_job_parks_each_tensor_once(cluster, jobs, key, tmp_path):
    job = jobs.submit(producer(key, at_step_3=gate(tmp_path)), *steps(4))
    jobs.await_step(job, 2)
    cluster.restart_task("ps:0")
    (tmp_path / "open").touch()
    assert jobs.results(job) == ["4"]
    assert parked_count(cluster, key) == 4
    assert jobs.run(consumer(key), *steps(4)) == ["10"]


def test_jobs_whose_tensors_have_passed_do_not_start_again(cluster, jobs, key, tmp_path):
    sending = jobs.submit(producer(key, at_step_3=gate(tmp_path)), *steps(4))
    taking = jobs.submit(consumer(key), *steps(4))
    jobs.await_step(taking, 2)
    for job, task in (sending, "ps:0"), (taking, "ps:1"):
        cluster.restart_task(task)
        assert "would be repeated or missing" in jobs.error(job)


@pytest.mark.parametrize(("fault", "reason"), [("restart", "has restarted"), ("reset", "has dropped tensors")])
def test_a_job_does_not_succeed_if_its_tensors_were_dropped(cluster, jobs, key, tmp_path, fault, reason):
    job = jobs.submit(producer(key, at_step_3=gate(tmp_path)), *steps(4))
    jobs.await_step(job, 2)
    if fault == "restart":
        cluster.restart_task(HOME)
    else:
        tf1.Session.reset(cluster.target)
    (tmp_path / "open").touch()
    assert reason in jobs.error(job)
    assert parked_count(cluster, key) == 0


def test_the_tensors_of_a_job_go_with_its_master(cluster, key, tmp_path):
    command = [TRYST, "master", "--cluster", cluster.spec, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as master, ExitStack() as stack:
        stack.callback(master.kill)
        jobs = Submitter(master.stdout.readline().strip(), tmp_path)
        jobs.await_step(jobs.submit(producer(key, at_step_3=gate(tmp_path)), *steps(4)), 2)
        assert parked_count(cluster, key) == 2
    await_metric(cluster, HOME, "tryst_parked_tensors", 0)
    with closing(Outsider(cluster, HOME)) as outsider:
        assert outsider.receive(str(key), seconds=0.05).code() == grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_job_that_has_parked_tensors_does_not_resume(jobs, key, tmp_path):
    graph, saving = producer(key), ["--checkpoint", tmp_path / "saved"]
    jobs.run(graph, *steps(2), *saving)
    assert "parks tensors in the global rendezvous" in jobs.refusal(graph, *steps(4), *saving)
    assert jobs.run(consumer(key), *steps(2)) == ["3"]
