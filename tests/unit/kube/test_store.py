"""The cache stays right whatever the order of events, and whatever one object holds."""

import json

import pytest

from skill_operator.base.object_key import ObjectKey
from skill_operator.kube import watch_state
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import RUN, SKILL
from skill_operator.kube.nesting import MAX_DEPTH, cut_deep_values
from skill_operator.kube.store import Store


def body(version, uid="first", **more):
    metadata = {"namespace": "team", "name": "a", "uid": uid, "resourceVersion": str(version)}
    return {"metadata": metadata | more}


HELD = {"deletionTimestamp": "2027-01-01T00:00:00Z"}
ORDERS = {
    "a reply after the deletion": ([("deleted", body(3)), ("put", body(2))], None),
    "an event after our own delete": ([("remove", body(1)), ("put", body(2))], None),
    "a namesake": ([("remove", body(1)), ("put", body(3, "second"))], 3),
    "a finalizer": ([("remove", body(1)), ("put", body(2, **HELD))], 2),
    "a finalizer that ends": (
        [("remove", body(1)), ("deleted", body(3)), ("put", body(2, **HELD))],
        None,
    ),
    "a label taken off and put back": ([("deleted", body(2)), ("put", body(3))], 3),
    "a late deletion": ([("put", body(3, "second")), ("deleted", body(2))], 3),
    "our delete of an earlier one": ([("put", body(3, "second")), ("remove", body(1))], 3),
}


@pytest.mark.parametrize(("steps", "version"), ORDERS.values(), ids=ORDERS)
def test_late_news_undoes_nothing(steps, version):
    store = Store(SKILL, CachedObject)
    store.put(body(1))
    for method, told in steps:
        if method == "remove":
            store.remove(Metadata.parse(told))
        else:
            store.take_event("DELETED" if method == "deleted" else "MODIFIED", told)
    found = store.get("team", "a")
    assert (found and found.metadata.version) == version


def test_what_a_list_lacked_stays_deleted():
    store = Store(SKILL, CachedObject)
    store.put(body(1))
    store.retain("team", set(), listed_at=5)
    store.put(body(4))
    assert list(store) == []


async def test_one_bad_object_or_listener_stops_no_watch(api):
    store = Store(RUN, CachedRun)
    store.subscribe(lambda _: 1 / 0)
    api.put("skillruns", "team", "no-spec")
    api.put("skillruns", "team", "good", spec={"skill": "a"})
    api.start(Informer(api.client, store, "").run())
    await api.until(lambda: store.get("team", "good"))

    api.put("skillruns", "team", "good", spec={"skill": "a"}, status={"phase": "Unheard of"})
    api.put("skillruns", "team", "later", spec={"skill": "a"})
    await api.until(lambda: store.get("team", "later"))
    assert sorted(run.key.name for run in store.of(("team", "a"))) == ["good", "later"]
    assert store.has_seen(ObjectKey("team", "no-spec"), 1)


async def test_a_forbidden_namespace_is_kept_then_forgotten_then_listed_again(api, monkeypatch):
    store = Store(SKILL, CachedObject)
    api.put("skills", "team", "a")
    [informer] = Informer.for_each(api.client, store, ["team"])
    api.start(informer.run())
    await api.until(lambda: store.get("team", "a"))

    api.refusals["team"] = 403
    await api.until(lambda: informer.refusal)
    assert store.get("team", "a") and not informer.stale_seconds
    monkeypatch.setattr(watch_state, "_LOST_SECONDS", 0)
    await api.until(lambda: not store.get("team", "a"))

    api.refusals.clear()
    await api.until(lambda: store.get("team", "a") and not informer.refusal)


async def test_a_forbidden_cluster_never_counts_as_synced(api):
    api.refusals["skills"] = 403
    [informer] = Informer.for_each(api.client, Store(SKILL, CachedObject), [])
    api.start(informer.run())
    await api.until(lambda: informer.stale_seconds > 0.2)
    assert not informer.synced.is_set()


def test_only_what_lies_too_deep_is_cut_off():
    text = '["\\"[{' * MAX_DEPTH
    deep = "[" * 10_000 + "]" * 10_000
    parsed = json.loads(
        cut_deep_values(f'[{deep}, {json.dumps(text)}, {deep}, {{"a": [1]}}]'.encode())
    )
    assert (parsed[1], parsed[3]) == (text, {"a": [1]})
    cut = "[" * (MAX_DEPTH - 1) + "NaN" + "]" * (MAX_DEPTH - 1)
    assert json.dumps(parsed[0]) == json.dumps(parsed[2]) == cut


async def test_a_page_is_bounded_by_its_size(api):
    sizes = [900_000] * 6 + [3_000_000] + [10] * 30
    for number, size in enumerate(sizes):
        api.put("skillruns", "team", str(number), spec={"input": "x" * size})
    pages = [page["items"] async for page in api.client.pages(RUN)]
    assert [len(run["spec"]["input"]) for page in pages for run in page] == sizes
    assert all(len(page) == 1 or len(json.dumps(page)) <= 2 * 2**20 for page in pages)
    assert len(pages) < 16
