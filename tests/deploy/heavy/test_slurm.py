"""deploy/slurm/tryst.sbatch on a real Slurm cluster of two nodes, each in a network namespace."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from clusters import COUNTED, COUNTER, COUNTING
from hosts import ROOT, TRYST, run, wait_for

NODES = ("node1", "node2")


@pytest.fixture
def slurm(processes, network, tmp_path):
    """The environment of a user of that cluster."""
    if Path("/proc/self/setgroups").read_text().strip() == "deny":
        pytest.skip("slurmd needs root")
    nodes = {name: network.add_host() for name in NODES}
    network.name_hosts({"head": network.here.ipv4} | {name: node.ipv4 for name, node in nodes.items()})
    folder = tmp_path / "slurm"
    for name in NODES:
        (folder / name).mkdir(parents=True)
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost=head
        SlurmUser=root
        AuthType=auth/munge
        AuthInfo=socket={folder}/munge
        StateSaveLocation={folder}
        SlurmctldPidFile={folder}/head.pid
        SlurmdPidFile={folder}/%n.pid
        SlurmdSpoolDir={folder}/%n
        ProctrackType=proctrack/linuxproc
        MpiDefault=none
        MailProg=/bin/true
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides
        NodeName=node[1-2] CPUs=2
        PartitionName=all Nodes=ALL Default=YES
    """)
    (folder / "tryst").symlink_to(shutil.which(TRYST))
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{folder}:{os.environ['PATH']}"}

    run("mungekey", "--create", f"--keyfile={folder}/key")
    files = (f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "seed"))
    processes.start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
    wait_for((folder / "munge").exists, processes.log)
    for name, host, daemon in [("head", network.here, "slurmctld"), *((name, nodes[name], "slurmd") for name in nodes)]:
        # With a process namespace of its own, a daemon takes all that it has started along when it ends.
        alone = ("unshare", "--uts", "--pid", "--mount-proc", "--kill-child")
        processes.start(*host.enter, *alone, "sh", "-c", f"hostname {name}; {daemon} -D", env=environment)
    wait_for(lambda: run("sinfo", "--noheader", "--format=%D %t", env=environment) == "2 idle\n", processes.log)
    return environment


def find_tasks(folder):
    """The processes of the tasks whose certificates are in `folder`."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            command = (process / "cmdline").read_text()
        except OSError:
            continue
        if command.startswith("tryst\0worker\0") and str(folder) in command:
            yield int(process.name)


@pytest.mark.parametrize("node", NODES)
def test_a_job_that_is_submitted_from_a_step_takes_its_own_allocation(slurm, processes, tmp_path, node):
    submit = ("srun", f"--nodelist={node}", "sbatch", "--ntasks=4")
    run(*submit, "--wrap=tryst certs --slurm-jobs=ps=2,worker --out=certs", cwd=tmp_path, env=slurm)
    run(*submit, "--output=out", ROOT / "deploy/slurm/tryst.sbatch", *COUNTING, cwd=tmp_path, env=slurm)
    wait_for(lambda: not run("squeue", "--noheader", env=slurm), processes.log)
    assert (tmp_path / "certs/worker-1.pem").exists()
    assert COUNTED in (tmp_path / "out").read_text()


def test_the_batch_script_finishes_a_job_although_a_task_dies(slurm, processes, tmp_path):
    steps = 20_000
    job = (COUNTER, "--feed=amount=3", "--init=init", "--step=step", f"--steps={steps}", "--fetch=read")
    script = ROOT / "deploy/slurm/tryst.sbatch"
    number = run("sbatch", "--parsable", "--distribution=cyclic", script, *job, cwd=tmp_path, env=slurm).strip()
    folder, output = tmp_path / f"tryst-{number}", tmp_path / f"slurm-{number}.out"

    def report():
        return (output.read_text() if output.exists() else "") + processes.log()

    wait_for(lambda: any(folder.glob("checkpoints/*.index")), report)
    tasks = list(find_tasks(folder))
    assert len(tasks) == 4
    os.kill(tasks[0], signal.SIGKILL)

    wait_for(lambda: not run("squeue", "--noheader", env=slurm), report)
    assert re.search("JobState=COMPLETED", run("scontrol", "show", "job", number, env=slurm)), report()
    assert f"read = {6 * steps}\n" in output.read_text()
    assert not (folder / "certs").exists()
    assert not list(find_tasks(folder))
