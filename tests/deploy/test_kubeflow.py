"""deploy/kubeflow/tfjob.yaml. The test starts its pods as Kubeflow's operator would, and checks their exit statuses.

The operator makes a pod again if its status is 128 or more, and otherwise takes the chief's status for the TFJob's.
"""

import json
import os
import re
import shutil
import signal

import pytest
import yaml
from clusters import COUNTER
from hosts import ROOT, TRYST, run, wait_for

SPEC = yaml.safe_load((ROOT / "deploy/kubeflow/tfjob.yaml").read_text())["spec"]
REPLICAS = {job.lower(): replicas for job, replicas in SPEC["tfReplicaSpecs"].items()}
CLUSTER = {
    job: [f"train-{job}-{index}.tryst.svc:2222" for index in range(replicas["replicas"])]
    for job, replicas in REPLICAS.items()
}
SERVERS = [(job, index) for job in ("ps", "worker") for index in range(len(CLUSTER[job]))]
STOPPED = 143


@pytest.fixture
def start_pod(processes, network, tmp_path):
    addresses = {}
    network.name_hosts(addresses)
    paths = {"/etc/tryst": tmp_path / "certs", "/var/lib/tryst": tmp_path / "volume", "/usr/share/datasets": tmp_path}
    (tmp_path / "volume").mkdir()
    (tmp_path / "tryst").symlink_to(shutil.which(TRYST))
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    spec = ";".join(f"{job}={','.join(tasks)}" for job, tasks in CLUSTER.items())
    run(TRYST, "certs", "--cluster", spec, "--master-host=train-chief-0.tryst.svc", "--out", paths["/etc/tryst"])

    def start(job, index, *arguments):
        (container,) = REPLICAS[job]["template"]["spec"]["containers"]
        words = [*container.get("command", ["tryst"]), *map(str, arguments or container["args"])]
        words = [re.sub("|".join(paths), lambda match: str(paths[match[0]]), word) for word in words]
        config = {"cluster": CLUSTER, "task": {"type": job, "index": index}, "environment": "cloud"}
        host = network.add_host()
        addresses[CLUSTER[job][index].removesuffix(":2222")] = host.ipv4
        network.name_hosts(addresses)
        launch = processes.start if job == "chief" else processes.serve
        alone = ("unshare", "--pid", "--kill-child")  # As in a container, the rest ends with the first process.
        return launch(*host.enter, *alone, *words, env=environment | {"TF_CONFIG": json.dumps(config)})

    return start


def evict(pod):
    with open(f"/proc/{pod.pid}/task/{pod.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGTERM)
    return pod.wait(60)


def test_a_tfjob_outlives_evictions_and_ends_with_its_work(start_pod, processes, tmp_path):
    assert {replicas["restartPolicy"] for replicas in REPLICAS.values()} == {"ExitCode"}
    job = (COUNTER, "--feed=amount=3", "--init=init", "--step=step", "--fetch=read", "--checkpoint-every=100")
    chief = start_pod("chief", 0, *job, "--steps=1000000000")
    wait_for((tmp_path / "volume/checkpoints").exists, processes.log)
    servers = {task: start_pod(*task) for task in SERVERS}

    def saved_steps():
        return max((int(path.stem.split("-")[1]) for path in tmp_path.glob("volume/checkpoints/*.index")), default=0)

    wait_for(saved_steps, processes.log)
    assert evict(servers["worker", 0]) == STOPPED
    before = saved_steps()
    start_pod("worker", 0)
    wait_for(lambda: saved_steps() > before + 100, processes.log)
    assert evict(chief) == STOPPED

    steps = saved_steps() + 50
    assert start_pod("chief", 0, *job, f"--steps={steps}").wait(60) == 0, processes.log()
    assert f"read = {6 * steps}\n" in processes.log()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [((), "does not exist"), (("--init=init", "--steps=1000000000", "--timeout=50ms"), "failed")],
)
def test_a_tfjob_fails_with_its_job(start_pod, processes, flags, cause):
    for task in SERVERS:
        start_pod(*task)
    assert start_pod("chief", 0, COUNTER, "--feed=amount=3", "--step=step", *flags).wait(60) == 1
    assert re.search(f"^tryst: .*{cause}", processes.log(), re.MULTILINE), processes.log()
