"""A user moves files with `skillctl workspace`, and with --file on `call` and `run`."""

import json
import os
import pty
import re
import shlex
import subprocess

import pytest

from tests.harness.commands import SKILLCTL
from tests.harness.skills import typed, write

SHOUT = {
    "SKILL.md": "---\nname: shout\ndescription: Writes a file again in capitals.\n---\nRun it.\n",
    "shout.sh": 'tr a-z A-Z < "$1" > loud.txt',
}
SHOUTING = json.dumps({"script": "shout.sh", "args": ["in.txt"]})
FILES = {"a b%20#?.txt": b"one", "deep/中文/x.bin": bytes(range(256)) * 5000, "empty": b""}


def attempt(*words, **options):
    command = [SKILLCTL, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def paste_advice(done, folder):
    """Runs the command that a call has told the user to run."""
    assert done.returncode == 0, done.stdout + done.stderr
    [advice] = re.findall(r"To get its files: skillctl (.*)", done.stderr)
    assert attempt(*shlex.split(advice), cwd=folder).returncode == 0


def test_a_folder_goes_up_and_comes_down_whole(shared_site, tmp_path):
    write(tmp_path / "data", FILES)
    (tmp_path / "secret").write_text("not for sending")
    (tmp_path / "data/link").symlink_to(tmp_path / "secret")
    id = shared_site.skillctl("workspace", "cp", tmp_path / "data", "new:").strip()
    shared_site.skillctl("workspace", "cp", f"{id}:data", tmp_path / "copy")
    assert contents(tmp_path / "copy") == FILES

    shared_site.skillctl("workspace", "rm", f"{id}:data/deep", f"{id}:data/empty")
    assert shared_site.skillctl("workspace", "ls", id) == "3  data/a b%20#?.txt\n"
    shared_site.skillctl("workspace", "rm", id)
    assert shared_site.http.get(f"/workspaces/{id}").status_code == 404


def test_a_call_takes_a_file_and_says_how_to_get_the_result(shared_site, tmp_path):
    shared_site.provide({"shout": SHOUT})
    (tmp_path / "quiet.txt").write_text("tea")
    namespace = getattr(shared_site, "namespace", None)
    where = ["-n", namespace] if namespace else ["--server", shared_site.url]
    done = attempt(
        "call", "shout", "-i", SHOUTING, "--file", "in.txt=quiet.txt", *where, cwd=tmp_path
    )
    paste_advice(done, tmp_path)
    assert (tmp_path / "loud.txt").read_text() == "TEA"


def test_a_job_takes_a_file_too(cluster, tmp_path):
    cluster.deploy("shout", SHOUT)
    (tmp_path / "in.txt").write_text("tea")
    words = "shout.sh", "--file", "in.txt", "-n", cluster.namespace, "--", "in.txt"
    paste_advice(attempt("run", "shout", *words, cwd=tmp_path), tmp_path)
    assert (tmp_path / "loud.txt").read_text() == "TEA"


def test_a_local_run_shares_its_workspaces_with_serve(shared_serve, tmp_path):
    write(tmp_path, {"in.txt": "tea"} | {f"shout/{path}": text for path, text in SHOUT.items()})
    done = attempt("run", "shout", "--file", "in.txt", "shout.sh", "in.txt", cwd=tmp_path)
    paste_advice(done, tmp_path)
    assert (tmp_path / "loud.txt").read_text() == "TEA"

    [id] = re.findall(r"Made the workspace (\S+)", done.stderr)
    words = "--shell", "--workspace", id, "--command", "cat in.txt loud.txt > both.txt"
    assert json.loads(attempt("run", tmp_path / "shout", *words).stdout)["changed"] == ["both.txt"]
    assert shared_serve.http.get(f"/workspaces/{id}/files/both.txt").text == "teaTEA"


def test_a_skill_keeps_its_own_inputs_that_are_named_like_these_options(tmp_path):
    inputs = {
        "file": "string",
        "workspace": "boolean",
        "shell": "string",
        "values": {"type": "array", "items": "integer"},
    }
    body = 'return {"got": request, "files": os.listdir()}'
    write(
        tmp_path / "own", typed(body, inputs, {"got": "object", "files": "array"}, workspace=True)
    )
    (tmp_path / "sent.txt").touch()
    words = "run --file sent.txt own --file a.csv --workspace --shell=zsh --values 1 --values 2"
    output = json.loads(attempt(*words.split(), cwd=tmp_path).stdout)
    assert output["got"] == {"file": "a.csv", "workspace": True, "shell": "zsh", "values": [1, 2]}
    assert "sent.txt" in output["files"]


def test_only_a_terminal_is_shown_a_progress_bar(shared_serve, tmp_path):
    (tmp_path / "[b].bin").write_bytes(bytes(2_000_000))
    words = "workspace", "cp", tmp_path / "[b].bin", "new:", "--server", shared_serve.url
    assert attempt(*words).stderr == ""
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(theirs, "wb") as terminal:
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": "1"}
        id = subprocess.check_output([SKILLCTL, *words], stderr=terminal, env=environment)
        shown = screen.read(2**16).decode()
    assert re.fullmatch(rb"ws-\w+\n", id)
    assert "Uploading [b].bin" in shown and "2.0/2.0 MB" in shown


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("cp absent new:", "cannot read absent: No such file"),
        ("cp a b", "ID:PATH"),
        (f"rm ws-{'0' * 32}:", "names no file"),
        (f"ls ws-{'0' * 32}", "workspace"),
    ],
)
def test_a_mistake_is_named(shared_serve, words, told):
    done = attempt("workspace", *words.split(), "--server", shared_serve.url)
    assert done.returncode and not done.stdout
    assert told in done.stderr and "Traceback" not in done.stderr
