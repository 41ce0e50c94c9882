"""Which runs start, and which expire."""

from dataclasses import replace

import pytest

from skill_operator.api.platform import RunLimits
from skill_operator.base.clock import timestamp
from skill_operator.controller.cache import Cache
from skill_operator.controller.runs.schedule import expired, startable
from skill_operator.controller.runs.scheduler import Scheduler
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError


def cached(number, skill, phase, **spec):
    metadata = {"namespace": "n", "name": str(number), "uid": str(number), "resourceVersion": "1"}
    metadata["creationTimestamp"] = timestamp(number)
    status = {"phase": phase, "completionTime": timestamp(number)}
    return CachedRun.parse(
        {"metadata": metadata, "spec": {"skill": skill, **spec}, "status": status}
    )


def runs(text):
    """`a:Queued b:Running ...`, one second apart."""
    return [cached(n, *word.split(":")) for n, word in enumerate(text.split())]


def started(text, in_all, each):
    return {
        name for _, name in startable(runs(text), RunLimits(max_running=in_all), lambda _: each)
    }


def test_oldest_first_within_both_caps():
    assert started("a:Running a:Queued a:Queued b:Queued", 9, 2) == {"1", "3"}
    assert started("a:Starting b:Running a:Queued", 2, 9) == set()


def test_a_busy_skill_does_not_keep_another_waiting():
    assert started("a:Running a:Queued a:Queued b:Queued", 3, 9) == {"3"}


def test_one_namespace_leaves_a_quarter_of_the_slots():
    assert len(started("a:Queued b:Queued " * 9, 8, 9)) == 6


def test_finished_runs_expire_by_age_and_by_number():
    def gone(now, **limits):
        found, _ = expired(
            runs("a:Failed a:Running a:Succeeded a:Cancelled"), RunLimits(**limits), now
        )
        return {run.key.name for run in found}

    assert gone(12.5, ttl_seconds=10) == {"0", "2"}
    assert gone(99, max_finished=2) == {"0"}


def test_a_run_that_may_have_a_key_loses_only_its_result_early():
    origins = [{"caller": "c", "idempotent": known} for known in (True, None, False)]
    finished = [
        replace(cached(n, "a", "Succeeded", origin=origin), size=200 * 2**20, result_size=1)
        for n, origin in enumerate([*origins, None, None])
    ]

    def fates(now):
        found = expired(finished, RunLimits(max_finished=1), now)
        return [{run.key.name for run in group} for group in found]

    assert fates(30) == [set(), set()]
    assert fates(3599) == [{"2", "3"}, {"0", "1"}]
    assert fates(3605) == [set("01234"), set()]


async def test_a_forbidden_namespace_holds_up_no_other():
    class Client:
        async def delete(self, kind, run):
            if run.key.namespace == "lost":
                raise ApiError(403, "forbidden")

    cache = Cache()
    for n, namespace in enumerate(["served", *["lost"] * 60]):
        metadata = {"namespace": namespace, "name": str(n), "uid": str(n), "resourceVersion": "1"}
        status = {"phase": "Failed", "completionTime": timestamp(n)}
        metadata["creationTimestamp"] = timestamp(n)
        cache.runs.put({"metadata": metadata, "spec": {"skill": "a"}, "status": status})
    with pytest.raises(ApiError):
        await Scheduler(Client(), cache, None, RunLimits()).turn()
    assert {run.key.namespace for run in cache.runs} == {"lost"}
