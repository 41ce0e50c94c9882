"""Unpacked files are kept within a budget, and only for the revision that they belong to."""

from types import SimpleNamespace

import pytest

from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call, Caller, CallRequest
from skill_operator.catalog.bundles import KEPT_BYTES, Bundles


def revision(skill, content=b"a", namespace="default"):
    return SimpleNamespace(namespace=namespace, skill=skill, content=content)


@pytest.fixture
def site():
    async def read_files(wanted, upcoming):
        site.unpacked.append(wanted.skill)
        return {"file": wanted.content}

    async def read(*revisions):
        for each in revisions:
            call = Call(CallRequest({}), Caller("caller"))
            assert await bundles.read(call, each, lambda it: it["file"].read()) == each.content

    site = SimpleNamespace(unpacked=[], listeners=[], read_files=read_files, read=read)
    bundles = Bundles(site)
    return site


async def test_a_revision_is_unpacked_once_and_never_stands_for_another(site):
    first = revision("a")
    await site.read(first, first, revision("a", b"other", "team"), first, revision("a", b"new"))
    assert site.unpacked == ["a", "a", "a"]


async def test_a_change_of_route_frees_the_files(site):
    await site.read(first := revision("a"))
    for listener in site.listeners:
        listener(ObjectKey("default", "a"))
    await site.read(first)
    assert site.unpacked == ["a", "a"]


async def test_the_least_recently_used_make_room_and_a_huge_one_takes_none(site):
    a, b, c = (revision(name, bytes(KEPT_BYTES // 3)) for name in "abc")
    huge = revision("huge", bytes(KEPT_BYTES))
    await site.read(a, b, a, c, huge, a, c, b, huge)
    assert site.unpacked == ["a", "b", "c", "huge", "b", "huge"]
