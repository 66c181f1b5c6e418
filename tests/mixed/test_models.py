"""SavedModels on clusters whose stock servers lack the ops that move values in pieces."""

import hosts
from saved_models import TRAIN, assert_trained, outputs_after, save_sharded_model

FLAGS = [*TRAIN, "--fetch=corner", "--fetch=sum", "--fetch=word"]


def test_a_run_restores_and_exports(cluster, tmp_path):
    model = save_sharded_model(tmp_path / "model")
    run = [hosts.TRYST, "run", model, "--target", cluster.target, *FLAGS]
    assert hosts.run(*run, "--export", tmp_path / "out") == outputs_after(3)
    assert_trained(tmp_path / "out", 3)
    assert hosts.run(*run, "--shared-files") == outputs_after(3)


def test_a_job_restores_and_exports(cluster, tmp_path):
    model = save_sharded_model(tmp_path / "model")
    target = ["--target", cluster.addresses["ps:0"]]
    job = hosts.run(hosts.TRYST, "submit", model, *target, *FLAGS, "--export", tmp_path / "out").strip()
    assert hosts.run(hosts.TRYST, "wait", job, *target) == outputs_after(3)
    assert_trained(tmp_path / "out", 3)
