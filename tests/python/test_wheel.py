"""What the wheel contains, and what it needs from a machine."""

import importlib.metadata
import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

import tryst

PACKAGE = Path(tryst.__file__).parent
BINARIES = [*PACKAGE.glob("*.so"), *PACKAGE.glob("lib/*"), *PACKAGE.parent.glob("tryst.libs/*")]
SYSTEM = re.compile(r"(ld-linux-x86-64|lib(c|m|mvec|resolv|gcc_s|stdc\+\+|z))\.so\.\d")


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_one_wheel_serves_all_pythons_and_needs_only_numpy():
    distribution = importlib.metadata.distribution("tryst")
    assert re.findall("Tag: (.*)", distribution.read_text("WHEEL")) == ["cp39-abi3-manylinux_2_35_x86_64"]
    assert distribution.requires == ["numpy>=1.23"]


def test_no_file_needs_more_than_ubuntu_22_04_has():
    needs = output("readelf", "--version-info", "--wide", *BINARIES)
    for library, newest in {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}.items():
        versions = re.findall(rf"Name: {library}_([\d.]+)  Flags", needs)
        assert max(tuple(map(int, version.split("."))) for version in versions) <= newest
    assert "GLIBC_ABI_DT_RELR" not in needs and "GLIBC_PRIVATE" not in needs


def test_each_needed_library_is_carried():
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", output("readelf", "--dynamic", *BINARIES)))
    assert {name for name in needed if not SYSTEM.fullmatch(name)} <= {path.name for path in BINARIES}


def test_no_other_package_s_symbols_can_replace_the_wheel_s():
    def exported(*paths):
        return set(
            re.findall(r"^\w+ [^A] ([^@\s]+)", output("nm", "--dynamic", "--defined-only", *paths), re.MULTILINE)
        )

    system = exported(*(f"/usr/lib/x86_64-linux-gnu/{name}" for name in ("libc.so.6", "libm.so.6", "libstdc++.so.6")))
    public = {name for name in exported(*BINARIES) - system if not name.startswith("tryst_")}
    assert public - {"__bss_start", "_edata", "_end"} == {"PyInit__native"}  # The linker marks sections with those.


def test_each_library_that_the_source_opens_is_carried():
    root = Path(__file__).parents[2]
    opened = output("git", "grep", "-hoE", r'"lib[a-z]+\.so\.[0-9]+"', "--", "*.c", ":!tests", cwd=root).split()
    assert opened and all((PACKAGE / "lib" / f"tryst-{json.loads(name)}").exists() for name in opened)


def test_libraries_that_are_opened_on_demand_come_from_the_wheel(saved_model):
    assert tryst.load(saved_model, "eigenvalues")(x=[[2, 1], [1, 2]])["y"].tolist() == pytest.approx([1, 3])
    assert f"{PACKAGE}/lib/tryst-libopenblas" in Path("/proc/self/maps").read_text()
    with tryst.local(http="127.0.0.1:0") as cluster:
        (page,) = re.findall(r"http://\S+", cluster.log("master"))
        assert (
            b"tryst_live_steps"
            in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page + "metrics").read()
        )
        assert f"{PACKAGE}/lib/tryst-libmicrohttpd" in Path(f"/proc/{cluster.pid('master')}/maps").read_text()


def test_each_carried_library_has_its_licence():
    (metadata,) = PACKAGE.parent.glob("tryst-*.dist-info")
    grafted = json.loads((metadata / "sboms/auditwheel.cdx.json").read_text())["components"]
    packages = {component["name"] for component in grafted} - {"tryst"}
    archives = re.findall(r"-l:(lib\w+\.a)", (Path(__file__).parents[2] / "third_party/BUILD").read_text())
    packages |= {output("dpkg-query", "--search", f"*-gnu/{archive}").partition(":")[0] for archive in archives}
    assert {"libssl3", "libprotobuf-dev"} <= packages
    for package in [*packages, "libopenblas0-pthread", "libmicrohttpd12", "libcurl4", "libexpat1", "libgrpc-dev"]:
        assert (metadata / "licenses" / package / "copyright").stat().st_size
        assert f"\n{package} " in (metadata / "licenses/NOTICE").read_text()


def test_the_command_is_installed():
    assert output(PACKAGE.parent / "bin/tryst", "--version") == f"tryst {tryst.__version__}\n"
    assert subprocess.run([sys.executable, "-m", "tryst", "nope"], check=False).returncode == 1


def test_the_types_are_shipped():
    assert (PACKAGE / "py.typed").exists() and (PACKAGE / "_native.pyi").exists()
    assert all(hasattr(tryst, name) for name in tryst.__all__)


def test_the_examples_run_in_a_new_environment(tmp_path, saved_model):
    root = Path(__file__).parents[2]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "bin/python", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, *root.glob("dist/tryst-*.whl")], check=True, env=environment)
    examples = [root / "tests/python/bare/examples.py", saved_model, root / "examples/fashion_mnist/model.pbtxt"]
    subprocess.run([tmp_path / "bin/python", *examples], check=True, cwd=tmp_path, env=environment)
