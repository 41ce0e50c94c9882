"""A rollout with a fake clock and pods that do as they are told, to test the state machine."""

from dataclasses import replace

from skill_operator.api.revision import Revision
from skill_operator.api.skill import Analysis, SkillStatus
from skill_operator.contract.definition import Contract
from skill_operator.contract.settings import Live, Settings
from skill_operator.rollout.model import (
    Gateway,
    Observed,
    ObservedRevision,
    Routing,
    Source,
    Verdict,
)
from skill_operator.rollout.state import Command, State, because
from skill_operator.rollout.status import describe
from skill_operator.rollout.step import step

CANARY = {"enabled": True, "trafficPercent": 5, "hashField": "id"}


def revision(name="a", shape="typed", version="1", required=(), **settings):
    properties = {field: {"type": "string"} for field in ("id", *required)}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    contract = Contract(
        name="skill",
        version=version,
        description="",
        shape=shape,
        document="skill.md",
        input_schema=schema | {"additionalProperties": False},
        output_schema={"type": "object"},
    )
    return Revision("team", "skill", name, f"uid-{name}", contract, Settings(**settings), "")


class World:
    def __init__(self):
        self.now = 1000.0
        self.state, self.status = State(), SkillStatus()
        self.observed = Observed(Source(), {})
        self.failing = set()
        self.stuck = set()
        self.most_pods = 100
        self.commands = 0

    def edit(self, name, live=None, **details):
        """Makes `name` the newest content, and lets the rollout come to rest."""
        revisions = {name: ObservedRevision(revision(name, **details))} | self.observed.revisions
        least = int(revisions[name].revision.contract.shape == "typed")
        live = Live.model_validate({"scaling": {"min": least}} | (live or {})).to_json()
        kept = list(dict.fromkeys([name] * (name not in self.observed.kept) + self.observed.kept))
        return self.see(source=Source(name, live=live), revisions=revisions, kept=kept)

    def order(self, verb, name):
        self.commands += 1
        self.see(command=Command(id=str(self.commands), verb=verb, revision=name))
        return self.state.answer.refusal

    def judge(self, verdict, after=0):
        self.now += after
        return self.see(analysis=Analysis(window=self.state.window, verdict=verdict))

    def report(self, *routed, disabled=False, awaited=True):
        """What the one gateway says that it routes."""
        return self.see(gateways={"gateway": Gateway(Routing.of(routed, disabled), awaited)})

    def touch(self, name, **facts):
        seen = replace(self.observed.revisions[name], **facts)
        return self.see(revisions=self.observed.revisions | {name: seen})

    def see(self, **changes):
        self.observed = replace(self.observed, **changes)
        for _ in range(20):
            before = self.state, self.observed
            self.step()
            if before == (self.state, self.observed):
                return self
        raise AssertionError("the rollout never comes to rest")

    def decide(self, state):
        state, actions = step(state, self.observed, self.now)
        return state, actions, describe(state, self.observed, actions, self.now)

    def step(self):
        # Through text, as on a cluster, where the controller may restart between any two steps.
        stored = State.model_validate_json(self.state.dump())
        self.state, self.actions, self.status = self.decide(stored)
        pruned = self.actions.prune
        revisions = {
            n: self._obey(s) for n, s in self.observed.revisions.items() if n not in pruned
        }
        kept = [name for name in self.observed.kept if name not in pruned]
        self.observed = replace(self.observed, revisions=revisions, kept=kept, status=self.status)

    def _obey(self, seen):
        name = seen.revision.name
        count, stuck = self.actions.replicas.get(name, 0), name in self.stuck
        checked = self.actions.verify == name and seen.ready
        verdict = Verdict("run.py:1: no" if name in self.failing else None) if checked else None
        others = sum(other.pods for other in self.observed.revisions.values() if other is not seen)
        full = count > 0 and not seen.pods and others >= self.most_pods
        cause = "exceeded quota" if full else "no image" if stuck and count else None
        ready = 0 if cause else count
        return replace(
            seen,
            replicas=count,
            ready=ready,
            pods=ready,
            verdict=verdict,
            fault=because("PodsFailing", cause) if cause else None,
            lacks_room=full,
        )

    @property
    def traffic(self):
        return {share.revision: share.percent for share in self.actions.traffic}

    @property
    def reason(self):
        return self.status.condition("Ready").reason
