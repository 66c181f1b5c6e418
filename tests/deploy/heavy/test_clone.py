"""`make install` in a clone of the last commit. It builds everything again."""

from clusters import assert_trains
from hosts import ROOT, run

BUILD_SECONDS = 3600


def test_a_clone_installs_what_runs_the_demo_without_it(tmp_path):
    clone = tmp_path / "clone"
    run("git", "clone", "--depth=1", ROOT.as_uri(), clone)
    (clone / "user.bazelrc").write_text(f"try-import {ROOT}/user.bazelrc\n")
    try:
        run("make", "install", f"PREFIX={tmp_path}/prefix", cwd=clone, timeout=BUILD_SECONDS)
    finally:
        run("bazel", "clean", "--expunge", cwd=clone)
    run("rm", "-rf", clone)
    assert_trains(tmp_path / "prefix/bin/tryst-demo", cwd="/")
