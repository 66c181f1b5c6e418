#!/usr/bin/env python3
"""Checks that the product's files depend one way. Tests may use anything.

Bazel's visibility limits only the `deps` of a target, and the compiler finds every header of those and of what they
depend on. So this checks that a header from another folder is in the `hdrs` of a target that is visible to the
includer. It also checks that C files do not call each other in a circle.
"""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
DEFINITION = re.compile(r"^(?!static|typedef)\w[^;{}()=]*\b(tr(?:yst)?_\w+)\([^;{]*\{", re.MULTILINE)
NOT_A_CALL = re.compile(r"//.*|struct \w+")

# The files of each set call each other on purpose, and say so. They count as one module.
JOINT_MODULES = [
    {
        f"executor/{name}"
        for name in ("execution", "loops", "nodes", "parking", "pieces", "propagate", "schedule", "trace", "transfer")
    },
    {f"kernels/data/core/{name}" for name in ("iterator", "pipeline", "saving", "window")},
]


def labels(rule: ElementTree.Element, attribute: str) -> list[str]:
    return [label.attrib["value"] for label in rule.findall(f"list[@name='{attribute}']/label")]


def path_of(label: str) -> Path:
    return Path(label.removeprefix("//").replace(":", "/"))


def package_of(path: Path) -> Path:
    return next(folder for folder in path.parents if (ROOT / folder / "BUILD").exists())


def admits(visibility: str, package: Path) -> bool:
    scope = path_of(visibility)
    if scope.name == "__subpackages__":
        return package.is_relative_to(scope.parent)
    return visibility == "//visibility:public" or scope == package / "__pkg__"


def hidden_includes(texts: dict[Path, str], visibility: dict[Path, list[str]]) -> Iterator[str]:
    for file, text in texts.items():
        package = package_of(file)
        for header in map(Path, INCLUDE.findall(text)):
            is_foreign = header in texts and package_of(header) != package
            if is_foreign and not any(admits(scope, package) for scope in visibility[header]):
                yield f"{file} includes {header}, which is not visible to {package}/"


def module_of(source: Path) -> str:
    stem = str(source.with_suffix(""))
    return next((min(joint) for joint in JOINT_MODULES if stem in joint), stem)


def call_circles(texts: dict[Path, str]) -> Iterator[str]:
    sources = {file: NOT_A_CALL.sub("", text) for file, text in texts.items() if file.suffix == ".c"}
    owners = {name: module_of(file) for file, text in sources.items() for name in DEFINITION.findall(text)}
    calls: dict[str, set[str]] = defaultdict(set)
    for file, text in sources.items():
        module = module_of(file)
        calls[module] |= {owners[name] for name in re.findall(r"\w+", text) if name in owners} - {module}
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        yield f"these files call each other in a circle: {' <- '.join(error.args[1])}"


def main() -> None:
    query = ["query", "kind(cc_library, //... - //tests/...)", "--output=xml", "--xml:default_values"]
    report = subprocess.check_output(["bazel", *query, "--noshow_progress", "--ui_event_filters=-info"], cwd=ROOT)
    visibility: dict[Path, list[str]] = defaultdict(list)
    files = set()
    for rule in ElementTree.fromstring(report).findall("rule"):
        headers = labels(rule, "hdrs") + labels(rule, "textual_hdrs")
        for label in headers:
            visibility[path_of(label)] += labels(rule, "visibility")
        files |= set(map(path_of, labels(rule, "srcs") + headers))
    texts = {file: (ROOT / file).read_text() for file in sorted(files) if (ROOT / file).is_file()}
    sys.exit("\n".join([*hidden_includes(texts, visibility), *call_circles(texts)]) or None)


if __name__ == "__main__":
    main()
