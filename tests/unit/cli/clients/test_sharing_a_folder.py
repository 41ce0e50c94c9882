"""`skillctl mcp --share` touches nothing outside the folder, and replaces nothing in it."""

import json
import os

import pytest
from typer.testing import CliRunner

from skill_operator.cli.clients.gateway import connect
from skill_operator.cli.clients.share_tools import ShareTools
from skill_operator.cli.clients.shared_folder import SharedFolder
from skill_operator.cli.clients.workspaces import WorkspaceClient
from skill_operator.cli.main import app
from tests.harness.agents import error_of, facts_of
from tests.harness.skills import write
from tests.harness.workspaces import RemoteWorkspace


@pytest.fixture
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write(home, {"outside/secret": "s", "share/docs/a.txt": "a", "share/docs/.env": "key"})
    (home / "share/docs/link").symlink_to(home / "outside/secret")
    (home / "share/door").symlink_to(home / "outside")
    (home / "share/dangling").symlink_to(home / "outside/new")
    os.mkfifo(home / "share/docs/pipe")
    return home


@pytest.fixture
async def use(shared_serve, home):
    async def report(_):
        pass

    async with connect(shared_serve.url) as gateway:
        tools = ShareTools(SharedFolder(home / "share"), WorkspaceClient(gateway))
        yield lambda tool, **arguments: tools.use(tool, json.dumps(arguments).encode(), report)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


async def test_only_ordinary_files_inside_go_in(use, home, shared_serve):
    workspace = RemoteWorkspace(shared_serve)
    assert facts_of(await use("list_shared_files"))["files"] == {"docs/": None}
    assert facts_of(await use("list_shared_files", path="docs"))["files"] == {"docs/a.txt": 1}
    outside = ["..", "../outside/secret", f"{home}/outside/secret", "/", "door", "door/secret"]
    for path in [*outside, "docs/link", "docs/pipe", "docs/.env", "docs/a\0"]:
        for result in (
            await use("copy_from_shared", path=path, to="x", workspace=workspace.id),
            await use("list_shared_files", path=path),
        ):
            assert error_of(result)["kind"] == "invalid_input", path
    assert error_of(await use("copy_from_shared", path="absent"))["kind"] == "not_found"

    copied = facts_of(await use("copy_from_shared", path=".", workspace=workspace.id))
    assert copied["left_out"].startswith("5 ") and "docs/.env" in copied["left_out"]
    await use("copy_from_shared", path="docs", to="in", workspace=workspace.id)
    await use("copy_from_shared", path="docs/a.txt", to="into/", workspace=workspace.id)
    await use("copy_from_shared", path="docs/a.txt", to=".", workspace=workspace.id)
    assert set(workspace.contents()) == {"docs/a.txt", "in/a.txt", "into/a.txt", "a.txt"}


async def test_a_folder_of_many_files_goes_in_and_comes_back(use, home):
    files = {f"{n % 3}/{n}.txt": str(n) for n in range(30)} | {"large": "x" * 2**20, "empty": ""}
    write(home / "share/many", files)
    (home / "share/many/deep/nothing").mkdir(parents=True)
    copied = facts_of(await use("copy_from_shared", path="many"))
    assert (copied["copied"], len(copied["files"])) == (32, 20)
    await use("copy_to_shared", workspace=copied["workspace"], path="many", to="back")
    assert files_in(home / "share/back") == files
    assert (home / "share/back/deep/nothing").is_dir()


async def test_files_come_out_only_inside_and_under_unused_names(use, home, shared_serve):
    files = {"docs/a.txt": "new", "docs/.git/hooks/x": "x", "docs/b\n": "x", "docs/door/c": "c"}
    at = {"workspace": RemoteWorkspace(shared_serve, files).id}
    before = files_in(home)
    for to in ("../x", f"{home}/outside/x", "door/x", "door/", ".bashrc", ".git/x", "docs/a.txt/x"):
        for path in ("docs/a.txt", "docs"):
            result = await use("copy_to_shared", path=path, to=to, **at)
            assert error_of(result)["kind"] == "invalid_input", to
    assert error_of(await use("copy_to_shared", path="doc", **at))["kind"] == "not_found"
    assert files_in(home) == before

    for to in ("", "", "dangling", "docs/link", "docs/pipe"):
        await use("copy_to_shared", path="docs/a.txt", to=to, **at)
    assert facts_of(await use("copy_to_shared", path="docs/", **at))["left_out"].startswith("2 ")
    copies = "docs/a (2).txt", "docs/a (3).txt", "dangling (2)", "docs/link (2)", "docs/pipe (2)"
    added = {f"share/{path}": "new" for path in (*copies, "docs (2)/a.txt")}
    assert files_in(home) == before | added | {"share/docs (2)/door/c": "c"}


async def test_a_copy_goes_into_a_folder_that_exists_and_out_of_a_hidden_one(
    use, home, shared_serve
):
    workspace = RemoteWorkspace(shared_serve, {"b": "b", "sub/c": "c", ".outputs/1-out.txt": "o"})
    for path, to, copy in (
        ("b", "docs", "docs/b"),
        ("sub", "docs", "docs/sub/c"),
        (".outputs/1-out.txt", "", "1-out.txt"),
    ):
        result = await use("copy_to_shared", workspace=workspace.id, path=path, to=to)
        assert facts_of(result)["files"] == {copy: 1} and (home / "share" / copy).is_file()
    result = await use("copy_from_shared", workspace=workspace.id, path="docs/b", to="sub")
    assert facts_of(result)["files"] == {"sub/b": 1}


async def test_small_files_come_out_in_one_request_and_never_executable(
    use, home, shared_serve, monkeypatch
):
    write(home / "share/bin", {"a": "a", "b": "b"})
    (home / "share/bin/a").chmod(0o755)
    id = facts_of(await use("copy_from_shared", path="bin"))["workspace"]
    listed = shared_serve.http.get(f"/workspaces/{id}").json()["files"]
    assert [file["executable"] for file in listed] == [True, False]
    monkeypatch.delattr(WorkspaceClient, "read")
    await use("copy_to_shared", workspace=id, path="bin", to="back")
    assert files_in(home / "share/back") == {"a": "a", "b": "b"}
    assert not os.access(home / "share/back/a", os.X_OK)


def test_a_copy_that_fails_leaves_nothing(home):
    before = files_in(home)
    with pytest.raises(RuntimeError), SharedFolder(home / "share").new_file("out.zip") as new:
        new.file.write(b"half")
        raise RuntimeError
    assert files_in(home) == before


@pytest.mark.parametrize("share", [".", "share", "share/docs"])
def test_the_skills_cannot_be_shared(home, share):
    result = CliRunner().invoke(app, ["mcp", str(home / "share"), "--share", str(home / share)])
    assert result.exit_code == 2 and "--share must" in result.output
