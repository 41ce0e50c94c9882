"""Uploads go in batches, and a download trusts neither the names nor the bytes that it gets."""

import asyncio
import hashlib

import pytest
import typer
from aiohttp import web
from aiohttp.test_utils import TestServer

from skill_operator.base.errors import Failure
from skill_operator.cli.clients.gateway import connect
from skill_operator.cli.clients.workspaces import RemoteFile, WorkspaceClient, batches
from skill_operator.cli.output import one_line
from skill_operator.cli.transfers import plan_downloads


@pytest.mark.parametrize(
    ("path", "sizes", "counts"),
    [
        ("a", [1] * 2001, [1000, 1000, 1]),
        ("a", [1, 2**18 + 1, 1], [1, 2]),
        ("a", [2**18] * 10, [8, 2]),
        ("\x01" * 1000, [0] * 1000, [519, 481]),
    ],
    ids=["many", "one large", "base64", "escaped names"],
)
def test_a_batch_fits_one_request(path, sizes, counts):
    assert [len(batch) for batch in batches(sizes, lambda size: (path, size))] == counts


@pytest.mark.parametrize("path", ["../x", "a/../../x", "//x", "a//x", "a/\0", "link/x", "link/a/x"])
def test_no_name_leads_out_of_the_destination(tmp_path, path, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    with pytest.raises(typer.Exit):
        plan_downloads([RemoteFile(path, 0, "")], "", tmp_path / "out")
    assert "would be written outside" in capsys.readouterr().err


def download(target, sent):
    async def answer(_request):
        return web.Response(body=sent)

    async def main():
        application = web.Application()
        application.router.add_get("/v1/workspaces/ws/files/x", answer)
        async with TestServer(application) as server, connect(str(server.make_url(""))) as gateway:
            file = RemoteFile("x", 5, hashlib.sha256(b"whole").hexdigest())
            await WorkspaceClient(gateway).download("ws", file, target)

    asyncio.run(main())


@pytest.mark.parametrize("sent", [b"whol", b"wrong", b"whole and more"])
def test_other_bytes_leave_the_old_file_and_nothing_else(tmp_path, sent):
    (tmp_path / "x").write_text("old")
    with pytest.raises(Failure, match="damaged"):
        download(tmp_path / "x", sent)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_link_at_the_target_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "other").write_text("old")
    (tmp_path / "x").symlink_to(tmp_path / "other")
    download(tmp_path / "x", b"whole")
    assert [(tmp_path / name).read_text() for name in ("x", "other")] == ["whole", "old"]


def test_a_name_is_printed_on_one_line_and_commands_no_terminal():
    assert one_line("a\n1  b\x1b[2J") == "a\\n1  b\\u001b[2J"
