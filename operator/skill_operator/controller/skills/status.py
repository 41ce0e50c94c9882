"""Reads and writes what the controller keeps on a Skill: its state annotation and its status."""

import contextlib
import logging
import time

from pydantic import ValidationError

from skill_operator.api import names
from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller import metrics
from skill_operator.controller.cache import Cache
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.events import post_event
from skill_operator.kube.kinds import SKILL, Object, annotation, fingerprint, is_disabled, key_of
from skill_operator.rollout.model import Command, State

log = logging.getLogger(__name__)

_FIGURES_SECONDS = 1


def stored_states(skill: Object) -> list[State]:
    """`kubectl replace` drops the annotation and a restore drops the status; either will do."""
    texts = annotation(skill, names.STATE_ANNOTATION), skill["status"].get("rollout")
    copies = [state for text in texts if (state := State.load(text))]
    if copies and not copies[0].lineage:  # stored before there were records
        copies[0].lineage = f"0/{fingerprint([skill['metadata'].get('uid'), copies[0].dump()])}"
    return [copy for copy in copies if copy.lineage == copies[0].lineage]


def read_state(skill: Object) -> State:
    return max(stored_states(skill), key=lambda state: state.serial, default=State())


def read_command(skill: Object) -> Command | None:
    with contextlib.suppress(ValidationError):
        return Command.model_validate_json(annotation(skill, names.COMMAND_ANNOTATION) or "")
    return None


def read_status(skill: Object) -> SkillStatus:
    return SkillStatus.model_validate(skill["status"], extra="ignore")


class StatusWriter:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._skills = client, cache.skills
        self._figures_written: dict[ObjectKey, float] = {}

    def forget(self, key: ObjectKey) -> None:
        self._figures_written.pop(key, None)

    async def save_state(self, skill: Object, state: State) -> None:
        """Fails if the Skill has changed, since the step then decided on old facts."""
        stored = annotation(skill, names.STATE_ANNOTATION)
        changes: dict[str, str | None] = {}
        if stored != (text := state.dump()):
            changes[names.STATE_ANNOTATION] = text
        if state.disabled and not is_disabled(skill):
            changes[names.DISABLED_ANNOTATION] = "true"
        try:
            if changes:
                await self._annotate(skill, changes)
        except ApiError as error:
            if error.status != 422:
                raise
            # The Skill's annotations are full, so its record and its status have to do.
            if stored:
                await self._annotate(skill, {names.STATE_ANNOTATION: None})

    async def _annotate(self, skill: Object, changes: dict[str, str | None]) -> None:
        metadata = {"resourceVersion": skill["metadata"]["resourceVersion"], "annotations": changes}
        self._skills.put(await self._client.patch(SKILL, *key_of(skill), {"metadata": metadata}))

    async def save_status(self, skill: Object, old: SkillStatus, new: SkillStatus) -> None:
        key = key_of(skill)
        new = new.model_copy(update={"observed_generation": skill["metadata"]["generation"]})
        figures: dict[str, object] = {"analysis": old.analysis}
        if old.pending_gateways and new.pending_gateways:
            figures["pending_gateways"] = old.pending_gateways
        only_figures = new.model_copy(update=figures) == old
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
