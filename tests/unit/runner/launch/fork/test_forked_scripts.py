"""A script's first call is a fresh process. Its later calls are forks, with the same replies."""

import json
import os
import re
import signal
import socket
import sys
import textwrap
from pathlib import Path

import pytest

MARK = "'_skill_runner' in __import__('sys').modules and open('forked', 'w').close()"
# Each case has the script's imports, and then what it does.
SCRIPTS = {
    "arguments": ("import sys", "print(sys.argv, vars(sys).get('orig_argv'), sys.path)"),
    "main": ("", "print(__name__, __file__, __spec__, __doc__, list(globals()))"),
    "environment": ("import os, site", "print(sorted(os.environ.items()), site.USER_SITE)"),
    "modules": (
        "import json, sys",
        "print(sorted(name for name in sys.modules if not name.startswith('_skill_runner')))",
    ),
    "no trace of the checks": (
        "import io, os, shutil, socket, sys, tokenize",
        """
        print(open, io.open, os.stat, tokenize._builtin_open, socket._socket.getaddrinfo)
        print(sys.meta_path, shutil.rmtree.avoids_symlink_attacks, hasattr(sys, "__getattr__"))
        """,
    ),
    "exit status": ("import sys", "sys.exit(259)"),
    "exit message": ("import sys", "sys.exit('no such date')"),
    "huge exit status": ("import sys", "sys.exit(2**70)"),
    "exit message with no stderr": ("import sys", "sys.stderr = None; sys.exit('no such date')"),
    "exit of a child": (
        "import os, sys",
        "print(os.wait()[1]) if os.fork() else sys.exit(0)",
    ),
    "no descriptor left": ("import resource", "resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))"),
    "replaced functions": (
        "import gc, os, sys",
        "os.listdir = os._exit = sys.exit = gc.get_objects = gc.unfreeze = None; print(1)",
    ),
    "deleted stream": ("import sys", "del sys.stdout"),
    "signal": ("import os", "print('lost in the buffer'); os.kill(os.getpid(), 15)"),
    "interrupt": ("import atexit", "atexit.register(print, 'bye'); raise KeyboardInterrupt"),
    "traceback": ("import json", "json.loads('{')"),
    "traceback of text": ("", "exec('1 / 0')"),
    "recursion": ("", "def again(): again()\nagain()"),
    "warning": ("import warnings", "warnings.warn('old', DeprecationWarning)"),
    "stdin": ("import sys", "print(input(), sys.stdin.buffer.read(), sys.stdin.isatty())"),
    "buffering": ("import os", "print('second'); os.system('echo first')"),
    "flush before atexit": ("import atexit, os", "atexit.register(os.write, 1, b'2'); print(1)"),
    "closed stdout": ("import os", "print('lost'); os.close(1)"),
    "wrapped stdout": (
        "import io, sys",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, 'utf-8'); print('é')",
    ),
    "C output": ("import ctypes", "ctypes.CDLL(None).puts(b'from C'); print('from Python')"),
    "threads": (
        "import threading",
        """
        threading.Thread(target=lambda: (threading.main_thread().join(), print("late"))).start()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        """,
    ),
    "finaliser": (
        "import typing",
        """
        class Noisy:
            def __del__(self): print("finalised")
        kept: typing.List[Noisy] = [Noisy()]
        """,
    ),
    "unclosed files": (
        "import sqlite3, zipfile",
        """
        archive = zipfile.ZipFile("a.zip", "w")
        archive.writestr(zipfile.ZipInfo("a"), "text")
        database = sqlite3.connect("a.db")
        database.execute("pragma journal_mode=wal")
        database.execute("create table a (b)")
        """,
    ),
    "multiprocessing": (
        "import multiprocessing",
        """
        class Point: pass
        def make(_): return Point()
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(type(pool.map(make, [0])[0]) is Point)
        """,
    ),
    "variable before an import": (
        "import os\nos.environ['MODE'] = 'Agg'\nimport library",
        "print(library.mode)",
    ),
    "path before an import": (
        "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/lib')\nimport struct",
        "print(struct.mine)",
    ),
    "optional import": (
        "try:\n    import absent\nexcept ImportError:\n    import os\n    os.environ['MODE'] = 'a'"
        "\nimport library",
        "print(library.mode)",
    ),
    "own module": ("import json, sibling", "print(sibling.arguments)"),
}
OWN_FILES = {
    "scripts/lib/struct.py": "mine = 1",
    "scripts/sibling.py": "import sys\narguments = sys.argv[1:]\nprint('imported')",
}
# Each of these runs in the call, and the imports before it in the parent.
LIBRARIES = {
    "arguments": "value = sys.argv[1:]",
    "stdin": "value = sys.stdin.read()",
    "folder": "value = os.getcwd() == os.path.realpath('.') and os.path.abspath('in.txt')",
    "file": "value = os.path.exists('in.txt')",
    "listing": "value = os.listdir()",
    "write": "value = open('made', 'w').write('x')",
    "program": "value = os.system('echo ran')",
    "subprocess": "import subprocess\nvalue = subprocess.check_output('ls')",
    "pathlib": "import pathlib\nvalue = pathlib.Path('in.txt').read_text()",
    "lookup": "import socket\nvalue = socket.getaddrinfo('127.0.0.1', 1)",
    "seed": "random.seed(1)\nvalue = None",
    "main": "import __main__\nvalue = None",
    "optional": "try:\n    from sibling import value\nexcept ImportError:\n    value = None",
    "path": "sys.path.insert(0, '/nowhere')\nvalue = None",
}


@pytest.fixture
def with_scripts(start, tmp_path):
    def with_scripts(scripts, files=None, library="", flags=(), **settings):
        (tmp_path / "packages").mkdir()
        (tmp_path / "packages/library.py").write_text(library)
        flags = ["--local", "--packages", tmp_path / "packages", *flags]
        settings |= {"shape": "script", "entrypoint": None, "scripts": list(scripts)}
        return start(scripts | (files or {}), flags=flags, **settings)

    return with_scripts


def reply(runner, **input):
    """Returns the reply without the names of the call's folders, and whether it was forked."""
    output = runner.output({"stdin": "one\ntwo\n", "files": {"in.txt": "x"}} | input)
    forked = output["files"].pop("forked", None) is not None
    return json.loads(re.sub(r"/work/[0-9a-f]{20}", "", json.dumps(output))), forked


@pytest.fixture
def forked_reply(until):
    def forked_reply(runner, **input):
        return until(lambda: (made := reply(runner, **input))[1] and made[0])

    return forked_reply


def test_a_fork_replies_as_a_fresh_process_does(with_scripts, forked_reply):
    scripts = {
        f"scripts/{name.replace(' ', '_')}_case.py": f"{imports}\n{MARK}\n{textwrap.dedent(body)}"
        for name, (imports, body) in SCRIPTS.items()
    }
    runner = with_scripts(scripts, OWN_FILES, "import os\nmode = os.getenv('MODE')")
    differences = {}
    for name in scripts:
        fresh, was_forked = reply(runner, script=name, args=["é", "", "a b"])
        assert not was_forked
        if (forked := forked_reply(runner, script=name, args=["é", "", "a b"])) != fresh:
            differences[name] = forked, fresh
    assert not differences, json.dumps(differences, indent=1)


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_import_that_depends_on_the_call_is_made_in_the_call(
    with_scripts, forked_reply, library
):
    script = f"""
        import decimal, random, sys, library
        {MARK}
        main = getattr(library, "__main__", sys.modules["__main__"])
        seeded = random.random() == random.Random(1).random()
        print(library.value, seeded, sys.path, vars(main) is globals())
    """
    source = f"import os, random, sys\n{LIBRARIES[library]}"
    runner = with_scripts({"bin/a.py": script}, {"bin/sibling.py": "value = 1"}, source)
    fresh, _ = reply(runner, script="bin/a.py", args=["x"])
    assert fresh["exit_code"] == 0
    assert forked_reply(runner, script="bin/a.py", args=["x"]) == fresh
    assert runner.stop().count("importing_in_calls") == 1


def test_a_script_may_have_a_file_named_like_a_module_that_it_imports(with_scripts, forked_reply):
    script = f"import json, random\n{MARK}\nprint(random.choice([1]))"
    runner = with_scripts({"bin/a.py": script}, {"bin/bisect.py": "print('mine')\nbisect = 0"})
    assert forked_reply(runner, script="bin/a.py")["stdout"] == "mine\n1\n"


@pytest.mark.parametrize(
    ("script", "library"),
    [
        ("import library", "print('a banner')"),
        ("import library", "import warnings\nwarnings.warn('old', DeprecationWarning, 2)"),
        ("print(1 is 1)", ""),
        ("import traceback\ntraceback.print_stack()", ""),
    ],
)
def test_a_script_that_no_fork_can_stand_in_for_stays_fresh(with_scripts, script, library):
    runner = with_scripts({"a.py": f"{script}\n{MARK}"}, library=library)
    fresh = reply(runner, script="a.py")
    next(line for line in runner.process.stdout if b'"spawning"' in line)
    assert fresh[0]["stdout"] or fresh[0]["stderr"]
    assert reply(runner, script="a.py") == fresh


def test_a_plain_command_is_forked_and_any_other_goes_to_bash(with_scripts, forked_reply):
    script = f"import os, sys\n{MARK}\nprint(sys.executable, sys.argv, sorted(os.environ.items()))"
    runner = with_scripts({"scripts/a.py": script}, shell=True)
    for program in ("python scripts/a.py", "python3 ./scripts/a.py", "scripts/a.py"):
        command = f"""{program} 'a b' "c;" --d=e"""
        fresh, was_forked = reply(runner, command=f"{command} #")
        assert not was_forked
        assert forked_reply(runner, command=command) == fresh
    piped, was_forked = reply(runner, command="python scripts/a.py | wc -l")
    assert (piped["stdout"], was_forked) == ("1\n", False)


def test_forks_share_no_state_and_take_the_longest_arguments(with_scripts, forked_reply):
    script = f"""
        import random, sys, library
        {MARK}
        library.seen.append(sum(map(len, sys.argv[1:])))
        print(library.seen, random.random())
    """
    runner = with_scripts({"a.py": script}, library="seen = []")
    first, second = (
        forked_reply(runner, script="a.py", args=["x" * 100_000] * 5)["stdout"].split()
        for _ in range(2)
    )
    assert first[0] == second[0] == "[500000]"
    assert first[1] != second[1]


def test_a_script_with_inline_metadata_and_numpy_is_forked(start, forked_reply):
    script = f"""\
        #!/usr/bin/env -S uv run --script
        # /// script
        # dependencies = ["numpy"]
        # ///
        try:
            import numpy
        except ImportError:
            raise SystemExit("Install numpy.")
        {MARK}
        print(numpy.loadtxt("in.txt", str))
    """
    settings = {"shape": "script", "entrypoint": None, "scripts": ["a"]}
    runner = start({"a": script}, flags=[], python=sys.executable, **settings)
    assert forked_reply(runner, script="a")["stdout"] == "x\n"
    assert "importing_in_calls" not in runner.stop()


def test_a_rotated_secret_reaches_a_scripts_imports(with_scripts, forked_reply, tmp_path):
    (secret := tmp_path / "secrets/db").mkdir(parents=True)
    runner = with_scripts(
        {"a.py": f"import library\n{MARK}\nprint(len(library.key))"},
        library="import os\nkey = os.environ['KEY']",
        flags=["--secrets", secret.parent],
        secrets={"db": {"KEY": "key"}},
    )
    for value in ("first-value", "the-second-value"):
        (secret / "key").write_text(value)
        assert forked_reply(runner, script="a.py")["stdout"] == f"{len(value)}\n"


def test_an_import_that_reads_a_volume_sees_its_changes(with_scripts, forked_reply, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    runner = with_scripts(
        {"a.py": f"import library\n{MARK}\nprint(library.text)"},
        library=f"with open('{volume}/file') as file: text = file.read()",
        readable=[str(volume)],
    )
    for text in ("old", "new"):
        (volume / "file").write_text(text)
        assert forked_reply(runner, script="a.py")["stdout"] == f"{text}\n"


def test_a_parent_starts_outside_a_workdir_to_which_calls_write(
    with_scripts, forked_reply, tmp_path
):
    (volume := tmp_path / "volume").mkdir()
    runner = with_scripts(
        {"a.py": f"import os\n{MARK}\nprint(os.getppid())"},
        writable=[str(volume)],
        write=True,
        workdir=str(volume),
    )
    parent = int(forked_reply(runner, script="a.py")["stdout"])
    assert Path(f"/proc/{parent}/cwd").readlink().parent == runner.scratch / "work"
    assert runner.output({"script": "a.py"})["stdout"] == f"{parent}\n"
    assert (volume / "forked").exists()


def test_an_idle_parent_gives_its_memory_to_a_call(with_scripts, forked_reply, until, gone):
    large = f"import os, library\n{MARK}\nprint(os.getppid())"
    library = "held = b'x' * (40 << 20)"
    runner = with_scripts({"large.py": large, "other.py": ""}, library=library, slots=1)
    parent = int(forked_reply(runner, script="large.py")["stdout"])
    assert not gone(parent)
    reply(runner, script="other.py")
    until(lambda: gone(parent))


def test_a_script_is_forked_again_after_its_parent_dies(with_scripts, forked_reply, until, gone):
    runner = with_scripts({"a.py": f"import os\n{MARK}\nprint(os.getppid())"})
    parent = int(forked_reply(runner, script="a.py")["stdout"])
    os.kill(parent, signal.SIGKILL)
    until(lambda: gone(parent))
    assert int(forked_reply(runner, script="a.py")["stdout"]) != parent


def test_a_forked_script_has_the_skills_network_grant(with_scripts, forked_reply):
    script = f"""
        import socket, sys
        {MARK}
        print([socket.socket().connect_ex(("127.0.0.1", int(port))) == 0 for port in sys.argv[1:]])
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        ports = [server.getsockname()[1] for server in (one, two)]
        runner = with_scripts({"a.py": script}, network=True, ports=ports[:1])
        made = forked_reply(runner, script="a.py", args=list(map(str, ports)))
    assert made["stdout"] == "[True, False]\n"
