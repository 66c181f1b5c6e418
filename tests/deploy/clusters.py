"""What shows that a cluster works."""

import re

from hosts import ROOT, TRYST, run

COUNTER = ROOT / "tests/cli/counter.pbtxt"  # It needs two ps and two workers.
COUNTING = (str(COUNTER), "--feed=amount=3", "--init=init", "--step=step", "--steps=7", "--fetch=read")
COUNTED = "read = 42\n"


def tls(certs, name):
    return f"--tls-cert={certs}/{name}.pem", f"--tls-key={certs}/{name}.key", f"--tls-ca={certs}/ca.pem"


def assert_counts(target, *flags):
    assert run(TRYST, "run", *COUNTING, "--target", target, *flags) == COUNTED


def assert_trains(*demo, **options):
    accuracy = re.search(r"accuracy\D*(0\.\d+)", run(*demo, timeout=900, **options))
    assert float(accuracy[1]) > 0.8
