"""Reads and writes what the controller keeps on a Skill: its state annotation and its status."""

import contextlib
import logging
import time

from pydantic import ValidationError

from skill_operator.api import names
from skill_operator.api.names import Key
from skill_operator.api.skill import SkillStatus
from skill_operator.controller import metrics
from skill_operator.controller.cache import Cache
from skill_operator.controller.events import post_event
from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.kinds import SKILL, Object, annotation, key_of
from skill_operator.rollout.model import Command, State

log = logging.getLogger(__name__)

_FIGURES_SECONDS = 1


def read_state(skill: Object) -> State:
    """`kubectl replace` drops the annotation and a restore drops the status; either will do."""
    for text in (annotation(skill, names.STATE_ANNOTATION), skill["status"].get("rollout")):
        with contextlib.suppress(ValidationError):
            return State.model_validate_json(text or "", extra="ignore")
    return State()


def read_command(skill: Object) -> Command | None:
    with contextlib.suppress(ValidationError):
        return Command.model_validate_json(annotation(skill, names.COMMAND_ANNOTATION) or "")
    return None


def read_status(skill: Object) -> SkillStatus:
    return SkillStatus.model_validate(skill["status"], extra="ignore")


class StatusWriter:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._skills = client, cache.skills
        self._figures_written: dict[Key, float] = {}

    def forget(self, key: Key) -> None:
        self._figures_written.pop(key, None)

    async def save_state(self, skill: Object, state: State) -> None:
        """Fails if the Skill has changed, since the step then decided on old facts."""
        stored = annotation(skill, names.STATE_ANNOTATION)
        try:
            if stored != (text := state.dump()):
                await self._annotate(skill, text)
        except ApiError as error:
            if error.status != 422:
                raise
            # The Skill's annotations are full, so the copy in its status has to do.
            if stored:
                await self._annotate(skill, None)

    async def _annotate(self, skill: Object, text: str | None) -> None:
        version = skill["metadata"]["resourceVersion"]
        metadata = {"resourceVersion": version, "annotations": {names.STATE_ANNOTATION: text}}
        self._skills.put(await self._client.patch(SKILL, *key_of(skill), {"metadata": metadata}))

    async def save_status(self, skill: Object, old: SkillStatus, new: SkillStatus) -> None:
        key = key_of(skill)
        new = new.model_copy(update={"observed_generation": skill["metadata"]["generation"]})
        only_figures = new.model_copy(update={"analysis": old.analysis}) == old
        recent = time.monotonic() - self._figures_written.get(key, 0) < _FIGURES_SECONDS
        if new == old or (only_figures and recent):
            return
        self._figures_written[key] = time.monotonic()
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": skill["metadata"]["uid"]},
            {"op": "add", "path": "/status", "value": new.to_json()},
        ]
        self._skills.put(await self._client.patch(SKILL, *key, patch, status=True))

        before, ready = old.condition("Ready"), new.condition("Ready")
        if ready and ready.reason != "Routing" and (not before or before.message != ready.message):
            metrics.ROLLOUTS.labels(ready.reason).inc()
            log.info("%s", ready.reason, extra={"skill": "/".join(key)})
            warning = new.condition("Stalled") is not None
            await post_event(
                self._client, SKILL, skill, ready.reason, ready.message, warning=warning
            )
