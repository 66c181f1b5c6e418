"""Runs the tests in interface.c."""

import os

import hosts
import pytest
from relay import CUT, Response

PROGRAM = os.environ.get("TRYST_S3_INTERFACE", hosts.ROOT / "bazel-bin/tests/s3/interface")


def run(folder, test):
    assert f"OK ] {test}" in hosts.run(PROGRAM, folder.url, test)
    assert not folder.uploads()


@pytest.mark.parametrize(
    "test", ["only_the_named_uploads_are_aborted", "threads_read_any_ranges", "a_lease_runs_out_unless_it_is_renewed"]
)
def test_interface(folder, test):
    run(folder, test)


@pytest.mark.parametrize("loses_answers", [False, True])
@pytest.mark.parametrize("test", ["a_new_file_replaces_nothing", "a_claim_passes_only_to_its_owner_or_when_released"])
def test_conditional_writes(folder, relay, test, loses_answers):
    def lose_success(request):
        response = request.forward()
        is_conditional = request.method != "GET" and {"if-match", "if-none-match"} & set(request.headers)
        return CUT if is_conditional and response.status == 200 else response

    if loses_answers:
        relay.rule = lose_success
    run(folder, test)


def test_a_store_that_ignores_conditions(folder, relay):
    relay.rule = lambda request: Response(200, headers={"etag": '"1"'}) if request.method == "PUT" else None
    run(folder, "a_store_that_ignores_conditions_gives_no_claim")
