"""The pure step function: order, caps, retries, undo, and rebuilding a state from its tasks."""

import json
import random

import pytest

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.contract.schema.checker import Checker
from skill_operator.workflow.state import TaskResult, WorkflowState
from skill_operator.workflow.step import step
from tests.harness.composition import workflow
from tests.harness.skills import as_bytes
from tests.unit.loader.samples import good

UNDO = {"undo": {"uses": "back", "with": {"was": "${{ output.id }}"}}}


def starter(steps, **outputs):
    contract = good(as_bytes(workflow(steps, outputs=outputs))).contract
    return lambda: WorkflowState(contract, Checker(contract), b"{}", deadline=1000)


def result(call, kind=None, **options):
    if kind:
        return TaskResult(failure=Failure(kind, "It failed."), **options)
    return TaskResult(json.dumps({"id": f"{call.task.step}{call.task.item}"}).encode())


def play(state, answer):
    """Answers each call at once. Returns the calls of each round, and the end."""
    rounds, now = [], 0
    while not (actions := step(state, now)).finish:
        rounds += [actions.start] if actions.start else []
        for call in actions.start:
            state.record(call.task, answer(call), now)
        now = actions.wake_at or now
    return rounds, actions.finish


def test_steps_run_at_once_unless_needs_or_a_reference_orders_them():
    steps = [
        {"id": "c", "uses": "s", "with": {"x": "${{ steps.a.id }}"}},
        {"id": "a", "uses": "s"},
        {"id": "b", "uses": "s"},
        {"id": "d", "uses": "s", "needs": "c"},
    ]
    rounds, _ = play(starter(steps)(), result)
    assert [[call.task.step for call in each] for each in rounds] == [["a", "b"], ["c"], ["d"]]
    assert rounds[1][0].input == b'{"x":"a0"}'


@pytest.mark.parametrize(
    ("kind", "idempotent", "calls"),
    [
        (ErrorKind.UNAVAILABLE, False, 3),
        (ErrorKind.LOST, False, 1),
        (ErrorKind.TIMEOUT, False, 1),
        (ErrorKind.LOST, True, 3),
        (ErrorKind.SKILL_ERROR, True, 1),
        (ErrorKind.INVALID_INPUT, True, 1),
    ],
)
def test_a_step_is_retried_only_where_that_is_safe(kind, idempotent, calls):
    state = starter([{"id": "a", "uses": "s", "retries": 2}])()
    rounds, end = play(state, lambda call: result(call, kind, idempotent=idempotent))
    assert len(rounds) == calls and f"step a (s) gave {kind}" in end.failure.message


def test_an_undo_whose_script_exits_with_a_code_has_failed():
    def answer(call):
        code = int(call.task.undo or call.task.step == "b")
        output = {"id": "", "exit_code": code, "stdout": "", "stderr": "", "files": {}}
        return TaskResult.of(Reply(0, json.dumps(output).encode()))

    steps = [{"id": "a", "uses": "s", **UNDO}, {"id": "b", "uses": "s", "needs": "a"}]
    _, end = play(starter(steps)(), answer)
    assert end.failure.message.endswith("exited with 1.\nThe undo failed for: a.")


def test_a_failed_undo_stops_no_other_and_the_error_says_what_is_left():
    steps = [
        {"id": "a", "uses": "s", **UNDO},
        {"id": "b", "uses": "s", "needs": "a", **UNDO},
        {"id": "c", "uses": "s", "needs": "b", **UNDO},
    ]
    faults = {("c", False): ErrorKind.LOST, ("b", True): ErrorKind.CRASHED}
    rounds, end = play(
        starter(steps)(), lambda c: result(c, faults.get((c.task.step, c.task.undo)))
    )
    assert [call.input for [call] in rounds[3:]] == [b'{"was":"b0"}', b'{"was":"a0"}']
    notes = ["Undone: a.", "The undo failed for: b.", "May have run: c."]
    assert end.failure.message.splitlines()[1:] == notes


@pytest.mark.parametrize(
    ("kind", "last"),
    [
        (ErrorKind.INVALID_OUTPUT, ["May have run: b[2]."]),
        (ErrorKind.OUTPUT_TOO_LARGE, ["May have run: b[2]."]),
        (ErrorKind.CRASHED, ["May have run: b[2]."]),
        (ErrorKind.SKILL_ERROR, []),
        (ErrorKind.DISABLED, []),
    ],
)
def test_the_error_accounts_for_every_item_that_ran(kind, last):
    each = {"id": "b", "uses": "s", "needs": "a", "for_each": [0, 1, 2], **UNDO}
    faults = {("b", 2, 0, False): kind, ("b", 1, 0, True): ErrorKind.CRASHED}
    _, end = play(
        starter([{"id": "a", "uses": "s"}, each])(), lambda c: result(c, faults.get(c.task))
    )
    notes = ["Undone: b[0].", "The undo failed for: b[1].", "Succeeded, with no undo: a.", *last]
    assert end.failure.message.splitlines()[1:] == notes


def test_a_number_in_the_file_keeps_its_digits():
    numbers = "[1.10,12345678901234567890.123456789]"
    files = workflow([{"id": "a", "uses": "s", "with": {"x": "NUMBERS"}}])
    files["workflow.yaml"] = files["workflow.yaml"].replace("NUMBERS", numbers)
    contract = good(as_bytes(files)).contract
    [call] = step(WorkflowState(contract, Checker(contract), b"{}", deadline=1), 0).start
    assert call.input.decode() == f'{{"x":{numbers}}}'


def test_nothing_starts_after_the_deadline_but_an_undo():
    state = starter([{"id": "a", "uses": "s", **UNDO}, {"id": "b", "uses": "s", "needs": "a"}])()
    [call] = step(state, 0).start
    state.record(call.task, result(call))
    [undo] = step(state, 1000).start
    assert undo.uses == "back" and "ran out of time in step b" in state.failure.message


@pytest.mark.parametrize("seed", range(60))
def test_a_state_that_is_rebuilt_at_any_point_repeats_nothing_and_undoes_all(seed):
    chance, steps = random.Random(seed), []
    for id in "abcde":
        needs = [other["id"] for other in steps if chance.random() < 0.4]
        items = list(range(chance.randrange(5)))
        each = {"id": id, "uses": "s", "needs": needs, "for_each": items, "max_parallel": 2}
        steps.append(each | {"retries": 1} | (UNDO if chance.random() < 0.7 else {}))
    new_state = starter(steps, ids=("array", "steps.e.map(each, each.id)"))
    state, running, tasks, now = new_state(), [], {}, 0
    while not (actions := step(state, now)).finish:
        for call in actions.start:
            assert call.task not in tasks
            tasks[call.task] = None
            running.append(call)
            assert sum(other.task.step == call.task.step for other in running) <= 2
        now += 1
        if running:
            call = running.pop(chance.randrange(len(running)))
            kind = chance.choice([ErrorKind.UNAVAILABLE, ErrorKind.SKILL_ERROR, *[None] * 20])
            tasks[call.task] = result(call, kind)
            state.record(call.task, tasks[call.task], now)
        if chance.random() < 0.3:  # Only an undo's run stores the failure.
            failure = state.failure if any(task.undo for task in tasks) else None
            state = new_state()
            state.failure = failure
            for task in chance.sample(list(tasks), len(tasks)):
                state.record(task, tasks[task])

    assert not running
    undone = {task[:2] for task in tasks if task.undo}
    done = {task[:2] for task, end in tasks.items() if not task.undo and not end.failure}
    if actions.finish.failure:
        assert undone == {task for task in done if "undo" in steps["abcde".index(task[0])]}
    else:
        assert not undone and len(done) == sum(len(each["for_each"]) for each in steps)
        assert json.loads(actions.finish.text) == {"ids": [f"e{n}" for n in steps[4]["for_each"]]}


def test_the_last_event_tells_what_is_under_way():
    steps = [{"id": "a", "uses": "s", **UNDO}, {"id": "b", "uses": "s", "needs": "a", **UNDO}]
    state, last = starter([*steps, {"id": "c", "uses": "s", "needs": "b"}])(), []
    while not (actions := step(state, 0)).finish:
        [call] = actions.start
        state.record(call.task, result(call, call.task.step == "c" and ErrorKind.CRASHED))
        last.append(" ".join(actions.progress[-1].values()))
    assert last == ["a running", "b running", "c running", "b undoing", "a undoing"]
