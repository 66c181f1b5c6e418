"""Usage: with_store.py COMMAND...

Runs a command in a network of its own, with a new SeaweedFS that has the bucket `tests`, and the variables to reach it.
"""

import os
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

import hosts
import store

if __name__ == "__main__":
    hosts.isolate()
    if not hosts.is_isolated or not store.is_installed():
        sys.exit("this needs a network namespace, and SeaweedFS's `weed`")
    store.clear_environment()
    with hosts.Processes() as processes:
        variables = os.environ | store.environment(store.Store(processes).url)
        sys.exit(subprocess.run(sys.argv[1:], env=variables, check=False).returncode)
