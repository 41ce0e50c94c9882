"""A runner's folders against a real gateway: they end up equal, and move only what they lack."""

import asyncio
import os
import random
import shutil
from types import SimpleNamespace

import pytest

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.calls.transfers import Transfers
from skill_operator.local.storage import serving_runners
from skill_operator.runner.errors import CallError
from skill_operator.runner.sandbox.workspace import CallFolders
from skill_operator.runner.workspace.cache import CheckoutCache
from skill_operator.runner.workspace.client import SyncClient
from skill_operator.storage.objects import FolderStore
from skill_operator.storage.workspaces import Workspaces, owner_of

LIMIT = 2**20


class CountingStore(FolderStore):
    moved = 0

    async def write_parts(self, key, chunks):
        self.moved += 1
        return await super().write_parts(key, chunks)

    def _read_part(self, part):
        self.moved += 1
        return super()._read_part(part)


@pytest.fixture
async def world(tmp_path):
    store, runner_client = CountingStore(tmp_path / "store"), RunnerClient(b"key")
    workspaces, caches = Workspaces(store, WorkspaceLimits()), []

    def pod(slots=2):
        (root := tmp_path / f"pod{len(caches)}").mkdir()
        folders = CallFolders(root)
        cache = CheckoutCache(folders, slots, LIMIT)
        caches.append(cache)

        def call(id, work, with_saves=False):
            ticket = Ticket(owner_of("ann"), id).signed(b"key", 2**40)
            client = SyncClient(runner_client.gateway_address, ticket, lambda _: None)
            with cache.room_for_a_call(id), cache.checkout(id) as checkout:
                checkout.fetch(client, LIMIT, folders.fresh)
                saves = [lambda: checkout.save(client)] * with_saves
                result = work(checkout.tree.root, *saves)
                checkout.save(client)
                return result

        return SimpleNamespace(root=root, call=lambda *args: asyncio.to_thread(call, *args))

    async with serving_runners(workspaces, Transfers(), runner_client):
        yield SimpleNamespace(store=store, pod=pod, new=lambda: workspaces.create("ann"))
    for cache in caches:
        if cache._timer:
            cache._timer.cancel()


def picture(root):
    return {
        str(path.relative_to(root)): path.is_file() and (path.read_text(), os.access(path, os.X_OK))
        for path in root.rglob("*")
    }


def scramble(root, choose):
    def any_path():
        return root.joinpath(*choose.choices("abc", k=choose.randint(1, 3)))

    for _ in range(choose.randint(1, 5)):
        path, action = any_path(), choose.choice("wwwdmrx")
        try:
            if action == "w":
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(choose.choice(["", "1", "2", "3"]))
            elif action == "d":
                path.mkdir(parents=True)
            elif action == "m":
                path.rename(any_path())
            elif action == "x":
                path.chmod(0o755)
            else:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        except OSError:
            continue


@pytest.mark.parametrize("seed", range(4))
async def test_each_pod_starts_in_exactly_what_the_last_call_left(world, seed):
    choose, pods, id = random.Random(seed), [world.pod() for _ in range(3)], (await world.new()).id
    left = {}

    def work(root):
        assert picture(root) == left
        scramble(root, choose)
        return picture(root)

    for _ in range(40):
        left = await choose.choice(pods).call(id, work)


async def test_only_what_is_lacking_moves(world):
    first, second, workspace = world.pod(), world.pod(), await world.new()
    for name in "abc":
        await workspace.write(name, name.encode())

    async def moves(pod, work=lambda _: None):
        before = world.store.moved
        await pod.call(workspace.id, work)
        return world.store.moved - before

    assert [await moves(pod) for pod in (first, second, first)] == [3, 3, 0]
    assert await moves(first, lambda root: (root / "a").rename(root / "z")) == 0
    assert await moves(first, lambda root: shutil.copy(root / "b", root / "y")) == 0
    assert await moves(first, lambda root: (root / "c").write_text("new")) == 1
    assert await moves(second) == 1


async def test_a_change_that_keeps_size_and_time_is_saved_and_so_are_swapped_names(world):
    first, second, id = world.pod(), world.pod(), (await world.new()).id

    def write(path, text):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        os.utime(path, (1, 1))

    def swap(root):
        for old, new in ("ac", "ba", "cb"):
            (root / old).rename(root / new)

    def texts(root):
        return [(root / name / "file").read_text() for name in "ab"]

    await first.call(id, lambda root: [write(root / name / "file", name) for name in "ab"])
    for digit in "0123456789":
        await first.call(id, lambda root, digit=digit: write(root / "a/file", digit))
        assert await second.call(id, texts) == [digit, "b"]
    await first.call(id, swap)
    assert await second.call(id, texts) == ["b", "9"]


async def test_a_pod_finds_what_another_saved_during_its_call(world):
    first, second, id = world.pod(), world.pod(), (await world.new()).id
    loop = asyncio.get_running_loop()

    def write(name, text):
        return lambda root: (root / name).write_text(text)

    def overlapping(mine, theirs):
        def work(root):
            asyncio.run_coroutine_threadsafe(second.call(id, theirs), loop).result()
            mine(root)

        return work

    await first.call(id, write("a", "1"))
    await first.call(id, overlapping(write("a", "2"), write("b", "2")))
    assert await first.call(id, picture) == {"a": ("2", False), "b": ("2", False)}
    with pytest.raises(CallError, match="changed 'a' first"):
        await first.call(id, overlapping(write("a", "3"), write("a", "4")))
    assert await first.call(id, picture) == {"a": ("4", False), "b": ("2", False)}


async def test_a_change_is_not_forgotten_after_a_save_that_failed(world, monkeypatch):
    pod, id = world.pod(), (await world.new()).id

    def refuse(*_):
        raise Failure(ErrorKind.STORAGE_FAILED, "the store is full")

    def work(root, save):
        (root / "file").write_text("new")
        with monkeypatch.context() as patch, pytest.raises(CallError, match="full"):
            patch.setattr(world.store, "write_parts", refuse)
            save()

    await pod.call(id, lambda root: (root / "file").write_text("old"))
    await pod.call(id, work, True)
    assert await world.pod().call(id, picture) == {"file": ("new", False)}


async def test_a_copy_is_saved_though_its_original_was_deleted_meanwhile(world):
    workspace, loop = await world.new(), asyncio.get_running_loop()
    await workspace.write("a", b"content")

    def work(root):
        shutil.copy(root / "a", root / "b")
        asyncio.run_coroutine_threadsafe(workspace.delete("a"), loop).result()

    await world.pod().call(workspace.id, work)
    assert await world.pod().call(workspace.id, picture) == {"b": ("content", False)}


async def test_kept_folders_leave_a_call_its_whole_disk_limit(world):
    pod = world.pod(slots=2)
    for _ in range(4):
        workspace = await world.new()
        await workspace.write("a", bytes(LIMIT * 2 // 5))
        await pod.call(workspace.id, lambda _: None)
    folders = await pod.call((await world.new()).id, lambda _: list(pod.root.iterdir()))
    assert len(folders) == 3  # its own, and the two that fit the other slot


async def test_damaged_content_is_refused(world, tmp_path):
    workspace = await world.new()
    await workspace.write("a", b"right")
    [part] = (tmp_path / "store").rglob("*.0")
    part.write_bytes(b"wrong")
    with pytest.raises(CallError, match="damaged 'a'"):
        await world.pod().call(workspace.id, picture)
