"""A forked call cannot be told from a fresh process, and is spawned where it could be."""

import json
import os
import signal
import subprocess
import sys

import pytest


@pytest.fixture
def with_library(start, tmp_path):
    def with_library(library, entrypoint, flags=(), **settings):
        (tmp_path / "packages").mkdir()
        (tmp_path / "packages/library.py").write_text(library)
        flags = ["--local", "--packages", tmp_path / "packages", *flags]
        return start(f"import json, library\n{entrypoint}", flags=flags, **settings)

    return with_library


def test_calls_share_imports_but_no_state(with_library):
    runner = with_library(
        "import os, random, tempfile\nloaded_by, seen = os.getpid(), []",
        "import os, random, tempfile\nlibrary.seen.append(1)\n"
        "print(json.dumps([library.loaded_by, len(library.seen), os.getenv('SKILL_REQUEST_ID'),"
        " os.listdir(), random.random(), tempfile.gettempdir()]))",
    )
    first, second = runner.output(headers={"X-Request-Id": "r1"}), runner.output()
    assert first[0] == second[0]
    assert (first[1:4], second[1:4]) == ([1, "r1", []], [1, None, []])
    assert first[4] != second[4]
    assert first[5] != second[5]


def test_numpy_has_its_own_random_state_and_fits_in_memory(start):
    source = "import numpy.random\nm = numpy.random.rand(300, 300)\nprint((m @ m).sum())"
    runner = start(source, python=sys.executable, flags=[])  # as in an image that has NumPy
    assert runner.output() != runner.output()
    assert "spawning" not in runner.stop()


def test_a_fork_sees_what_python_itself_would_show(start):
    source = """
        import json, os, signal, sys
        import sibling
        print(json.dumps([
            __name__, __file__, sorted(globals()), sys.argv, sys.path[0],
            sibling.pid == os.getpid(),
            [str(signal.getsignal(n)) for n in (signal.SIGTERM, signal.SIGCHLD, signal.SIGPIPE)],
            list(signal.pthread_sigmask(signal.SIG_BLOCK, [])), signal.set_wakeup_fd(-1),
            sorted(os.listdir("/dev/fd")),
        ]))
    """
    files = {"src/run.py": source, "src/sibling.py": "import os\npid = os.getpid()"}
    runner = start(files, entrypoint="src/run.py")
    forked = runner.output()
    plain = subprocess.check_output(
        [sys.executable, runner.scratch / "skill/src/run.py"], input=b""
    )
    assert forked == json.loads(plain)


def test_a_fork_ends_as_python_does(start, tmp_path):
    source = """
        import atexit, threading
        kept = open("unflushed", "w")
        kept.write("data")
        order = []
        def late():
            threading.main_thread().join()
            order.append("thread")
        threading.Thread(target=late).start()
        atexit.register(lambda: print('["%s", "atexit"]' % order[0], end=""))
    """
    (out := tmp_path / "out").mkdir()
    runner = start(source, writable=[str(out)], write=True, workdir=str(out))
    assert runner.output() == ["thread", "atexit"]
    assert (out / "unflushed").read_text() == "data"


@pytest.mark.parametrize(
    "library",
    [
        "threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "pair = socket.socketpair()",
        "cache = os.path.expanduser('~/.cache')",
        "request = os.getenv('SKILL_REQUEST_ID')",
        "dice = random.Random()",
    ],
)
def test_imports_that_a_fork_would_share_are_run_for_each_call(with_library, library):
    prelude = "import os, random, socket, threading\npid = os.getpid()\n"
    runner = with_library(prelude + library, "print(json.dumps([library.pid]))")
    assert runner.output() != runner.output()


def test_an_import_sees_what_the_entrypoint_did_before_it(start, tmp_path):
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/library.py").write_text("import os\nmode = os.getenv('MODE')")
    source = "import os\nos.environ['MODE'] = '7'\nimport library\nprint(library.mode)"
    assert start(source, flags=["--local", "--packages", tmp_path / "packages"]).output() == 7


def test_a_skill_module_may_be_named_like_a_standard_one(start):
    files = {"run.py": "import struct\nprint(struct.mine)", "struct.py": "mine = 1"}
    assert start(files).output() == 1


def test_secrets_are_masked_in_errors_and_progress_and_short_ones_only_as_words(start, tmp_path):
    (secret := tmp_path / "secrets/app").mkdir(parents=True)
    for key, value in {"DEBUG": "1", "REGION": "us", "KEY": "sk-0123456789"}.items():
        (secret / key).write_text(value)
    source = """
        print('[event] login {"try": 1, "url": "db://me:sk-0123456789@host"}')
        print('{"error": "E_SKILL_001", "message": "user 17 in us sent Xsk-0123456789X"}')
        exit(1)
    """
    runner = start(source, flags=["--secrets", secret.parent], secrets={"app": {}})
    assert runner.begin()[2] == {"try": 1, "url": "db://me:***@host"}
    error = runner.error()
    assert (error["code"], error["message"]) == ("E_SKILL_001", "user 17 in *** sent X***X")


def test_a_rotated_secret_reaches_imports_and_is_masked(with_library, tmp_path):
    (secret := tmp_path / "secrets/db").mkdir(parents=True)
    (secret / "password").write_text("first-value")
    runner = with_library(
        "import os\npassword = os.environ['PASSWORD']",
        "assert input() == '{}', library.password\nprint(json.dumps([library.password]))",
        flags=["--secrets", secret.parent],
        secrets={"db": {"PASSWORD": "password"}},
    )
    assert runner.output() == ["first-value"]
    (secret / "password").write_text("second-value")
    assert runner.output() == ["second-value"]
    assert runner.error("crash")["message"].endswith("AssertionError: ***")
    (secret / "password").unlink()
    assert runner.error()["message"] == "The Secret db has no key password."
    assert "-value" not in runner.stop()


def test_calls_go_on_when_the_warm_parent_dies(start, until, gone):
    source = """
        import json, os, signal
        if input() != "{}":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            print("[event] waiting", json.dumps({"pid": os.getpid(), "parent": os.getppid()}))
            signal.sigwait([signal.SIGUSR1])
        print(os.getppid())
    """
    runner = start(source)
    _, response, running = runner.begin("wait")
    os.kill(running["parent"], signal.SIGKILL)
    until(lambda: gone(running["parent"]))
    assert runner.output() not in (running["parent"], runner.process.pid)
    os.kill(running["pid"], signal.SIGUSR1)
    assert b'"output"' in response.read()
