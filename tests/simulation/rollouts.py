"""One seeded history of a skill: edits, commands, deletions, restores, pod losses and crashes."""

import copy
import json
from dataclasses import dataclass, replace
from functools import cache

from skill_operator.api import names
from skill_operator.api.record import KEPT_SECONDS
from skill_operator.loader.load import load
from tests.harness.skills import as_bytes, typed
from tests.simulation import clock
from tests.simulation.api import clone
from tests.simulation.history import History
from tests.simulation.invariants import (
    Invariants,
    Knowledge,
    reason,
    require,
    split,
    stable_of,
    state_of,
    stopped,
)
from tests.simulation.processes import PLATFORM

NAME, KEY = "skill", ("team", "skill")
_BACKED_UP = ("configmaps", "skills", "skillrevisions", "skillrecords")
_EVENTS = {
    "edit": 8,
    "revert": 3,
    "change_share": 2,
    "withdraw": 2,
    "close_in_a_broken_edit": 1,
    "command": 10,
    "roll_back_under_a_full_quota": 1,
    "promote_with_no_pod": 1,
    "switch": 3,
    "delete_skill": 4,
    "lose_config_map": 2,
    "replace_deleted_skill": 1,
    "expire": 0.3,
    "restore": 3,
    "lose_pods": 3,
    "change_quota": 2,
    "start_run": 3,
    "interrupt_run": 2,
    "crash": 8,
    "rest": 1,
}


@dataclass(frozen=True)
class Edit:
    edition: int
    percent: float | None = None
    """The canary's share, if it has one."""

    @property
    def files(self):
        return _files(self.edition, self.percent)

    @property
    def revision(self):
        return _revision(self.edition)


@cache
def _files(edition, percent, **settings):
    if percent:
        settings["canary"] = {"enabled": True, "traffic_percent": percent, "hash_field": "id"}
    body = f'return {{"edition": {edition}}}'
    return typed(body, {"id": "string"}, {"edition": "integer"}, **settings)


@cache
def _revision(edition):
    return names.derived_name(NAME, load(as_bytes(_files(edition, None)), NAME).definition.digest)


class RolloutHistory(History):
    events = _EVENTS

    async def begin(self):
        self.rules, self.edits = Invariants(self.api, self.node), []
        self.put(self.new_edit(None))

    def check(self):
        self.rules.check()

    @property
    def skill(self):
        return self.api.get("skills", NAME)

    # What authors do.

    def new_edit(self, percent):
        self.edits.append(Edit(len(self.edits), percent))
        return self.edits[-1]

    def put(self, edit, files=None):
        known, self.current = self.rules.known, edit
        known.share[edit.revision] = max(known.share.get(edit.revision, 0), edit.percent or 100)
        known.retired = set()
        self.write(files or edit.files)

    def write(self, files):
        self.write_source(NAME, files)

    async def edit(self):
        edit = self.new_edit(self.chance.choice([None, 5, 5, 25]))
        spoiled = self.chance.choice([self.node.unstartable, self.node.failing_check, *[set()] * 6])
        spoiled.add(edit.revision)
        self.put(edit)

    async def revert(self):
        self.put(self.chance.choice(self.edits))

    async def change_share(self):
        if self.current.percent:
            self.put(replace(self.current, percent=self.chance.choice([1, 50, 100])))

    async def withdraw(self):
        await self.settle()
        if self.current.percent and self.current.revision in split(self.skill):
            self.write(replace(self.current, percent=None).files)

    async def close_in_a_broken_edit(self):
        self.write(_files(0, None, enabled=False) | {"run.py": "def broken(:\n"})
        await self.settle()
        closed = reason(self.skill, "Serving") in ("Disabled", "NoRevision")
        require(closed, "an edit that disables a skill does so", self.skill)
        self.put(self.current)
        await self.settle()

    # What platform engineers do.

    def annotate(self, name, value):
        self.api.patch("skills", NAME, {"metadata": {"annotations": {name: value}}})

    async def command(self, verb=None, revision=None):
        if not (state := state_of(self.skill)):
            return
        verb = verb or self.chance.choice(["promote", "abort", "abort", "rollback", "retry"])
        targets = {"rollback": state.get("history"), "retry": sorted(state.get("holds", {}))}
        revision = revision or self.chance.choice(targets.get(verb) or [self.current.revision])
        known = self.rules.known
        if verb in ("rollback", "retry"):
            known.held.discard(revision)
            known.retired = set()
        if verb == "promote":
            known.share[revision] = 100
        self.story[-1] += f" {verb} {revision}"
        id = self.rules.last_command = f"command-{len(self.story)}"
        self.annotate(
            names.COMMAND_ANNOTATION, json.dumps({"id": id, "verb": verb, "revision": revision})
        )
        if verb == "abort":
            await self.confirmed(lambda state: state.get("answer", {}).get("id") == id)

    async def confirmed(self, carried_out):
        """Waits as `skillctl` does, after which no gateway may be behind."""

        def done():
            pending = self.skill["status"].get("pendingGateways")
            return carried_out(state_of(self.skill)) and not pending

        uid = self.skill["metadata"]["uid"]
        await self.until(
            lambda: not self.skill or self.skill["metadata"]["uid"] != uid or done(),
            "a command is answered",
        )
        known = self.rules.known
        for name, gateway in self.gateways.items():
            routed, disabled = gateway.route(KEY)
            applied = not routed & known.held and (disabled or not (routed and known.disabled))
            require(applied, "a confirmed command has reached every gateway", name)

    async def roll_back_under_a_full_quota(self):
        self.node.set_quota(None)
        await self.settle()
        if len(history := state_of(self.skill).get("history", [])) > 1 and stable_of(self.skill):
            self.node.set_quota(len(self.node.counted_pods()))
            await self.command("rollback", history[1])
            await self.until(lambda: stable_of(self.skill) == history[1], "a rollback finds room")
            self.node.set_quota(None)

    async def promote_with_no_pod(self):
        self.put(self.new_edit(5))
        await self.settle()
        self.node.set_quota(0)
        for pod in self.api.all("pods"):
            self.node.stop(pod)
        await self.pause(3)
        await self.command("promote")

    async def switch(self):
        if not self.skill:
            return
        disable = self.rules.wants_disabled = not self.rules.wants_disabled
        self.rules.known.disabled &= disable
        self.annotate(names.DISABLED_ANNOTATION, "true" if disable else "false")
        if disable:
            await self.confirmed(lambda state: state.get("disabled"))
        else:
            await self.settle()
            self.rules.wants_disabled = bool(state_of(self.skill).get("disabled"))

    async def delete_skill(self):
        if self.skill:
            self.api.delete("skills", NAME)

    async def remove(self):
        self.api.delete("configmaps", NAME)
        await self.until(lambda: not self.skill, "a Skill goes after its ConfigMap")
        await self.until(lambda: not self.api.all("deployments"), "pods go with their Skill")

    async def lose_config_map(self):
        files = self.api.get("configmaps", NAME)["data"]
        await self.remove()
        self.write(files)

    async def replace_deleted_skill(self):
        await self.settle()
        await self.remove()
        old = set(self.rules.known.proven)
        edit = self.new_edit(None)
        self.chance.choice([self.node.failing_check, set()]).add(edit.revision)
        rolling_back = any("pinned" in r["spec"]["state"] for r in self.api.all("skillrecords"))
        self.put(edit)
        self.rules.known.retired = set() if rolling_back else old
        await self.settle()

    async def expire(self):
        await self.remove()
        await self.settle()
        clock.skip(KEPT_SECONDS - 600)
        await self.settle()
        kept = self.api.all("skillrevisions")
        require(kept or not self.rules.known.proven, "a record is kept for a week")
        clock.skip(1200)
        await self.settle()
        left = self.api.all("skillrevisions") + self.api.all("skillrecords")
        require(not left, "nothing is left after a week", left)
        self.rules.known, self.rules.wants_disabled = Knowledge(), False
        self.put(self.current)

    async def restore(self):
        """Backs up, loses everything, and creates in any order each object that is not there."""
        self.node.set_quota(None)
        await self.settle()
        backup = [
            (plural, _exported(body))
            for plural in _BACKED_UP
            for body in self.api.all(plural)
            if plural != "configmaps" or body["metadata"]["name"] == NAME
        ]
        before, known = _outcome(self.skill), copy.deepcopy(self.rules.known)
        self.rules.suspended = True
        self.controller.restart()
        for plural in (*_BACKED_UP, "skillruns"):
            for body in self.api.all(plural):
                self.api.delete(plural, body["metadata"]["name"])
        await self.settle()
        self.chance.shuffle(backup)
        await self.crash()
        for plural, body in backup:
            if plural == "skillrecords" and not self.skill:
                self.rules.known, self.rules.suspended = known, False
            if not self.api.get(plural, body["metadata"]["name"]):
                self.api.create(plural, body)
            await self.pause(self.chance.choice([0, 0, 0, 0.1, 1, PLATFORM.orphan_seconds + 2]))
        await self.settle()
        self.rules.known, self.rules.suspended = known, False
        after = _outcome(self.skill)
        require(after == before, "a restore ends in the state that was backed up", before, after)

    async def start_run(self):
        self.create_run(NAME)

    # What happens to them.

    async def interrupt_run(self):
        """The pod and the controller go together, and the Job gets another pod."""
        started = len(self.node.starts)
        await self.start_run()
        for _ in range(10):
            await self.pause(0.5)
            if len(self.node.starts) > started:
                self.controller.restart()
                await self.lose_pods()
                break

    async def rest(self):
        await super().rest()
        serves = reason(self.skill, "Serving") in ("Serving", "Canary")
        has_pod = not stable_of(self.skill) or self.node.running(stable_of(self.skill))
        require(has_pod or not serves, "a skill that says it serves has a pod")


def _exported(body):
    """An object as the documented backup keeps it."""
    kept = {k: v for k, v in body["metadata"].items() if k in ("name", "namespace", "labels")}
    kept["annotations"] = body["metadata"].get("annotations", {})
    return clone({**body, "metadata": kept, "status": {}})


def _outcome(skill):
    state = state_of(skill)
    return split(skill), stopped(skill), state.get("history"), reason(skill, "Serving")
