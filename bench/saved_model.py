"""Times loading, submitting and exporting a large SavedModel, and gives each process's peak memory.

python bench/saved_model.py [MEBIBYTES]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from servers import TRYST, process_status

PIECE_SIZE = 1 << 20

# Half of the model is one table, and the rest are matrices of 4 MiB. TensorFlow runs in a process of its own, because
# the peak memory of a child includes that of its parent.
SAVE = """
import sys, tensorflow as tf
folder, size = sys.argv[1], int(sys.argv[2])
module = tf.Module()
module.weights = [tf.Variable(tf.random.normal([rows, 1024])) for rows in [size * 128] + [1024] * (size // 8)]
first = lambda: {"y": tf.add_n([tf.gather(weight, 0)[0] for weight in module.weights])}
tf.saved_model.save(module, folder, tf.function(first, input_signature=[]))
"""
LOAD_AND_COMPARE = """
import sys, time, tensorflow as tf
began = time.perf_counter()
model = tf.saved_model.load(sys.argv[1])
print(time.perf_counter() - began)
exported = tf.saved_model.load(sys.argv[2])
assert all(tf.reduce_all(old == new) for old, new in zip(model.weights, exported.weights, strict=True))
"""


def tensorflow(program: str, *arguments: object) -> str:
    quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, env=quiet, check=True, stdout=subprocess.PIPE, text=True).stdout


def tryst(*words: object) -> tuple[str, float, int]:
    """Gives the output, the seconds and the peak memory in MiB."""
    began = time.perf_counter()
    with subprocess.Popen([TRYST, *map(str, words)], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, words
    return output.strip(), time.perf_counter() - began, usage.ru_maxrss >> 10


def measure(folder: Path, command: str, flags: Sequence[str]) -> str:
    """Runs the model once on a new cluster."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    os.sync()
    local = [TRYST, "local", "--workers=1", "--log-level=warning", f"--state-dir={folder}/state"]
    with subprocess.Popen(local, stdout=subprocess.PIPE, text=True) as master:
        try:
            assert master.stdout
            target = f"--target={master.stdout.readline().strip()}"
            job, seconds, client = tryst(command, folder / "model", target, "--fetch=y", *flags)
            times = f"{seconds:.2f}"
            if command == "submit":
                times += f" + {tryst('wait', job, target)[1]:.2f}"
            tasks = Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text().split()
            peaks = [process_status(int(pid), "VmHWM") >> 10 for pid in [str(master.pid), *tasks]]
        finally:
            master.terminate()
    return f"{times} | {client} | {peaks[0]} | {max(peaks[1:])}"


def synced_write_seconds(path: Path, mebibytes: int) -> float:
    piece = os.urandom(PIECE_SIZE)
    began = time.perf_counter()
    with path.open("wb", buffering=0) as file:
        for _ in range(mebibytes):
            file.write(piece)
        os.fsync(file.fileno())
    return time.perf_counter() - began


def main() -> None:
    mebibytes = int(sys.argv[1]) if len(sys.argv) > 1 else 3072
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        tensorflow(SAVE, folder / "model", mebibytes)
        print(f"| {mebibytes} MiB | seconds | client, MiB | master, MiB | task, MiB |\n|---|--:|--:|--:|--:|")
        export = ["--export", f"{folder}/out"]
        choices: list[list[str]] = [["--shared-files"], [], export]
        for command in ["run", "submit"]:
            for flags in choices:
                title = " ".join([command, *flags[:1]])
                print(f"| `{title}` | {measure(folder, command, flags)} |", flush=True)
        seconds = float(tensorflow(LOAD_AND_COMPARE, folder / "model", folder / "out"))
        print(f"| `tf.saved_model.load`, within one process | {seconds:.2f} | | | |")
        print(f"| a synced write of as many bytes | {synced_write_seconds(folder / 'plain', mebibytes):.2f} | | | |")


if __name__ == "__main__":
    main()
