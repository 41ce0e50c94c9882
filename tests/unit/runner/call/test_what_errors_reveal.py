"""An error or a progress event holds no Secret, and nothing of another caller's."""

import json

import pytest

EXEC = "import json, os, sys\nexec(json.load(sys.stdin))"


@pytest.mark.parametrize("worker", [False, True])
def test_a_mounted_secret_is_masked_whole_and_in_parts(start, tmp_path, worker):
    (mounted := tmp_path / "mounted").mkdir()
    for name, content in {
        "password": b"hunter2\n",
        "key.pem": b"-----BEGIN-----\nfirst-line-of-key\nsecond-line-of-key\n",
        "login.json": b'{"username": "in-a-json-field", "url": "db://me:in-a-url-too@host"}',
        "login.env": b"export TOKEN='in-an-env-line'\r\n",
        "binary": b"\xff\x00raw-bytes",
    }.items():
        (mounted / name).write_bytes(content)
    paths = [str(mounted)]
    runner = start(EXEC, readable=paths, secret_paths=paths, worker=worker)

    for expression, shown in {
        "read('password').decode()": "***",
        "read('key.pem').decode()": "***",
        "read('key.pem').split()[2].decode()": "***",
        "json.loads(read('login.json'))['username']": "***",
        "'username in-a-url-too in-an-env-line'": "username *** ***",
        "repr(read('binary'))": "b'***'",
    }.items():
        code = f"read = lambda name: open({paths[0]!r} + '/' + name, 'rb').read()\n"
        code += f"said = {expression}\n"
        code += "print('[event] e', json.dumps({'said': said, 'n': 1})); sys.exit(said)"
        _, (event, last) = runner.request("/call", code, {"X-Skill-Progress": "1"})
        assert (event["data"]["said"].strip(), last["error"]["message"]) == (shown, shown)

    # A worker may keep the old value, and a running call may read the new one.
    (mounted / "password").write_text("a-rotated-password")
    assert runner.error("sys.exit('hunter2 a-rotated-password')")["message"] == "*** ***"


def test_a_scripts_traceback_holds_no_secret_and_the_reply_says_so(start, tmp_path):
    (mounted := tmp_path / "mounted").mkdir()
    (mounted / "password").write_text("p@ss word/1")
    code = f"""
import urllib.parse
password = open({str(mounted / "password")!r}).read()
raise Exception(password + " " + urllib.parse.quote(password))
"""
    script = {"shape": "script", "entrypoint": None, "scripts": ["run.py"]}
    runner = start(code, readable=[str(mounted)], secret_paths=[str(mounted)], **script)
    reply = runner.output({"script": "run.py"})
    assert reply["stderr"].endswith("Exception: *** ***\n")
    assert "replaced by ***" in reply["warnings"][0]


@pytest.mark.parametrize(
    "leak",
    [
        "print(secret)",
        "logging.warning(secret)",
        "os.write(2, secret.encode())",
        "sys.stdout.buffer.write(json.dumps([secret]).encode() + b'\\n')",
        "subprocess.run(['echo', secret])",
    ],
)
def test_what_a_workers_earlier_call_left_running_is_in_no_later_error(start, leak):
    imports = "import json, logging, os, subprocess, sys, threading, kept\n"
    files = {"run.py": imports + EXEC, "kept.py": "import logging\nlogging.basicConfig()"}
    runner = start(files, worker=True, slots=1)
    first = f"""
secret, kept.go = "of the first caller", threading.Event()
kept.thread = threading.Thread(target=lambda: (kept.go.wait(), {leak}))
kept.thread.start()
sys.__stdout__.write(secret)
sys.stderr.write(secret)
print(1)
"""
    assert runner.output(first) == 1
    second = "kept.go.set(); kept.thread.join(); sys.__stdout__.flush(); logging.error('é' * 600)"
    result = runner.call(second + "; sys.exit('no')", {"X-Skill-Logs": "1"})
    assert result["error"]["message"] == f"ERROR:root:{'é' * 600}\nno"
    assert "first caller" not in json.dumps(result)


def test_a_workers_first_call_may_quote_its_child_processes(start):
    runner = start(EXEC, worker=True, slots=1)
    assert runner.error("os.system('echo why >&2'); sys.exit(1)")["message"] == "why"
