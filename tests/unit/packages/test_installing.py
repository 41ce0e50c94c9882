"""The installer carries out a lock as it does in a pod, with a fresh environment as the image."""

import json
import os
import platform
import shutil
import subprocess
import sys
import venv

import pytest
from uv import find_uv_bin

from skill_operator.api.lock import ARCHITECTURES
from skill_operator.packages.plan import plan_variables
from skill_operator.packages.pypi import TargetPython
from skill_operator.runner import install
from tests.harness.index import tarball, wheel
from tests.harness.locks import locked, needing

[HERE] = (name for name, machine in ARCHITECTURES.items() if machine == platform.machine())
PYTHON = f"3.{sys.version_info.minor}"


class Pod:
    def __init__(self, packages, tmp_path):
        self._packages, self._tmp = packages, tmp_path
        self.folder, self.python = tmp_path / "packages", tmp_path / "image/bin/python"
        venv.create(tmp_path / "image", symlinks=True)

    def image_has(self, name, version):
        site = self._tmp / f"image/lib/python{PYTHON}/site-packages"
        (site / f"{name}.py").touch()
        info = site / f"{name}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")

    async def install(self, broken=(), pythons=(PYTHON,), **needs):
        """Returns the report, or the error as text."""
        rows = [[TargetPython(python, HERE, (28,))] for python in pythons]
        revision = await locked(needing(**needs), self._packages.url, self._tmp, rows)
        self._packages.broken.update(broken)
        report = self._tmp / "report"
        command = [sys.executable, "-I", "-S", install.__file__, self.folder, "--seconds=60"]
        command += [f"--python={self.python}", f"--uv={find_uv_bin()}", "--npm"]
        variables = {"PATH": os.environ["PATH"]} | plan_variables(revision, revision.lock)
        failed = subprocess.run([*command, f"--report={report}"], env=variables).returncode
        return report.read_text() if failed else json.loads(report.read_text())

    def modules(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*.py"))


@pytest.fixture
def pod(packages, tmp_path):
    packages.files |= wheel("base", "2.0") | wheel("frames", "1.0", ["base>=2"])
    packages.files |= wheel("plots", "1.0", ["base"]) | wheel("solo", "1.0")
    return Pod(packages, tmp_path)


async def test_each_layer_has_its_place_and_its_bytecode(pod):
    report = await pod.install(
        required=["solo"], project=["base"], inferred=["frames"], unknown=["solo", "other.part"]
    )
    assert report == {"failures": {}, "provided": [], "absent": ["other.part"]}
    assert pod.modules() == [".inferred/frames.py", "base.py", "solo.py"]
    assert len(list(pod.folder.rglob("*.pyc"))) == 3


async def test_a_download_that_fails_costs_only_the_packages_that_need_it(pod):
    report = await pod.install(["base-2.0-py3-none-any.whl"], inferred=["frames", "solo"])
    assert pod.modules() == [".inferred/solo.py"]
    assert report["absent"] == list(report["failures"]) == ["frames"]
    assert "403" in report["failures"]["frames"]


async def test_a_required_download_that_fails_is_an_error(pod):
    assert "403" in await pod.install(["solo-1.0-py3-none-any.whl"], required=["solo"])


async def test_the_image_wins_and_no_package_gets_a_dependency_that_is_too_old(pod):
    pod.image_has("base", "1.0")
    pod.image_has("solo", "0.1")
    report = await pod.install(inferred=["frames", "plots", "solo"])
    assert pod.modules() == [".inferred/plots.py"]
    assert report["failures"] == {"frames": "it does not work with the image's base 1.0"}
    assert report["provided"] == ["solo"]


async def test_an_image_with_no_python_starts_without_what_was_inferred(pod):
    pod.python = "no-such-python"
    report = await pod.install(inferred=["solo"])
    assert "no-such-python cannot be started" in report["failures"]["solo"]


async def test_an_image_whose_python_has_no_wheels_is_told_so(pod, packages):
    packages.files |= wheel("late", "1.0", python=">=3.15")
    error = await pod.install(pythons=["3.15", PYTHON], required=["late"])
    assert error.startswith(f"its image has Python {PYTHON}: ")


async def test_after_it_was_killed_it_installs_only_what_is_required(pod):
    pod.folder.mkdir()
    (pod.folder / ".installing").touch()
    report = await pod.install(required=["solo"], inferred=["frames"])
    assert pod.modules() == ["solo.py"]
    assert "memory_limit" in report["failures"]["frames"]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
async def test_npm_runs_no_script_and_takes_the_packages_of_this_platform(pod, packages, tmp_path):
    variants = {"tool-linux": ["linux"], "tool-darwin": ["darwin"]}
    for name, systems in variants.items():
        packages.files |= tarball(name, "1.0.0", os=systems)
    packages.files |= tarball(
        "tool",
        "1.0.0",
        bin={"tool": "index.js"},
        scripts={"postinstall": f"touch {tmp_path}/ran"},
        optionalDependencies=dict.fromkeys(variants, "1.0.0"),
    )
    assert await pod.install(npm={"tool": "^1"}) == {"failures": {}, "provided": []}
    modules = pod.folder / "node_modules"
    assert sorted(path.name for path in modules.glob("[!.]*")) == ["tool", "tool-linux"]
    assert os.access(modules / ".bin/tool", os.X_OK)
    assert not (tmp_path / "ran").exists()


def test_a_report_of_any_size_fits_a_termination_message():
    report = {"failures": {f"p{n}": "é" * 900 for n in range(300)}, "absent": ["m" * 50] * 300}
    text = install._shortened(report)
    assert len(text.encode()) <= 4096 and "p0" in json.loads(text)["failures"]
