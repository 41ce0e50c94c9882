"""A user moves files with `skillctl workspace`, and with --file on `call` and `run`."""

import json
import os
import pty
import re
import shlex
import socket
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


def test_executable_bits_empty_folders_and_linked_files_go_both_ways(shared_serve, tmp_path):
    files = {"small.sh": "a", "small": "a", "large.sh": "b" * 2**19, "large": "b" * 2**19}
    write(tmp_path / "data", files)
    (tmp_path / "data/deep/nothing").mkdir(parents=True)
    (tmp_path / "data/latest").symlink_to("small")
    for script in tmp_path.glob("data/*.sh"):
        script.chmod(0o755)
    done = attempt("workspace", "cp", "data", "new:", "--server", shared_serve.url, cwd=tmp_path)
    shared_serve.skillctl("workspace", "cp", f"{done.stdout.strip()}:data", tmp_path / "copy")
    assert (tmp_path / "copy/deep/nothing").is_dir()
    assert (tmp_path / "copy/latest").read_text() == "a"
    bits = {name: os.access(tmp_path / "copy" / name, os.X_OK) for name in files}
    assert bits == {name: name.endswith(".sh") for name in files}


def test_a_download_that_is_terminated_leaves_nothing(tmp_path):
    file = {"path": "x", "size": 9, "sha256": "", "executable": False}
    listing = json.dumps(
        {"id": "ws-1", "size": 9, "expires": "", "files": [file], "empty_folders": []}
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        words = "workspace", "cp", "ws-1:x", ".", "--server", f"127.0.0.1:{server.getsockname()[1]}"
        with subprocess.Popen([SKILLCTL, *words], cwd=tmp_path, stderr=subprocess.PIPE) as copy:
            with server.accept()[0] as first:
                first.recv(2**16)
                first.sendall(b"HTTP/1.0 200\r\nContent-Type: application/json\r\n\r\n")
                first.sendall(listing.encode())
            with server.accept()[0]:
                assert len(list(tmp_path.iterdir())) == 1
                copy.terminate()
                assert (copy.communicate()[1], copy.returncode) == (b"", 143)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "variables", "told"),
    [
        ("workspace cp odd new: --local", {}, "not UTF-8. Nothing was copied. Give it another"),
        (f"workspace ls ws-{'0' * 32}", {"KUBECONFIG": "absent"}, "--local or --server"),
        ("workspace new --local", {"XDG_STATE_HOME": "file"}, "its folder: Not a directory"),
        ("run shout --command ls", {}, "--command needs --shell"),
    ],
)
def test_a_message_gives_the_next_step(tmp_path, words, variables, told):
    write(tmp_path, {"file": "", "odd/\udcff": ""})
    write(tmp_path / "shout", SHOUT)
    environment = os.environ | {name: str(tmp_path / path) for name, path in variables.items()}
    done = attempt(*words.split(), cwd=tmp_path, env=environment)
    assert done.returncode and told in done.stderr and "Traceback" not in done.stderr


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
