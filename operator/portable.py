"""Gathers the runner with a CPython, a loader and libraries of its own, during the image build.

An init container copies the result into pods whose image has no Python, or even no libc.
"""

import pkgutil
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import import_module
from pathlib import Path

UNUSED = {"site-packages", "test", "tests", "idlelib", "tkinter", "turtledemo", "ensurepip"}
UNUSED |= {"pydoc_data", "unittest", "asyncio", "venv", "xml", "email", "lib-dynload"}


def extensions(runner: Path) -> list[Path]:
    """Lists the compiled modules that the runner loads, at its start or later."""
    sys.path.append(str(runner.parent))
    for module in pkgutil.walk_packages([str(runner)], f"{runner.name}."):
        if ".inside.shims" not in module.name:  # which only a skill's own Python runs
            import_module(module.name)
    for name in ("gzip", "encodings.idna"):
        import_module(name)
    files = (getattr(module, "__file__", None) or "" for module in sys.modules.values())
    return [Path(file) for file in files if file.endswith(".so")]


def gather(runner: Path, target: Path) -> None:
    library, python = Path(sysconfig.get_path("stdlib")), Path(sys.executable).resolve()
    compiled = extensions(runner)
    dynload = target / "lib" / library.name / "lib-dynload"
    dynload.mkdir(parents=True)
    shutil.copytree(runner, target / "runner")
    (target / "bin").mkdir()
    shutil.copy(python, target / "bin/python")
    (target / "programs").mkdir()
    shutil.copy("/usr/local/bin/esbuild", target / "programs")
    for extension in compiled:
        shutil.copy(extension, dynload)

    linked = subprocess.check_output(["ldd", python, *compiled], text=True)
    for path in set(re.findall(r"(/\S+) \(0x", linked)):
        name = Path(path).name
        shutil.copy(path, target / "lib" / ("loader" if name.startswith("ld-") else name))

    archive_name = library.name.replace(".", "") + ".zip"
    with zipfile.PyZipFile(target / "lib" / archive_name, "w") as archive:
        archive.writepy(str(library), filterfunc=lambda path: Path(path).name not in UNUSED)
        for package in sorted(library.glob("*/__init__.py")):
            if package.parent.name not in UNUSED:
                archive.writepy(str(package.parent))


if __name__ == "__main__":
    gather(Path(sys.argv[1]), Path(sys.argv[2]))
