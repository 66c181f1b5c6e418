"""The `tryst` command, which is a program inside this package."""

import os
import signal
import sys

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib", "tryst")


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PROGRAM, ["tryst", *sys.argv[1:]])


if __name__ == "__main__":
    main()
