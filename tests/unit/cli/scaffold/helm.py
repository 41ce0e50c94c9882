"""Runs `helm template`, which needs no cluster. Helm is the testbed's, or else the one on PATH."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_TOOLS = Path(os.environ.get("TESTBED_CACHE") or _CACHE / "skill-testbed", "tools/bin")
_HELM = shutil.which("helm", path=_TOOLS) or shutil.which("helm")


def helm_template(chart, *options):
    if not _HELM:
        pytest.skip("needs Helm, which `tests/testbed/testbed install` brings")
    return subprocess.run(
        [_HELM, "template", chart, *options],
        env=os.environ | {"KUBECONFIG": os.devnull},
        capture_output=True,
        encoding="utf-8",
    )
