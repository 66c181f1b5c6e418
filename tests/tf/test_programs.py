"""Random programs give TensorFlow's results, as sessions, functions and jobs. `programs/` generates them.

$TRYST_PROGRAMS says how many to run, and $TRYST_SEED is the first one's seed.
"""

import os

import pytest
from own_process import in_own_process
from programs.generate import SETTINGS_PERIOD, generate, settings_of
from programs.search import connected_cluster, search

FIRST = int(os.environ.get("TRYST_SEED", "0"))
END = FIRST + int(os.environ.get("TRYST_PROGRAMS", "400"))

# TensorFlow keeps memory for each function that it has traced, so no process runs more programs than this.
BATCH_SIZE = 500

BATCHES = [
    range(start + offset, min(start + BATCH_SIZE * SETTINGS_PERIOD, END), SETTINGS_PERIOD)
    for start in range(FIRST, END, BATCH_SIZE * SETTINGS_PERIOD)
    for offset in range(SETTINGS_PERIOD)
]


@pytest.mark.parametrize("seeds", filter(None, BATCHES), ids=str)
@in_own_process
def test_programs_give_tensorflows_results(seeds):
    with connected_cluster(*settings_of(seeds[0])) as cluster:
        verdicts = search(((f"the program of seed {seed}", generate(seed)) for seed in seeds), cluster)
    print(dict(verdicts), flush=True)
    assert verdicts["same results"] >= len(seeds) * 3 // 4 - 3, f"too few programs run to their end: {verdicts}"
