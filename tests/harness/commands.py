"""The programs that a user would type, kept away from every cluster but the testbed."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SKILLCTL = Path(sys.executable).with_name("skillctl")
_DEVELOPERS_VARIABLES = dict(os.environ)
"""As they were before conftest.py hid the developer's package index from the skills."""


def run(*command, stdin=None, cwd=None, timeout=240, env=None):
    """Returns the output of a command that must succeed."""
    __tracebackhide__ = True
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=stdin, cwd=cwd, env=env, timeout=timeout, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, f"{' '.join(words)}\n{done.stdout}{done.stderr}"
    return done.stdout


def uv(*arguments, cwd=None):
    """Runs uv with the developer's own index, to fetch a tool for a test."""
    return run(SKILLCTL.with_name("uv"), *arguments, cwd=cwd, env=_DEVELOPERS_VARIABLES)


def node_folder():
    """The cluster's folder inside `testbed run`, and None anywhere else."""
    state = os.environ.get("TESTBED_STATE")
    if state and os.environ.get("KUBECONFIG") == f"{state}/super-admin.conf":
        return Path(state)
    return None


def _on_testbed(*command, **options):
    if not node_folder():
        raise RuntimeError(f"tests run {command[0]} only inside `tests/testbed/testbed run`")
    return run(*command, **options)


def kubectl(*args, **options):
    return _on_testbed("kubectl", *args, **options)


def helm(*args):
    return _on_testbed("helm", *args, cwd=ROOT)


def skillctl(*args, **options):
    return run(SKILLCTL, *args, **options)


def testbed(*args):
    return _on_testbed(ROOT / "tests/testbed/testbed", *args, cwd=ROOT)


testbed.__test__ = False
