"""`serve` limits and expires its runs by the cluster's rules, within its own bounds on memory."""

import pytest

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_INPUT, MAX_OUTPUT, Origin, SkillRunSpec
from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.context import Action, CallRequest
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.local.mounts import Mounts
from skill_operator.local.runs.store import MAX_INPUT_BYTES, LocalRunStore
from skill_operator.local.server import serve_folder
from skill_operator.runs.status import final_status
from tests.harness.skills import echo, write


async def submit(store, name, *, idempotent=False, input="{}"):
    origin = Origin(caller="local", idempotent=idempotent)
    spec = SkillRunSpec(skill="s", input_text=input, origin=origin)
    return await store.submit(ObjectKey("default", name), spec)


async def complete(store, name, *, idempotent=False, output=b"{}"):
    run, reply = await submit(store, name, idempotent=idempotent), Reply(1, output)
    store.write_final(store.unfinished[run.key], final_status(run.status, reply, 0), reply)


async def kept(store, names):
    return "".join([name for name in names if await store.read(ObjectKey("default", name), "")])


@pytest.mark.parametrize(
    ("size", "accepted"), [(2, 750), (MAX_INPUT, MAX_INPUT_BYTES // MAX_INPUT + 1)]
)
async def test_waiting_runs_are_limited_by_the_callers_share_and_by_their_inputs(size, accepted):
    store = LocalRunStore(RunLimits())
    with pytest.raises(Failure) as refusal:
        for number in range(1000):
            await submit(store, str(number), input='"' + "x" * (size - 2) + '"')
    assert (refusal.value.kind, len(store.unfinished)) == ("overloaded", accepted)


async def test_the_oldest_runs_go_without_a_grace_period_but_no_key_is_forgotten():
    store = LocalRunStore(RunLimits(max_finished=2))
    for name in "KabL":
        await complete(store, name, idempotent=name.isupper(), output=b'"%b"' % name.encode())
    store.expire()
    assert await kept(store, "KabL") == "KbL"
    assert (await submit(store, "K", idempotent=True)).result == b'"K"'
    with pytest.raises(Failure, match="as many runs with an Idempotency-Key"):
        await submit(store, "M", idempotent=True)


async def test_when_results_fill_their_room_a_run_with_a_key_loses_only_its_result(monkeypatch):
    monkeypatch.setattr("skill_operator.runs.schedule.MAX_FINISHED_BYTES", 3 * MAX_OUTPUT)
    store = LocalRunStore(RunLimits())
    for name in "Kabc":
        await complete(store, name, idempotent=name.isupper(), output=b"1" * MAX_OUTPUT)
    assert await kept(store, "Kabc") == "Kbc"
    again = await submit(store, "K", idempotent=True)
    assert (again.status.phase, again.status.error.kind) == ("Succeeded", "lost")
    assert not store.unfinished


async def test_a_burst_of_runs_does_not_wait_for_the_periodic_expiry():
    store, names = LocalRunStore(RunLimits(max_finished=1)), [str(n) for n in range(100)]
    for name in names:
        await complete(store, name)
    assert await kept(store, names) == "99"


@pytest.mark.parametrize(("ttl", "left"), [(3600, "Ka"), (-1, "")])
async def test_every_run_expires_with_age(ttl, left):
    store = LocalRunStore(RunLimits(ttl_seconds=ttl))
    await complete(store, "K", idempotent=True)
    await complete(store, "a")
    store.expire()
    assert await kept(store, "Ka") == left


async def test_an_unexpected_error_ends_the_run_and_is_audited(tmp_path, monkeypatch):
    async def broken_call(*args, **options):
        raise KeyError("unexpected")

    write(tmp_path / "echo", echo(mode="job"))
    audited, skill = [], ObjectKey("default", "echo")
    async with serve_folder(
        tmp_path, Mounts(), on_status=lambda *_: None, audit=audited.append
    ) as server:
        monkeypatch.setattr(RunnerClient, "call", broken_call)
        call = await server.pipeline.admit(CallRequest({}, input={"id": "a"}), Action.CALL, skill)
        reply = await server.pipeline.execute(call, await server.pipeline.authorise(call, skill))
    assert reply.failure.kind == "internal"
    assert [(line["action"], line["outcome"]) for line in audited] == [("run", "internal")]
