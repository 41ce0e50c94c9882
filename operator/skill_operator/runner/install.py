"""Installs a revision's locked packages into the folder that its runner gets as `--packages`.

It is a program of its own, which runs in a pod's init container and under `serve`. Only the
required packages can make it fail: any other that cannot be installed goes into its report. No
package's code runs here, since there is no sandbox yet.
"""

import argparse
import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

PLAN_VARIABLE = "SKILL_INSTALL_PLAN"
NPM_OPTIONS = (
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--loglevel=error",
    "--logs-max=0",
    "--prefix=.",
    "--fetch-retries=1",
    "--fetch-retry-mintimeout=500",
    "--fetch-timeout=20000",
)

_COMPILERS = 2
"""As many as a pod's default CPU limit. The node's count of processors could exhaust its memory."""
_MAX_REPORT = 4000
"""Kubernetes keeps 4 KiB of a container's termination message."""
_PROBE = """\
import json, sys
from importlib import machinery, metadata, util

def found(module):
    first, *parts = module.split(".")
    spec = util.find_spec(first)
    for part in parts:
        folders = spec and spec.submodule_search_locations
        spec = folders and machinery.PathFinder.find_spec(part, list(folders))
    return bool(spec)

modules, folders = json.loads(sys.argv[1])
versions = [(each.metadata["Name"], each.version) for each in metadata.distributions()]
sys.path += folders
absent = [module for module in modules if not found(module)]
print(json.dumps(["%d.%d" % sys.version_info[:2], versions[::-1], absent]))
"""

Entry = dict[str, Any]
"""One package of the lock."""


class StepFailed(Exception):
    """Raised when a program that the installer runs does not succeed."""


class _Probe(NamedTuple):
    python: str
    versions: dict[str, str]
    """The distributions that the image has."""
    absent: list[str]


def _run(command: list[str], folder: Path, deadline: float | None = None, **variables: str) -> str:
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder)} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=None if deadline is None else deadline - time.monotonic(),
        )
    except subprocess.TimeoutExpired:
        raise StepFailed(f"{name} took too long") from None
    except OSError as error:
        raise StepFailed(f"{name} cannot be started: {error.strerror}") from None
    if done.returncode:
        # A URL may hold a password, and one of the relay is long and says nothing.
        text = re.sub(r"https?://\S*/", "", done.stderr).replace("npm error", "")
        raise StepFailed(" ".join(text.split()) or f"{name} ended with status {done.returncode}")
    return done.stdout


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _pylock(entries: list[Entry]) -> str:
    def toml(value: object) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{toml(key)} = {toml(value[key])}" for key in value) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(toml, value)) + "]"
        return json.dumps(value, ensure_ascii=False)

    packages = [{key: entry[key] for key in entry if key != "layer"} for entry in entries]
    return f'lock-version = "1.0"\ncreated-by = "skill-operator"\npackages = {toml(packages)}\n'


class _PythonInstaller:
    def __init__(self, plan: dict[str, Any], options: argparse.Namespace, work: Path) -> None:
        self._plan, self._options, self._work = plan, options, work
        self._declared: Path = options.folder
        self._inferred = self._declared / ".inferred"
        self._causes: dict[str, str] = {}
        """Why each package failed to install."""
        self.failures: dict[str, str] = {}
        self.provided: list[str] = []

    def install_required(self) -> None:
        if entries := self._layer("required"):
            if unfit := self._plan["unfit_pythons"]:
                python = self.probe().python
                if python in unfit:
                    raise StepFailed(f"its image has Python {python}: {unfit[python]}")
            self._install(entries, self._declared, None)

    def install_optional(self, deadline: float) -> None:
        if not self._plan["project"] and not self._plan["inferred"]:
            return
        self._install_most(self._layer("project"), self._declared, deadline)
        image = self.probe()
        inferred = self._plan["inferred"]
        wanted = [name for name in inferred if set(inferred[name]) & set(image.absent)]
        self.provided = [name for name in inferred if name not in wanted]
        provided = {*image.versions, *map(_canonical, self.provided)}
        if wanted:
            entries = [entry for entry in self._layer("inferred") if entry["name"] not in provided]
            self._install_most(entries, self._inferred, deadline)
        self._check([*self._plan["project"], *wanted], image)
        # An import that fails cleanly is better than a package that lacks what it needs.
        if (
            broken := [name for name in wanted if name in self.failures]
        ) and self._inferred.exists():
            self._uv("uninstall", self._inferred, broken)

    def compile(self, deadline: float) -> None:
        """Writes the bytecode that no call could write. Packages' own tests are much of them."""
        files = [
            str(file)
            for file in self._declared.rglob("*.py")
            if not {"tests", "node_modules"} & set(file.relative_to(self._declared).parts)
        ]

        def compile_share(share: int) -> None:
            listed = self._work / f"sources-{share}"
            listed.write_text("\n".join(files[share::_COMPILERS]), "utf-8", "surrogateescape")
            command = [self._options.python, "-I", "-S", "-m", "compileall", "-qq", f"-i{listed}"]
            with suppress(StepFailed):  # Without bytecode, imports are only slower.
                _run(command, self._work, deadline)

        with ThreadPoolExecutor() as threads:
            list(threads.map(compile_share, range(min(_COMPILERS, len(files)))))

    def probe(self) -> _Probe:
        """Asks the skill's Python what it has, without importing any of it."""
        question = json.dumps([self._plan["imports"], [str(self._declared), str(self._inferred)]])
        isolation = ["-I", "-S"] if self._options.local else []
        answer = _run([self._options.python, *isolation, "-c", _PROBE, question], self._work)
        python, versions, absent = json.loads(answer.splitlines()[-1])
        return _Probe(python, {_canonical(name): v for name, v in versions if name}, absent)

    def _layer(self, layer: str) -> list[Entry]:
        return [entry for entry in self._plan["packages"] if entry["layer"] == layer]

    def _uv(
        self,
        action: str,
        target: Path,
        arguments: list[str],
        deadline: float | None = None,
        **variables: str,
    ) -> None:
        command = [self._options.uv, "pip", action, "--quiet", "--color=never"]
        command += [f"--target={target}", f"--python={self._options.python}"]
        if not self._options.local:
            command += ["--no-cache", "--no-config"]
        _run([*command, "--no-python-downloads", *arguments], self._work, deadline, **variables)

    def _install(
        self, entries: list[Entry], target: Path, deadline: float | None, **variables: str
    ) -> None:
        if self._options.local:
            source = ["--no-deps", *(f"{entry['name']}=={entry['version']}" for entry in entries)]
        else:
            (self._work / "pylock.toml").write_text(_pylock(entries), "utf-8")
            source = ["--requirements=pylock.toml"]
        self._uv("install", target, ["--only-binary=:all:", *source], deadline, **variables)

    def _install_most(self, entries: list[Entry], target: Path, deadline: float) -> None:
        """Installs the packages together or, if that fails, one by one."""
        if entries:
            with suppress(StepFailed):
                self._install(entries, target, deadline, UV_HTTP_RETRIES="1")
                return
        for name in dict.fromkeys(entry["name"] for entry in entries):
            versions = [entry for entry in entries if entry["name"] == name]
            try:
                self._install(versions, target, deadline, UV_HTTP_RETRIES="0")
            except StepFailed as error:
                self._causes[name] = str(error)

    def _check(self, requirements: list[str], image: _Probe) -> None:
        """Notes each requirement that the packages do not meet, in the versions that a call sees.

        The image's copy of a shared dependency comes before an inferred one, and may be too old.
        """
        seen = {info.name: info for info in self._inferred.glob("*.dist-info")}
        view = self._work / "view"
        view.mkdir()
        locked = {entry["name"] for entry in self._plan["packages"]}
        metadata = {_canonical(name.split("-")[0]): _metadata(info) for name, info in seen.items()}
        for name in locked & image.versions.keys():
            version = image.versions[name]
            metadata[name] = (
                version,
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
            )
        for info in self._declared.glob("*.dist-info"):
            metadata[_canonical(info.name.split("-")[0])] = _metadata(info)
        for name, (version, text) in metadata.items():
            info = view / f"{name.replace('-', '_')}-{version}.dist-info"
            info.mkdir()
            (info / "METADATA").write_bytes(text)

        def unmet(some: list[str]) -> str | None:
            try:
                self._uv("install", view, ["--dry-run", "--no-index", "--offline", *some])
            except StepFailed as error:
                return str(error)
            return None

        if requirements and unmet(requirements):
            for requirement in requirements:
                if complaint := unmet([requirement]):
                    self.failures[requirement] = self._explain(complaint, image)

    def _explain(self, complaint: str, image: _Probe) -> str:
        """Finds the cause behind uv's complaint, which names the package that is lacking."""
        named = re.findall(r"[a-z0-9][a-z0-9-]*", complaint.partition("Because")[2])
        locked = {entry["name"] for entry in self._plan["packages"]}
        for name in named:
            if name in self._causes:
                return self._causes[name]
            if name in image.versions and name in locked:
                return f"it does not work with the image's {name} {image.versions[name]}"
        return f"it has no wheels for Python {image.python} on {os.uname().machine}"


def _metadata(info: Path) -> tuple[str, bytes]:
    """Returns the version and the metadata in a .dist-info folder."""
    return info.stem.partition("-")[2], (info / "METADATA").read_bytes()


def _install_npm(
    lock: dict[str, Any], options: argparse.Namespace, work: Path, deadline: float
) -> None:
    work.mkdir()
    if options.any_libc:
        for entry in lock["packages"].values():
            entry.pop("libc", None)
    (work / "package.json").write_text(json.dumps(lock["packages"][""]))
    (work / "package-lock.json").write_text(json.dumps(lock))
    variables = {} if options.local else {"HOME": str(work)}
    _run(["npm", "ci", *NPM_OPTIONS], work, deadline, **variables)
    shutil.rmtree(options.folder / "node_modules", ignore_errors=True)
    (work / "node_modules").rename(options.folder / "node_modules")


def _install(plan: dict[str, Any], options: argparse.Namespace, work: Path) -> dict[str, Any]:
    """Returns the report, or raises StepFailed if a required package cannot be installed."""
    python = _PythonInstaller(plan, options, work)
    if options.python:
        python.install_required()
    python_keys = [*plan["project"], *plan["inferred"]] if options.python else []
    npm_lock = plan["npm"] if options.npm else None
    npm_names = npm_lock["packages"][""]["dependencies"] if npm_lock else []
    npm_keys = [f"npm:{name}" for name in npm_names]

    # The folder outlives a container that is killed, as for lack of memory.
    under_way = options.folder / ".installing"
    if under_way.exists():
        under_way.unlink()
        shutil.rmtree(options.folder / ".inferred", ignore_errors=True)
        cause = "the installer was killed; a higher `memory_limit` may help"
        return {"failures": dict.fromkeys(python_keys + npm_keys, cause)}
    under_way.touch()
    deadline = time.monotonic() + options.seconds
    with ThreadPoolExecutor() as threads:
        steps = []
        if python_keys:
            steps.append((python_keys, threads.submit(python.install_optional, deadline)))
        if npm_lock:
            step = threads.submit(_install_npm, npm_lock, options, work / "npm", deadline)
            steps.append((npm_keys, step))
    if options.python:
        python.compile(time.monotonic() + options.seconds)
    under_way.unlink()
    report: dict[str, Any] = {"failures": python.failures, "provided": python.provided}
    for keys, step in steps:
        if error := step.exception():
            report["failures"] |= dict.fromkeys(keys, str(error))
    if options.python and plan["imports"]:
        with suppress(StepFailed, ValueError):
            report["absent"] = python.probe().absent
    return report


def _shortened(report: dict[str, Any]) -> str:
    """Returns the report as JSON that Kubernetes keeps whole: causes are cut first, then lists."""
    length, count = 400, 1000
    while True:
        failures = list(report["failures"].items())[:count]
        short: dict[str, Any] = {"failures": {key: why[:length] for key, why in failures}}
        short |= {key: report[key][:count] for key in ("provided", "absent") if key in report}
        if len(text := json.dumps(short)) <= _MAX_REPORT:
            return text
        if length > 50:
            length //= 2
        else:
            count //= 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--report", type=Path, required=True, help="gets the report, or the error")
    parser.add_argument("--python", help="install the Python packages, for this interpreter")
    parser.add_argument("--uv")
    parser.add_argument("--npm", action="store_true", help="install the npm packages")
    parser.add_argument("--any-libc", action="store_true", help="for both glibc and musl")
    parser.add_argument("--local", action="store_true", help="use the user's index and settings")
    parser.add_argument("--seconds", type=float, required=True, help="for what is not required")
    options = parser.parse_args()
    plan = json.loads(zlib.decompress(base64.b64decode(os.environ.pop(PLAN_VARIABLE))))
    options.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder.parent) as work:
        try:
            options.report.write_text(_shortened(_install(plan, options, Path(work))))
        except StepFailed as error:
            options.report.write_text(str(error)[:_MAX_REPORT], "utf-8")
            sys.exit(str(error))


if __name__ == "__main__":
    main()
