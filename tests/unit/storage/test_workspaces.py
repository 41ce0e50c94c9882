"""Workspaces in a folder and in a real S3 server: what is stored, and what is left afterwards."""

import asyncio
import os
import random
from types import SimpleNamespace

import obstore
import pytest

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.storage.manifest import ANY
from skill_operator.storage.objects import PART_BYTES, BucketStore, FolderStore
from skill_operator.storage.workspaces import Workspaces, owner_of
from tests.harness.s3 import s3_server

LIMITS = WorkspaceLimits(ttl_seconds=100, max_size="12Mi", max_per_caller="16Mi")
MIB = 2**20


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """Makes the workspaces of one more gateway on the same store, with a clock that tests move."""

    def open_store():
        if request.param == "folder":
            return FolderStore(tmp_path)
        server = request.getfixturevalue("s3")
        return BucketStore(f"{server.url}/{tmp_path.name}", server.options)

    def stored():
        found = obstore.list(open_store()._backend, "workspaces").collect()
        return {each["path"]: each["size"] for each in found}

    place = SimpleNamespace(now=1000.0, store=open_store(), stored=stored)
    place.gateway = lambda: Workspaces(open_store(), LIMITS, lambda: place.now)
    place.content_bytes = lambda: sum(n for key, n in stored().items() if "/content/" in key)
    return place


async def read(workspace, path, *range):
    await workspace.load()
    return b"".join([chunk async for chunk in workspace.read(workspace.file(path), *range)])


async def kind_of(attempt):
    with pytest.raises(Failure) as raised:
        await attempt
    return raised.value.kind


async def stream(*chunks, then=None):
    for chunk in chunks:
        yield chunk
    if then:
        raise then


async def test_content_is_stored_once_and_goes_with_its_last_file(place):
    workspace, data = await place.gateway().create("ann"), random.Random(1).randbytes(5 * MIB)
    await workspace.write("a", data)
    await workspace.write("dir/b", stream(data[:7], data[7:]))
    assert place.content_bytes() == len(data)
    edge = PART_BYTES - 2, PART_BYTES + 2
    assert await read(workspace, "dir/b", *edge) == data[slice(*edge)]

    await workspace.write("a", b"new")
    assert await read(workspace, "dir/b") == data
    old = workspace.file("dir/b")
    await workspace.delete("dir")
    assert place.content_bytes() == 3
    assert await kind_of(anext(workspace.read(old))) == "conflict"
    await workspace.destroy()
    assert place.stored() == {}


async def test_a_write_that_fails_leaves_nothing(place):
    workspace = await place.gateway().create("ann")
    first = await workspace.write("a", b"old")
    cut = stream(bytes(9 * MIB), then=Failure(ErrorKind.INVALID_INPUT, "cut off"))
    assert await kind_of(workspace.write("a", cut)) == "invalid_input"
    assert await kind_of(workspace.write("a", stream(*[bytes(MIB)] * 13))) == "workspace_full"
    unread = stream(then=AssertionError("it was read"))
    assert await kind_of(workspace.write("a", unread, size=13 * MIB)) == "workspace_full"

    stale = await place.gateway().open("ann", workspace.id)
    await workspace.write("a", b"new", base=first.sha256)
    assert await kind_of(stale.write("a", b"other", base=first.sha256)) == "conflict"
    await workspace.destroy()
    assert await kind_of(stale.write("late", b"late")) == "not_found"
    assert place.stored() == {}


async def test_gateways_that_write_at_once_lose_no_file(place):
    gateways = [place.gateway(), place.gateway()]
    workspace = await gateways[0].create("ann")

    async def write(number):
        opened = await gateways[number % 2].open("ann", workspace.id)
        await opened.write(f"f{number}", b"%d" % (number % 3))

    await asyncio.gather(*map(write, range(12)))
    assert [await read(workspace, f"f{n}") for n in range(12)] == [b"0", b"1", b"2"] * 4
    assert place.content_bytes() == 3


async def test_what_a_gateway_remembers_hides_no_change_and_makes_up_no_conflict(place):
    first, second = place.gateway(), place.gateway()
    id = (await first.create("ann")).id

    async def write(gateway, content, base):
        workspace = await gateway.open_as(owner_of("ann"), id, to_change=True)
        return (await workspace.write("file", content, base=base)).sha256

    one = await write(first, b"1", None)
    two = await write(second, b"2", one)
    assert await kind_of(write(first, b"x", one)) == "conflict"
    three = await write(second, b"3", two)
    await write(first, b"4", three)
    assert await read(await second.open("ann", id), "file") == b"4"
    await (await second.open("ann", id)).destroy()
    assert await kind_of(write(first, b"5", ANY)) == "not_found"
    assert place.stored() == {}


async def test_each_caller_has_its_own_workspaces_and_total(place):
    gateway = place.gateway()
    first, second = await gateway.create("ann"), await gateway.create("ann")
    assert await kind_of(gateway.open("bob", first.id)) == "not_found"
    assert await kind_of(gateway.open("bob", f"../{owner_of('ann')}/{first.id}")) == "not_found"
    await first.write("a", bytes(10 * MIB))
    for content in (bytes(7 * MIB), stream(bytes(7 * MIB))):
        assert await kind_of(second.write("a", content)) == "workspace_full"
    await second.write("a", bytes(6 * MIB))
    assert await kind_of(gateway.create("ann")) == "workspace_full"
    await gateway.create("bob")
    await first.delete("a")
    await gateway.create("ann")


async def test_only_unused_workspaces_expire_and_nothing_of_them_is_left(place):
    gateway = place.gateway()
    used, unused, held = [await gateway.create("ann") for _ in range(3)]
    for workspace in (used, unused):
        await workspace.write("a", os.urandom(10))
    await place.store.put(f"workspaces/v1/{owner_of('bob')}/ws-crashed/content/x.0", b"leftover")
    await gateway.open("ann", held.id, for_seconds=150)

    place.now += 90
    await gateway.open("ann", used.id)
    place.now += 20
    assert await kind_of(gateway.open("ann", unused.id)) == "not_found"
    await place.store.put(f"workspaces/v1/{owner_of('ann')}/ledger.json", b"damaged")
    await gateway.expire()
    assert {key.split("/")[3] for key in place.stored()} == {used.id, held.id, "ledger.json"}

    place.now += 100
    await gateway.expire()
    assert place.stored() == {}


async def test_a_store_that_fails_says_so_and_keeps_the_last_state(s3, tmp_path):
    for store, cause in (
        (BucketStore(s3.url, s3.options | {"secret_access_key": "wrong"}), "refused"),
        (FolderStore(tmp_path / "file/folder"), "cannot use its folder: Not a directory$"),
    ):
        (tmp_path / "file").touch()
        with pytest.raises(Failure, match=cause) as raised:
            await Workspaces(store, LIMITS).create("ann")
        assert raised.value.kind == "storage_failed" and s3.endpoint not in raised.value.message
    with pytest.raises(Failure, match=r"storage\.url or storage\.claim"):
        await Workspaces(None, LIMITS).create("ann")


async def test_a_store_that_ignores_conditions_is_refused(s3, monkeypatch):
    put = obstore.put_async
    monkeypatch.setattr(obstore, "put_async", lambda *args, **_: put(*args))
    with pytest.raises(Failure, match="ignores conditional writes"):
        await Workspaces(BucketStore(s3.url, s3.options), LIMITS).create("ann")
