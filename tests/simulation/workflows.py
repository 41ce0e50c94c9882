"""One seeded history of a workflow's runs: failing steps, cancellations, edits and crashes."""

import json
from collections import defaultdict

from tests.harness.composition import workflow
from tests.harness.skills import typed
from tests.simulation.history import History
from tests.simulation.invariants import reason, require

_STEP = typed("return request", {"id": "string"}, {"id": "string"}, scaling={"min": 0, "max": 3})
_FAILURE = b'{"error":{"kind":"skill_error","code":"E_NO","message":"No."},"seconds":2}\n'


def _call(way, step):
    """Each call's input is RUN/WAY/STEP/ITEM, so the runners can tell which one they are given."""
    return {"uses": "step", "with": {"id": f"${{{{ inputs.id }}}}/{way}/{step}/${{{{ item }}}}"}}


class WorkflowHistory(History):
    events = {
        "start_run": 3,
        "cancel_run": 1,
        "edit": 1,
        "crash": 12,
        "lose_pods": 1,
        "rest": 0.5,
    }

    async def begin(self):
        self.steps = {}
        for id in "abcd":
            self.steps[id] = _call("do", id) | {
                "id": id,
                "needs": [other for other in self.steps if self.chance.random() < 0.5],
                "for_each": list(range(self.chance.choice([1, 1, 3]))),
                "max_parallel": 2,
                **({"undo": _call("undo", id)} if self.chance.random() < 0.6 else {}),
            }
        self.runs, self.disturbed, self.editions = [], set(), {}
        self.calls = defaultdict(dict)
        """For each run, the phase that each of its calls last had, in the order of their start."""
        self.violations = []
        self.node.answer = self._answer
        self.api.listeners.append(self._changed)
        self.write_source("step", _STEP)
        await self.edit()
        await self.until(lambda: reason(self.api.get("skills", "flow"), "Serving") == "Serving", "")

    def _answer(self, body):
        id = json.loads(body)["id"]
        if self.chance.random() < 0.08:
            self.disturbed.add(id.partition("/")[0])
            return _FAILURE
        return b'{"output":%b,"seconds":2}\n' % body

    async def edit(self):
        outputs = {"ids": ("array", "steps.d.map(each, each.id)")}
        version = f"1.{len(self.story)}"
        steps = list(self.steps.values())
        self.write_source("flow", workflow(steps, {"id": "string"}, outputs, version=version))

    async def start_run(self):
        self.runs.append(self.create_run("flow"))

    async def cancel_run(self):
        if self.runs and self.api.get("skillruns", name := self.runs[-1]):
            self.disturbed.add(name)
            self.api.patch("skillruns", name, {"spec": {"cancel": True}})

    async def lose_pods(self):
        self.disturbed |= set(self.runs)
        await super().lose_pods()

    def _changed(self, plural, old, new):
        if plural != "skillruns" or not new:
            return
        try:
            if "origin" in new["spec"]:
                self._step_changed(old, new)
            elif old and "completionTime" in new["status"].keys() - old["status"].keys():
                self._run_ended(new["metadata"]["name"], new["status"])
        except AssertionError as violation:
            self.violations.append(violation)

    def _step_changed(self, old, new):
        run, way, id, item = json.loads(new["spec"]["inputText"])["id"].split("/")
        calls, step = self.calls[run], self.steps[id]
        if not old:
            running = [call for call, phase in calls.items() if phase == "Running"]
            require((way, id, item) not in calls, "no step is repeated", run, way, id, item)
            require(sum(call[1] == id for call in running) < 2, "a step keeps to its cap", calls)
            if way == "do":
                needed = [
                    calls.get(("do", other, str(each)))
                    for other in step["needs"]
                    for each in self.steps[other]["for_each"]
                ]
                require(set(needed) <= {"Succeeded"}, "a step waits for those it needs", calls)
                require("undo" not in {call[0] for call in calls}, "an undo is final", calls)
            else:
                require(calls["do", id, item] == "Succeeded", "only a success is undone", calls)
                others = {call[:2] for call in running} - {("undo", id)}
                earlier = [call for call in calls if call[0] == "undo" and call[1] < id]
                require(not others and not earlier, "steps are undone in reverse", calls)
        has_ended = "completionTime" in new["status"]
        calls[way, id, item] = new["status"]["phase"] if has_ended else "Running"

    def _run_ended(self, run, status):
        calls = self.calls[run]
        require("Running" not in calls.values(), "a run outlasts its steps", run, calls, status)
        undone = {call[1:] for call in calls if call[0] == "undo"}
        if status["phase"] == "Succeeded":
            ids = [f"{run}/do/d/{item}" for item in self.steps["d"]["for_each"]]
            is_whole = len(calls) == sum(len(step["for_each"]) for step in self.steps.values())
            is_right = status["output"] == {"ids": ids} and set(calls.values()) == {"Succeeded"}
            require(is_whole and is_right and not undone, "a success ran each step", calls, status)
            return
        require(run in self.disturbed, "a controller's crash fails no run", run, status)
        done = {
            (id, item)
            for (way, id, item), phase in calls.items()
            if way == "do" and phase == "Succeeded" and "undo" in self.steps[id]
        }
        require(undone == done, "a failed run undoes each finished step", run, calls, status)

    def check(self):
        if self.violations:
            raise self.violations[0]

    async def rest(self):
        await super().rest()
        left = [run for run in self.api.all("skillruns") if "origin" in run["spec"]]
        require(not left, "steps go when their run has ended", left[:1])
