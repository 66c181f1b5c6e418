#!/usr/bin/env python3
"""Writes compile_commands.json, for clang-tidy and editors, from the commands that Bazel would run."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FLAGS_WITH_A_VALUE = {"-iquote", "-isystem", "-include"}
FLAG_PREFIXES = ("-D", "-U", "-I", "-m", "-std=", "-fwrapv")


def bazel(*arguments: str) -> bytes:
    quietly = ["--noshow_progress", "--ui_event_filters=-info"]
    return subprocess.check_output(["bazel", *arguments, *quietly], cwd=ROOT)


def portable_flags(arguments: list[str]) -> list[str]:
    """Keeps the flags that change what the code means. Clang does not know all of the others."""
    return [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if argument.startswith(FLAG_PREFIXES) or FLAGS_WITH_A_VALUE & {previous, argument}
    ]


def main() -> None:
    bazel("build", "//proto:generate", "--show_result=0")
    query = "mnemonic(CppCompile, //... + //tests/fuzz:fuzzer)"  # The wildcard leaves out manual targets.
    actions = json.loads(bazel("aquery", query, "--output=jsonproto"))["actions"]
    commands = {}
    for action in actions:
        arguments = action["arguments"]
        source = arguments[arguments.index("-c") + 1]
        hints = [] if source == "base/status.c" else ["-include", "tools/analyzer.h"]
        command = ["clang", *portable_flags(arguments), *hints, "-c", source]
        commands[source] = {"directory": str(ROOT), "file": source, "arguments": command}
    (ROOT / "compile_commands.json").write_text(json.dumps(list(commands.values()), indent=1))


if __name__ == "__main__":
    main()
