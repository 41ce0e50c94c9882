"""Reads and writes what the controller keeps on a Skill: its state annotation and its status."""

import contextlib
import logging
import time

from pydantic import ValidationError

from skill_operator.api import names
from skill_operator.api.provenance import Fact
from skill_operator.api.skill import Condition, SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import Retry
from skill_operator.controller import metrics
from skill_operator.controller.cache import Cache
from skill_operator.kube.cached.skill import CachedSkill
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.events import post_event
from skill_operator.kube.kinds import SKILL, UNTRACKED, Object, fingerprint
from skill_operator.rollout.state import Command, State

log = logging.getLogger(__name__)

_FIGURES_SECONDS = 1
"""A status in which only figures have changed is written at most this often."""


def stored_states(skill: CachedSkill) -> list[State]:
    """Returns the copies of the rollout state in the Skill's annotation and in its status.

    There are two because `kubectl replace` drops the annotation, and a restore drops the status.
    """
    texts = skill.annotation(names.STATE_ANNOTATION), skill.status.rollout
    copies = [state for state in map(State.load, texts) if state]
    if copies and not copies[0].lineage:  # It was stored before there were records.
        copies[0].lineage = f"0/{fingerprint([skill.uid, copies[0].dump()])}"
    return [copy for copy in copies if copy.lineage == copies[0].lineage]


def read_state(skill: CachedSkill) -> State:
    return max(stored_states(skill), key=lambda state: state.serial, default=State())


def read_command(skill: CachedSkill) -> Command | None:
    with contextlib.suppress(ValidationError):
        return Command.model_validate_json(skill.annotation(names.COMMAND_ANNOTATION) or "")
    return None


def read_sender(skill: CachedSkill) -> Fact | None:
    """Returns who sent the command. The API server has checked that, unless the Skill is new."""
    name = skill.annotation(names.COMMANDED_BY_ANNOTATION)
    return Fact(value=name[:253], verified=skill.status.observed_generation >= 0) if name else None


def without_figures(status: SkillStatus) -> SkillStatus:
    """Leaves out what each gateway's report may change: the analysis, and which gateways lag."""
    some = ["some"] if status.pending_gateways else []
    return status.model_copy(update={"analysis": None, "pending_gateways": some})


def _is_plain_start(before: Condition | None, new: SkillStatus) -> bool:
    """Says whether a new skill has begun to serve at its first step. That is worth no Event."""
    ready, state = new.condition("Ready"), State.load(new.rollout)
    is_first = bool(state and state.serial == 1) and (not before or before.reason == "Routing")
    return is_first and bool(ready and ready.status == "True")


class StatusWriter:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._skills = client, cache.skills
        self._written_at: dict[ObjectKey, float] = {}

    def forget(self, key: ObjectKey) -> None:
        self._written_at.pop(key, None)

    async def save_state(self, skill: CachedSkill, state: State) -> None:
        """Annotates the Skill. That fails if it has changed, since the step then used old facts."""
        stored, text = skill.annotation(names.STATE_ANNOTATION), state.dump()
        changes: dict[str, str | None] = {}
        if stored != text:
            changes[names.STATE_ANNOTATION] = text
        if state.disabled and not skill.disabled:
            changes[names.DISABLED_ANNOTATION] = "true"
        if not changes:
            return
        try:
            await self._annotate(skill, changes)
        except ApiError as error:
            if error.status != 422:
                raise
            # The Skill's annotations are full, so only its record and its status hold the state.
            if stored:
                await self._annotate(skill, {names.STATE_ANNOTATION: None})

    async def remove_sender(self, skill: CachedSkill) -> None:
        """Removes the sender's name once it is on record, so that it vouches for nothing else."""
        name, current = names.COMMANDED_BY_ANNOTATION, self._skills.get(*skill.key)
        if not current or not skill.annotation(name):
            return
        if read_command(current) != read_command(skill):
            raise Retry("another command has come")
        await self._annotate(current, {name: None})

    async def _annotate(self, skill: CachedSkill, changes: dict[str, str | None]) -> None:
        patch = {"metadata": {"annotations": changes} | (UNTRACKED if skill.generated else {})}
        self._skills.put(await self._client.patch_if_unchanged(SKILL, skill.metadata, patch))

    async def save_status(self, skill: CachedSkill, status: SkillStatus) -> None:
        """Writes the status if it has changed, and reports a change of its Ready condition."""
        old = skill.status
        new = status.model_copy(update={"observed_generation": skill.metadata.generation})
        written_lately = time.monotonic() - self._written_at.get(skill.key, 0) < _FIGURES_SECONDS
        if new == old or (written_lately and without_figures(old) == without_figures(new)):
            return
        self._written_at[skill.key] = time.monotonic()
        patch: list[Object] = [
            {"op": "test", "path": "/metadata/uid", "value": skill.uid},
            {"op": "add", "path": "/status", "value": new.to_json()},
        ]
        self._skills.put(await self._client.patch(SKILL, *skill.key, patch, status=True))
        await self._report_ready(skill, new)

    async def _report_ready(self, skill: CachedSkill, new: SkillStatus) -> None:
        before, ready = skill.status.condition("Ready"), new.condition("Ready")
        if not ready or ready.reason == "Routing" or (before and before.message == ready.message):
            return
        metrics.ROLLOUTS.labels(ready.reason).inc()
        log.info("%s", ready.reason, extra={"skill": "/".join(skill.key)})
        if _is_plain_start(before, new):
            return
        stalled = new.condition("Stalled") is not None
        await post_event(
            self._client, SKILL, skill.metadata, ready.reason, ready.message, warning=stalled
        )
