"""Data passes the runner unchanged, or the reply says what changed."""

import base64
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from skill_operator.runner.call import script
from skill_operator.runner.errors import CallError

PRINTER = "import json, sys\nexec(json.load(sys.stdin))"
SCRIPT = {"shape": "script", "entrypoint": None, "scripts": ["run.py"]}
EXEC_ARGUMENT = "import os, sys\nexec(sys.argv[1])"


def printing(data):
    return f"sys.stdout.buffer.write({data!r})"


def lines(runner, value, headers=None):
    return runner.send("/call", value, headers).getresponse().read().splitlines()


@pytest.mark.parametrize("worker", [False, True])
def test_a_result_keeps_its_own_text(start, worker):
    runner = start(PRINTER, worker=worker)
    for text in (
        b'{"n": 12345678901234567.89, "e": 1e400, "z": -0.0, "f": 1.50}',
        b'{"b": 1, "a": 2, "b": 3}',
        rb'["\ud800", "\u00e9", "' + "é\u2028".encode() + b'"]',
        b"0.1000000000000000000001",
    ):
        [line] = lines(runner, printing(b"\xff log\n" + text + b"\ndone\n"))
        assert re.fullmatch(rb'\{"output":(.*),"seconds":[\d.]+\}', line)[1] == text
    [line] = lines(runner, printing(b'\xef\xbb\xbf{\r\n  "a": [\r\n    "b  c"\r\n  ]\r\n}'))
    assert line.startswith(b'{"output":{"a": ["b  c"]},')


def test_a_worker_that_prints_past_its_stdout_is_told_so(start):
    runner = start(PRINTER, worker=True)
    for stream in "sys.__stdout__", "open(1, 'w', closefd=False)":
        message = runner.error(f"print('{{}}', file={stream}, flush=True)")["message"]
        assert "sys.__stdout__, descriptor 1" in message


def test_a_result_that_cannot_pass_is_refused_with_the_cause(start):
    runner = start(PRINTER)
    for text, cause in (
        (b'{"a": "caf\xe9"}', "not UTF-8"),
        (b'{"a": [-Infinity]}', "Infinity"),
        (b"[%b]" % (b"1" * 5000), "4300 digits"),
        (b"[" * 600 + b"]" * 600, "500 levels"),
    ):
        error = runner.error(printing(text))
        assert error["kind"] == "invalid_output"
        assert cause in error["message"]
    own = printing(rb'{"error": "E_1", "message": "a \ud800"}') + "; sys.exit(1)"
    assert runner.error(own)["message"] == r"a \ud800"


def test_progress_keeps_its_own_text(start):
    data = rb'{"n": 12345678901234567.89, "s": "\ud800", "e": 1e400}'
    printed = b"[event] a %b\n[event] b caf\xe9\n1" % data
    first, second, _ = lines(start(PRINTER), printing(printed), {"X-Skill-Progress": "1"})
    assert first == b'{"event":"a","data":%b}' % data
    assert json.loads(second)["data"] == {"message": r"caf\xe9"}


def test_a_flag_keeps_every_digit():
    flag = {"input": "n", "style": "value", "flag": "--n", "negation": "", "required": True}
    config = SimpleNamespace(shell=False, entrypoint="run.py", flags=[flag])

    request = script.parse(b'{"n": [12345678901234567.89, -1e-5, 7]}', config)

    assert request.args == ["--n=12345678901234567.89", "--n=-0.00001", "--n=7"]
    for number in (b"1e999999999", b"1e99999999999999999999"):
        with pytest.raises(CallError, match="too many digits"):
            script.parse(b'{"n": %b}' % number, config)


def test_a_scripts_bytes_come_back_exactly(start):
    runner = start(EXEC_ARGUMENT, **SCRIPT)
    code = r"os.write(1, b'\x89P\xff\xfe'); sys.stderr.buffer.write(b'\xe9' + 'é'.encode() * 40000)"
    output = runner.output({"script": "run.py", "args": [code]})
    assert output["stdout"] == "\ufffdP\ufffd\ufffd"
    assert output["stderr"] == "\ufffd" + "é" * 40000
    assert base64.b64decode(output["stdout_base64"]) == b"\x89P\xff\xfe"
    assert base64.b64decode(output["stderr_base64"], validate=True) == b"\xe9" + b"\xc3\xa9" * 40000


def test_deleted_files_are_listed(start):
    code = "os.remove('d/gone'); os.rename('old', 'new'); os.remove('ln'); os.symlink('x', 'ln')"
    files = dict.fromkeys(["d/gone", "old", "ln", "kept"], "text")
    output = start(EXEC_ARGUMENT, **SCRIPT).output(
        {"script": "run.py", "args": [code], "files": files}
    )
    assert (output["deleted"], output["files"]) == (["d/gone", "ln", "old"], {"new": "text"})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_stay_apart(start):
    code = r"for n, f in enumerate([b'a\xfe', b'a\xff', b'a\\xff']): open(f, 'w').write(str(n))"
    output = start(EXEC_ARGUMENT, **SCRIPT).output({"script": "run.py", "args": [code]})
    assert output["files"] == {r"a\xfe": "0", r"a\xff~": "1", r"a\xff": "2"}
    assert output["names_base64"] == {r"a\xfe": "Yf4=", r"a\xff~": "Yf8="}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("shape", [{}, SCRIPT], ids=["typed", "script"])
def test_large_results_on_every_slot_fit_the_runners_memory(start, background, shape):
    runner = start("""print("[" + '{"a":1},' * 500_000 + "[]]")""", **shape)
    calls = [background(lines, runner, {"script": "run.py"}) for _ in range(8)]
    assert all(call.result()[0].count(b":1},") == 500_000 for call in calls)
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{runner.process.pid}/status").read_text())
    # The runner has 64 MiB, and a reply is built once its call's own memory is free again.
    assert int(peak[1]) < (64 + 8 * 4) << 10
