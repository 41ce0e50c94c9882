"""How many runs a caller may have, and how long `serve` remembers them."""

import pytest

from skill_operator.api.platform import RunLimits
from skill_operator.base.errors import Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.context import Call, Caller, CallRequest
from skill_operator.calls.executors import runs
from skill_operator.gateway.cluster.run_shares import Usage, check_room
from skill_operator.local.runs.store import LocalRunStore


def fill(usages, usage, limits):
    """Adds the usage until it is refused, and returns how many times it went in."""
    before = len(usages)
    with pytest.raises(Failure) as refusal:
        for _ in range(1000):
            check_room(usage, usages, limits)
            usages.append(usage)
    assert refusal.value.kind == "overloaded"
    return len(usages) - before


def test_each_caller_leaves_a_quarter_of_what_is_left_of_a_queue():
    usages, limits = [], RunLimits(max_queued=64)
    callers = [("n", "a"), ("n", "b"), ("n", "c"), ("n", "d"), ("n", "e"), ("other", "a")]
    taken = [fill(usages, Usage(*caller, True, False, 1), limits) for caller in callers]
    assert taken == [48, 12, 3, 1, 0, 48]


@pytest.mark.parametrize(("size", "shares"), [(1, [60, 15]), (8 * 2**20, [24, 6])])
def test_keys_are_shared_by_number_and_by_size(size, shares):
    usages, limits = [], RunLimits(max_finished=80)
    assert [fill(usages, Usage("n", c, False, True, size), limits) for c in "ab"] == shares
    check_room(Usage("n", "a", True, False, size), usages, limits)


async def run_once(store, key=None):
    call = Call(CallRequest({"idempotency-key": key} if key else {}, input={}), Caller("local"))
    run = await runs.submit(store, call, ("default", "s"), None)
    return await runs.finished(store, run.key, call), call


async def test_serve_drops_old_results_but_remembers_their_keys():
    ran = []

    async def dispatch(call, skill):
        ran.append(call)
        return Reply(1, b"%d" % len(ran))

    store = LocalRunStore(dispatch, RunLimits(max_finished=2))
    made = [await run_once(store, key) for key in ("k", None, None, "l")]
    assert [run.output_text() for run, _ in made] == [b"1", b"2", b"3", b"4"]
    assert [bool(await store.read(r.key, call)) for r, call in made] == [True, False, True, True]

    again, _ = await run_once(store, "k")
    assert (again.status.phase, again.status.error.kind) == ("Succeeded", "lost")
    with pytest.raises(Failure, match="as many runs with an Idempotency-Key"):
        await run_once(store, "m")
    assert len(ran) == 4


async def test_an_unexpected_error_ends_the_run():
    async def dispatch(_, skill):
        raise KeyError("unexpected")

    run, _ = await run_once(LocalRunStore(dispatch))
    assert (run.status.phase, run.status.error.kind) == ("Failed", "internal")
