"""A runner that starts empty takes one revision, and never another."""

import base64
import hashlib
import signal
import sys

import pytest

from skill_operator.runner.config import BUNDLE_FILE, CONFIG_FILE

AS_GATEWAY = {"Authorization": "Bearer the-revision"}


@pytest.fixture
def empty(start):
    """An empty runner, and the assignment of a revision."""
    runner = start("print('{\"edition\": 1}')", flags=["--local", "--empty"])
    config, bundle = (runner.revision / name for name in (CONFIG_FILE, BUNDLE_FILE))
    assignment = {
        "options": [f"--token-hash={hashlib.sha256(b'the-revision').hexdigest()}"],
        "config": config.read_text(),
        "bundle": base64.b64encode(bundle.read_bytes()).decode(),
        "installers": [],
    }
    config.unlink()
    bundle.unlink()
    return runner, assignment


def installer(code):
    return {"installers": [{"command": [sys.executable, "-c", code], "env": {"PLAN": "1"}}]}


def test_it_serves_the_revision_that_it_is_given_and_no_other(empty):
    runner, assignment = empty
    assert runner.request("/healthz", method="GET")[0] == 200
    assert runner.request("/load", assignment, AS_GATEWAY)[0] == 401
    early = runner.send("/call", {}, AS_GATEWAY)
    assert runner.request("/load", assignment)[0] == 200
    assert early.getresponse().status in (200, 503)
    assert runner.output({}, AS_GATEWAY) == {"edition": 1}
    assert runner.request("/call", {})[0] == 401  # The pool's token opens only /load.
    assert runner.request("/load", assignment)[0] == 200
    assert runner.request("/load", assignment | {"bundle": ""})[0] == 409
    assert runner.output({}, AS_GATEWAY) == {"edition": 1}


def test_packages_are_installed_before_any_call(empty, tmp_path):
    runner, assignment = empty
    code = f"import os; open({str(tmp_path / 'installed')!r}, 'w').write(os.environ['PLAN'])"
    assert runner.request("/load", assignment | installer(code))[0] == 200
    assert (tmp_path / "installed").read_text() == "1"


@pytest.mark.parametrize("fault", [installer("exit(1)"), {"options": ["--checksum=other"]}])
def test_one_that_cannot_load_refuses_calls_and_ends(empty, fault):
    runner, assignment = empty
    assert runner.request("/load", assignment | fault)[0] == 503
    assert runner.request("/call", {}, AS_GATEWAY)[0] == 503
    assert runner.process.wait(30) == 1


def test_one_that_is_stopped_while_it_installs_starts_no_call(empty, tmp_path, until):
    runner, assignment = empty
    code = f"import sys; open({str(tmp_path / 'began')!r}, 'w'); sys.stdin.read()"
    load = runner.send("/load", assignment | installer(code))
    until((tmp_path / "began").exists)
    call = runner.send("/call", {}, AS_GATEWAY)
    runner.process.send_signal(signal.SIGTERM)
    assert load.getresponse().status == call.getresponse().status == 503
    assert runner.process.wait(30) == 0
