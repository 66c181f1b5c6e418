"""Puts Tryst's compiled parts into the wheel. Hatchling runs this, as pyproject.toml says."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# auditwheel fails if any file of the wheel needs a later glibc.
PLATFORM = f"manylinux_2_35_{platform.machine()}"

SYSTEM_LIBRARIES = Path("/usr/lib", f"{platform.machine()}-linux-gnu")

# The libraries that Tryst opens at run time (base/on_demand.h), which auditwheel cannot see.
ON_DEMAND = ["libopenblas.so.0", "libmicrohttpd.so.12", "libcurl.so.4"]

# Every manylinux system has these, so auditwheel leaves them out.
PROVIDED_LIBRARIES = ["libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"]

# The packages whose archives, headers or generated code are compiled into Tryst.
COMPILED_IN_PACKAGES = ["gemmi-dev", "libabsl-dev", "libgrpc-dev", "libinih-dev", "libprotobuf-dev", "librandom123-dev"]

NOTICE = """This wheel contains the libraries below, in the builds of Debian 12. Each folder beside this file has one
package's copyright notices, and common-licenses has the licences that those refer to. `apt-get source
SOURCE=VERSION` gets a package's source, and Debian's snapshot archive keeps every version. The shared libraries are
separate files in tryst/lib and tryst.libs, and you may replace them with your own builds. Their exported symbols have
been given the prefix "tryst_", with patchelf.

PACKAGE SOURCE VERSION
"""


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def run_module(name: str, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", name, *arguments], check=True)


def build(root: Path, folder: Path) -> None:
    """Copies the compiled files into `folder`, laid out as in the package."""
    is_temporary = not (root / "bazel-bin").exists()  # As in the clone that pip makes.
    subprocess.run(["make", "wheel-parts"], cwd=root, check=True)
    built = root / "bazel-bin"
    sources = {
        "_native.abi3.so": built / "python/_native.abi3.so",
        "lib/tryst": built / "tryst",
        "lib/tryst-libtryst.so.0": built / "libtryst.so",
        "lib/tryst-libexpat.so.1": built / "python/tryst-libexpat.so.1",
        **{f"lib/tryst-{name}": SYSTEM_LIBRARIES / name for name in ON_DEMAND},
    }
    (folder / "lib").mkdir(parents=True)
    for name, source in sources.items():
        subprocess.run(["strip", "--strip-unneeded", "-o", folder / name, source], check=True)
        (folder / name).chmod(0o755)
    if is_temporary:
        subprocess.run(["bazel", "clean", "--expunge"], cwd=root, check=True)


def link_within(folder: Path) -> None:
    """Makes the files find each other, under names that no other library in the process has."""
    own = {path.name.removeprefix("tryst-"): path.name for path in folder.glob("lib/tryst-*")}
    for path in [*folder.glob("*.so"), *folder.glob("lib/*")]:
        edits = [["--set-rpath", "$ORIGIN/lib" if path.parent == folder else "$ORIGIN", "--force-rpath"]]
        if path.name in own.values():
            edits.append(["--set-soname", path.name])
        needed = output("patchelf", "--print-needed", path).split()
        edits += [["--replace-needed", name, own[name]] for name in needed if name in own]
        for edit in edits:
            subprocess.run(["patchelf", *edit, path], check=True)


def exported_symbols(*paths: Path) -> set[str]:
    """Leaves out the absolute symbols, which only name versions."""
    rows = (line.split() for line in output("nm", "--dynamic", "--defined-only", *paths).splitlines())
    return {row[2].partition("@")[0] for row in rows if len(row) == 3 and row[1] != "A"}


def make_symbols_private(folder: Path, scratch: Path) -> None:
    """Gives the symbols of the carried libraries a prefix, in every file of the unpacked wheel.

    TensorFlow puts its own protobuf, BoringSSL, RE2, SQLite and more into the process's global scope. The dynamic
    linker would prefer those, whatever the files are called. RTLD_DEEPBIND would break a preloaded malloc.
    """
    files = [*folder.glob("tryst/lib/*"), *folder.glob("tryst.libs/*")]
    system = exported_symbols(*(SYSTEM_LIBRARIES / name for name in PROVIDED_LIBRARIES))
    names = {name for name in exported_symbols(*files) - system if not name.startswith("tryst_")}
    renames = scratch / "renames"
    renames.write_text("".join(f"{name} tryst_{name}\n" for name in sorted(names)))
    for path in files:
        subprocess.run(["patchelf", "--rename-dynamic-symbols", renames, path], check=True)


def packages_of(libraries: Iterable[Path]) -> set[str]:
    # dpkg knows a file under either /lib or /usr/lib, which are the same folder.
    patterns = {"*" + str(library.resolve()).removeprefix("/usr") for library in libraries}
    return {line.partition(":")[0] for line in output("dpkg-query", "--search", *patterns).splitlines()}


def write_notices(root: Path, package_folder: Path, folder: Path) -> None:
    listing = output("ldd", *package_folder.glob("lib/*"))
    linked = [Path(path) for path in re.findall(r"=> (/(?:usr/)?lib/\S+)", listing)]
    carried = packages_of([*linked, *(SYSTEM_LIBRARIES / name for name in [*ON_DEMAND, "libexpat.so.1"])])
    provided = packages_of(SYSTEM_LIBRARIES / name for name in PROVIDED_LIBRARIES)
    packages = sorted((carried - provided).union(COMPILED_IN_PACKAGES))
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    notices = {package: Path("/usr/share/doc", package, "copyright") for package in packages}
    for name, notice in {**notices, "sobol": root / "third_party/sobol/LICENSE"}.items():
        (folder / name).mkdir()
        shutil.copyfile(notice, folder / name / "copyright")
    versions = output(
        "dpkg-query", "--show", "--showformat=${Package} ${source:Package} ${source:Version}\n", *packages
    )
    (folder / "NOTICE").write_text(NOTICE + versions)


class WheelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("Tryst cannot be installed as editable; run `make wheel` and install the wheel")
        # patchelf comes from PyPI, into an environment that may not be activated.
        os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
        self.scratch = tempfile.TemporaryDirectory()
        package, notices = Path(self.scratch.name, "tryst"), Path(self.scratch.name, "licenses")
        build(Path(self.root), package)
        link_within(package)
        write_notices(Path(self.root), package, notices)
        build_data["force_include"][str(package)] = "tryst"
        build_data["force_include"][str(notices)] = f"tryst-{self.metadata.version}.dist-info/licenses"
        build_data.update(pure_python=False, tag=f"cp39-abi3-{PLATFORM}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        with self.scratch as folder:
            scratch = Path(folder)
            plain = shutil.move(artifact_path, scratch)
            repair = ["repair", "--plat", PLATFORM, "--only-plat", "--zip-compression-level", "0"]
            run_module("auditwheel", *repair, "--wheel-dir", scratch / "repaired", plain)
            run_module("wheel", "unpack", "--dest", scratch / "unpacked", *scratch.glob("repaired/*.whl"))
            (unpacked,) = scratch.glob("unpacked/*")
            make_symbols_private(unpacked, scratch)
            run_module("wheel", "pack", "--dest-dir", Path(artifact_path).parent, unpacked)
