"""A call that hangs, grows or leaves things behind is stopped, and the next one runs."""

import json
import shutil

import pytest

EXEC = "import json, os, sys, threading, time\nexec(json.load(sys.stdin))"
DAEMON = """
read, write = os.pipe()
if not os.fork():
    os.setsid()
    if not os.fork():
        __import__("resource").setrlimit(5, (1, 1))
        os.write(write, str(os.getpid()).encode())
        time.sleep(600)
    os._exit(0)
print("[event] started", json.dumps({"pid": int(os.read(read, 20))}))
"""


@pytest.mark.parametrize("ending", ["exit", "timeout", "disconnect", "runner's exit"])
def test_a_daemon_dies_with_its_call(start, until, gone, ending):
    runner = start(EXEC, timeout_seconds=2 if ending == "timeout" else 600)
    rest = "print(1)" if ending == "exit" else "time.sleep(600)"
    connection, response, daemon = runner.begin(DAEMON + rest)
    if ending == "exit":
        assert json.loads(response.read())["output"] == 1
    elif ending == "timeout":
        assert json.loads(response.read())["error"]["kind"] == "timeout"
    elif ending == "disconnect":
        connection.close()
    else:
        runner.process.stdin.close()
        runner.process.stdin = None
        assert runner.process.wait() == 0
    until(lambda: gone(daemon["pid"]))


def test_a_shell_can_time_out_its_own_children(start):
    runner = start({"run.sh": "timeout 0.05 sleep 600; echo $?"}, entrypoint="run.sh")
    assert runner.output() == 124


def test_memory_is_counted_over_all_of_a_calls_processes(start):
    runner = start(EXEC, memory_bytes=96 << 20)
    greedy = "kept = [b'x' * (1 << 20) for _ in range(2000)]"
    assert runner.error(greedy)["kind"] == "out_of_memory"
    apart = "os.fork(); os.fork(); kept = b'x' * (40 << 20); time.sleep(600)"
    assert runner.error(apart)["kind"] == "out_of_memory"
    shared = "kept = b'x' * (40 << 20); os.fork(); os.fork(); time.sleep(0.2); print(1)"
    assert runner.output(shared) == 1


def test_memory_that_is_only_reserved_is_free(start):
    threads = "for _ in range(200): threading.Timer(0.1, int).start()\nprint(1)"
    assert start(EXEC).output(threads) == 1


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_runs_within_the_default_memory(start):
    source = "new WebAssembly.Memory({initial: 1}); setTimeout(() => console.log(1), 100)"
    assert start({"run.js": source}, entrypoint="run.js").output() == 1


def test_too_many_processes_end_a_call(start):
    runner = start(EXEC, memory_bytes=4 << 30)
    error = runner.error("for _ in range(9): os.fork()\ntime.sleep(600)")
    assert error["message"] == "The skill started more than 256 processes."
    assert runner.output("print(1)") == 1


def test_a_workspace_goes_whatever_is_in_it(start, tmp_path):
    (kept := tmp_path / "kept").mkdir(0o750)
    (kept / "file").touch()
    runner = start(EXEC)
    workspace = runner.output(f"""
print(json.dumps(home := os.getcwd()))
os.symlink({str(kept)!r}, "link")
os.mkdir("locked"); open("locked/file", "w").close(); os.chmod("locked", 0)
for _ in range(1200):
    os.mkdir("deeper"); os.chdir("deeper")
os.chmod(home, 0)
""")
    assert not (tmp_path / workspace).exists()
    assert (kept / "file").exists()
    assert kept.stat().st_mode & 0o777 == 0o750
