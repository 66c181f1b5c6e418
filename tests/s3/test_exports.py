"""SavedModels that are loaded from the store and exported to it."""

import itertools
import subprocess

import hosts
import pytest
from relay import CUT, Gate, error
from saved_models import TRAIN, assert_trained, save_sharded_model
from store import Folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_sharded_model(tmp_path_factory.mktemp("sharded") / "model")
    (folder / "assets/deep").mkdir(parents=True)
    (folder / "assets/deep/é +.txt").write_text("words")
    return folder


def tryst(*words):
    return hosts.run(hosts.TRYST, *words).strip()


def refusal(*words):
    done = subprocess.run([hosts.TRYST, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    return done.stderr


def test_from_the_store_to_the_store(model, folder, processes, tmp_path):
    folder.upload(model.parent)
    target = f"--target={processes.serve(hosts.TRYST, 'local', '--ps=2', '--allow-path', folder.url).target}"
    tryst("run", folder / "model", target, *TRAIN, "--export", folder / "first/")
    tryst("wait", tryst("submit", folder / "first", target, *TRAIN, "--export", folder / "second"), target)
    folder.download(tmp_path)
    assert_trained(tmp_path / "first", 3)
    assert_trained(tmp_path / "second", 6)
    assert (tmp_path / "second/assets/deep/é +.txt").read_text() == "words"
    assert {path.name for path in (tmp_path / "first").iterdir()} == {"assets", "saved_model.pb", "variables"}
    assert "holds a SavedModel" in refusal("run", model, "--export", folder / "first")
    assert "outside the folders" in refusal("submit", model, target, "--export", f"{folder.url}-other")


def test_a_failed_export_removes_its_objects(model, folder, relay):
    relay.rule = lambda request: (
        error(403, "AccessDenied") if request.method == "PUT" and ".pb" in request.path else None
    )
    assert "AccessDenied" in refusal("run", model, "--export", folder.url)
    assert (folder.names(), folder.uploads()) == ([], [])


def test_a_job_finishes_its_export_wherever_its_master_is_killed(model, store, folder, relay, processes, tmp_path):
    address = f"127.0.0.1:{processes.free_port()}"
    serve = [hosts.TRYST, "worker", f"--cluster=ps={address}", "--task=ps:0", f"--state-dir={tmp_path}/state"]
    master = processes.serve(*serve)
    for number in itertools.count():
        out = Folder(store, f"{folder.url.rpartition('/')[2]}/{number}")
        start = tmp_path / f"start{number}"
        relay.reset()
        flags = ["--init=passed", f"--feed=gate={start}", *TRAIN, "--export", out.url]
        job = tryst("submit", model, "--target", address, *flags)
        changes, gate = itertools.count(), Gate()
        relay.rule = lambda request, changes=changes, gate=gate, number=number: (
            gate(request) if request.method not in ("GET", "HEAD") and next(changes) == number else None
        )
        start.touch()
        waiter = processes.start(hosts.TRYST, "wait", job, "--target", address)
        hosts.wait_for(lambda gate=gate, waiter=waiter: gate.is_reached() or waiter.poll() is not None, processes.log)
        if gate.is_reached():
            master.kill()
            master.wait()
            gate.open(CUT)
            if "saved_model.pb" in out.names():
                assert_trained(out.download(tmp_path / f"early{number}"), 3)
            master = processes.serve(*serve)
        tryst("wait", job, "--target", address)
        assert_trained(out.download(tmp_path / f"out{number}"), 3)
        assert out.uploads() == []
        if not gate.is_reached():
            break
    assert number > 5
