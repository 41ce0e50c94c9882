"""The image installs its pins with no resolver, so they must not fall behind pyproject.toml."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from skill_operator.local import esbuild
from tests.harness.commands import ROOT


def test_pins_satisfy_the_project():
    lines = (ROOT / "operator/requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    for needed in map(Requirement, project["dependencies"]):
        pinned = versions.get(canonicalize_name(needed.name))
        assert pinned and pinned in needed.specifier, f"{needed} is not pinned: run scripts/pin"


def test_serve_fetches_the_esbuild_that_the_image_has():
    assert f" esbuild@{esbuild.VERSION} " in (ROOT / "operator/Dockerfile").read_text()
