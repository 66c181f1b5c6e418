"""Real clusters from schedulers' variables, host names and IPv6. tests/cli/schedulers_test.c has the fine points."""

import ctypes
import json
import os
import subprocess

from clusters import assert_counts, tls
from hosts import ROOT, TRYST, run, wait_for

TASKS = [("ps", 0), ("ps", 1), ("worker", 0), ("worker", 1)]


def tf_config(job=None, index=0, **fields):
    task = {"task": {"type": job, "index": index}} if job else {}
    return os.environ | {"TF_CONFIG": json.dumps(fields | task)}


def test_kubeflows_names_need_not_resolve_when_a_task_starts(processes, network, tmp_path):
    tasks = [*TASKS, ("chief", 0), ("evaluator", 0)]
    names = {task: "train-{}-{}.default.svc".format(*task) for task in tasks}
    cluster = {job: [f"{name}:2222" for task, name in names.items() if task[0] == job] for job, _ in tasks}
    network.name_hosts({})
    run(TRYST, "certs", "--out", tmp_path, env=tf_config(cluster=cluster))
    pods = {task: network.add_host() for task in tasks}
    for task, pod in pods.items():
        environment = tf_config(*task, cluster=cluster, environment="cloud")
        processes.serve(*pod.enter, TRYST, "worker", *tls(tmp_path, "{task}"), env=environment)
    network.name_hosts({names[task]: pod.ipv4 for task, pod in pods.items()})
    assert_counts(cluster["chief"][0], *tls(tmp_path, "client"))
    assert_counts(cluster["evaluator"][0], *tls(tmp_path, "client"))


def test_tf_config_does_not_lift_the_rule_on_listening(network):
    environment = tf_config("ps", cluster={"ps": ["somewhere:2222"]})
    done = subprocess.run([TRYST, "worker"], env=environment, capture_output=True, text=True, check=False, timeout=60)
    assert done.returncode == 1
    assert "refusing to listen on [::]:2222 without TLS" in done.stderr


def test_tasks_that_know_only_themselves_serve_a_master_that_knows_all(processes):
    cluster = {job: [f"127.0.0.1:{processes.free_port()}" for _ in range(2)] for job in ("ps", "worker")}
    for index in range(2):
        own_ps = {"worker": {}, "ps": [cluster["ps"][index]]}
        processes.serve(TRYST, "worker", env=tf_config("ps", index, sparseCluster=own_ps))
        own_worker = {"worker": {index: cluster["worker"][index]}}
        processes.serve(TRYST, "worker", env=tf_config("worker", index, cluster=own_worker))
    assert_counts(processes.serve(TRYST, "master", "--listen=127.0.0.1:0", env=tf_config(cluster=cluster)).target)


def test_a_master_leaves_the_evaluator_alone(processes, tmp_path):
    cluster = {job: {7: f"127.0.0.1:{processes.free_port()}"} for job in ("evaluator", "ps", "worker")}
    processes.serve(TRYST, "worker", env=tf_config("worker", 7, cluster=cluster))
    master = processes.serve(TRYST, "master", "--listen=127.0.0.1:0", env=tf_config(cluster=cluster))
    graph = tmp_path / "anywhere.pbtxt"
    graph.write_text('node { name: "nothing" op: "NoOp" }')
    run(TRYST, "run", graph, "--target", master.target, "--step=nothing")


def test_slurms_tasks_find_each_other_across_nodes(processes, network):
    nodes = {"node09": network.add_host(), "node10": network.add_host()}
    network.name_hosts({name: node.ipv4 for name, node in nodes.items()})
    step = os.environ | {"SLURM_STEP_NODELIST": "node[09-10]", "SLURM_STEP_TASKS_PER_NODE": "3,1"}
    for rank, node in enumerate([nodes["node09"]] * 3 + [nodes["node10"]]):
        environment = step | {"SLURM_PROCID": str(rank)}
        processes.serve(*node.enter, TRYST, "worker", "--slurm-jobs=ps=2,worker", "--insecure", env=environment)
    assert_counts("node10:8888")


def test_a_task_that_comes_back_at_another_address_is_found_again(processes, network):
    spec = "ps=ps0:1,ps1:1;worker=worker0:1,worker1:1"
    addresses, servers = {}, {}

    def start(job, index, family):
        host = network.add_host()
        addresses[f"{job}{index}"] = getattr(host, family)
        network.name_hosts(addresses)
        flags = ("--cluster", spec, f"--task={job}:{index}", "--insecure")
        servers[job, index] = processes.serve(*host.enter, TRYST, "worker", *flags)

    for task in TASKS:
        start(*task, "ipv4")
    assert_counts("worker0:1")
    for family in ("ipv4", "ipv6"):
        servers["ps", 1].kill()
        servers["ps", 1].wait()
        start("ps", 1, family)
        assert_counts("worker0:1")


def test_a_client_of_the_library_follows_its_master(processes, network):
    not_found = 5
    library = ctypes.CDLL(ROOT / "bazel-bin/libtryst.so")
    library.tryst_connect.restype = library.tryst_job_get.restype = ctypes.c_void_p
    client = ctypes.c_void_p()
    assert not library.tryst_connect(b"master:1", None, ctypes.byref(client))
    processes.callback(library.tryst_client_destroy, client)

    def is_answered():
        job = ctypes.byref(ctypes.c_void_p())
        status = ctypes.c_void_p(library.tryst_job_get(client, b"none", None, ctypes.c_int64(60_000), job))
        code = library.tryst_status_code(status)
        library.tryst_status_free(status)
        return code == not_found

    for _ in range(2):
        host = network.add_host()
        network.name_hosts({"master": host.ipv4})
        master = processes.serve(*host.enter, TRYST, "worker", "--cluster=a=master:1", "--task=a:0", "--insecure")
        wait_for(is_answered, processes.log)
        master.kill()
        master.wait()
        assert not is_answered()


def test_ipv6_addresses_work_with_tls(processes, network, tmp_path):
    machines = {task: network.add_host() for task in TASKS}
    spec = "ps=[{}]:1,[{}]:1;worker=[{}]:1,[{}]:1".format(*(host.ipv6 for host in machines.values()))
    run(TRYST, "certs", "--cluster", spec, "--out", tmp_path)
    for (job, index), host in machines.items():
        processes.serve(
            *host.enter, TRYST, "worker", "--cluster", spec, f"--task={job}-{index}", *tls(tmp_path, "{task}")
        )
    master = processes.serve(TRYST, "master", "--cluster", spec, "--listen=[::1]:0", *tls(tmp_path, "master"))
    assert master.target.startswith("grpc://[::1]:")
    assert_counts(master.target, *tls(tmp_path, "client"))
