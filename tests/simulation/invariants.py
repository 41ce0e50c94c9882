"""The rules, checked against what users did and what the Skill's status then says."""

import json
import time
from dataclasses import dataclass, field

from tests.simulation.api import LAG_SECONDS


class Violation(AssertionError):
    pass


def require(holds, invariant, *facts):
    if not holds:
        raise Violation(invariant, *facts)


def split(skill):
    return {s["revision"]: s["percent"] for s in (skill or {}).get("status", {}).get("traffic", [])}


def stable_of(skill):
    traffic = (skill or {}).get("status", {}).get("traffic", [])
    return next((share["revision"] for share in traffic if share["track"] == "stable"), None)


def state_of(skill):
    return json.loads((skill or {}).get("status", {}).get("rollout") or "{}")


def reason(skill, kind):
    conditions = (skill or {}).get("status", {}).get("conditions", [])
    return next((found["reason"] for found in conditions if found["type"] == kind), None)


def stopped(skill):
    state = state_of(skill)
    holds = state.get("holds", {})
    return {
        name
        for name in holds.keys() - {state.get("stable")}
        if holds[name]["reason"] in ("Aborted", "RolledBack")
    }


@dataclass
class Knowledge:
    """What the users have been told and have asked for. The operator cannot erase this."""

    held: set = field(default_factory=set)
    proven: set = field(default_factory=set)
    share: dict = field(default_factory=dict)
    """The most that each revision was ever meant to take."""
    disabled: bool = False
    retired: set = field(default_factory=set)
    """The code of a deleted Skill, whose new source has no use for it."""


class Invariants:
    def __init__(self, api, node):
        self._node, self.known = node, Knowledge()
        self.suspended = False
        """True while a restore has begun and has not brought the record yet."""
        self.last_command, self.wants_disabled = None, False
        self.violations = []
        api.listeners.append(self._changed)

    def _changed(self, plural, old, new):
        if plural != "skills" or not (old and new) or old["status"] == new["status"]:
            return
        try:
            if not self.suspended:
                self._check(old, new)
                self._learn(new)
        except Violation as violation:
            self.violations.append(violation)

    def _check(self, old, new):
        known, before, shares = self.known, split(old), split(new)
        require(not known.held & shares.keys(), "a held revision is never routed", shares)
        require(not known.retired & shares.keys(), "kept code returns only if called for", shares)
        if known.disabled and shares:
            require(reason(new, "Serving") == "Disabled", "a disabled skill stays disabled")
        for name, percent in shares.items():
            if known.proven and name not in known.proven:
                within = percent <= known.share.get(name, 0)
                require(within, "an unproven revision never passes its share", name, percent)
            # What only resumes the place that it had may do so before its pods are back.
            state = state_of(old)
            was_canary = name == state.get("canary", {}).get("revision")
            resumes = (
                not before or name == state.get("stable") or (was_canary and name not in before)
            )
            can_run = resumes or percent <= before.get(name, 0) or self._could_run(name)
            sound = can_run and name not in self._node.failing_check
            require(sound, "traffic never moves to a revision that cannot run", name)

    def _could_run(self, name):
        lost_at = self._node.last_running.get(name, 0)
        return self._node.running(name) or time.monotonic() - lost_at <= LAG_SECONDS + 0.5

    def _learn(self, skill):
        known, state = self.known, state_of(skill)
        known.proven |= {stable_of(skill)} - {None}
        known.disabled |= self.wants_disabled and reason(skill, "Serving") == "Disabled"
        if state.get("answer", {}).get("id") == self.last_command or not self.last_command:
            known.held |= stopped(skill)

    def check(self):
        if self.violations:
            raise self.violations[0]
