"""Keeps each skill's rollout state in a SkillRecord, for a week beyond the life of its Skill."""

import contextlib
import time
from datetime import datetime

from skill_operator.api import names
from skill_operator.api.record import KEPT_SECONDS, SkillRecordSpec
from skill_operator.base.clock import timestamp
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.cache import Cache
from skill_operator.controller.resources.metadata import MANAGED
from skill_operator.controller.skills.status import read_command, stored_states
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import (
    RECORD,
    REVISION,
    Object,
    annotation,
    is_disabled,
    key_of,
)
from skill_operator.rollout import records
from skill_operator.rollout.model import Reason, State, because


def _name(skill: str, state: State) -> str:
    """Each lineage has its own, since a restore skips an object whose name is taken."""
    return names.derived_name(skill, f"record/{state.lineage}", length=16)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text).timestamp()
    return 0


class Records:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._store, self._revisions = client, cache.records, cache.revisions
        self._unrecorded_since: dict[ObjectKey, float] = {}

    def _readable(self, key: ObjectKey) -> list[tuple[Object, State]]:
        found = ((body, State.load(body["spec"]["state"])) for body in self._store.of(key))
        return [(body, state) for body, state in found if state]

    def state_of(self, skill: Object) -> State:
        """The state that the next step starts from."""
        metadata, stored = skill["metadata"], self._readable(key_of(skill))
        copies = [*stored_states(skill), *(state for _, state in stored)]
        fresh = State(lineage=f"{metadata['creationTimestamp']}/{metadata['uid']}")
        created = {state.lineage: body["metadata"]["creationTimestamp"] for body, state in stored}
        state = records.latest(copies or [fresh], created)
        inherited = state.skill_uid not in (None, metadata["uid"])
        if inherited:
            records.inherit(state, read_command(skill))
        marks = names.STATE_ANNOTATION, names.DISABLED_ANNOTATION
        # Losing all annotations is not the same as `skillctl enable`.
        stripped = not any(annotation(skill, mark) for mark in marks)
        state.disabled = is_disabled(skill) or (state.disabled and (inherited or stripped))
        state.skill_uid = metadata["uid"]
        return state

    def number(self, skill: Object, state: State) -> None:
        """Gives the next serial number to a state that is not stored anywhere yet."""
        stored = [body["spec"]["state"] for body in self._store.of(key_of(skill))]
        if state.dump() not in (annotation(skill, names.STATE_ANNOTATION), *stored):
            state.serial += 1

    def damage(self, key: ObjectKey, state: State) -> Reason | None:
        """A record that cannot be read may hold stopped code, so the name must not start afresh."""
        for body in self._store.of(key) if not state.stable else ():
            if not State.load(body["spec"]["state"]):
                fix = "Restore it. Deleting it lifts every hold, and lets the source take all calls"
                message = f"The SkillRecord {key_of(body).name} cannot be read. {fix}"
                return because("RecordUnreadable", message)
        return None

    async def open(self, key: ObjectKey, state: State) -> bool:
        """Makes the lineage's record. False means that its watch event has not arrived yet.

        Events come in order, so the cache then also holds each record that was restored before.
        """
        self._unrecorded_since.pop(key, None)
        if self._store.get(key.namespace, name := _name(key.name, state)):
            return True
        labels = MANAGED | {names.SKILL_LABEL: key.name}
        metadata = {"namespace": key.namespace, "name": name, "labels": labels}
        spec = SkillRecordSpec(skill=key.name, state=state.dump())
        try:
            await self._client.create(RECORD, RECORD.new(metadata, spec=spec.to_json()))
        except ApiError as error:
            if error.status != 409:
                raise
            await self._client.patch(RECORD, key.namespace, name, {"metadata": metadata})
        return False

    async def save(self, key: ObjectKey, state: State) -> None:
        spec = SkillRecordSpec(skill=key.name, state=state.dump()).to_json()
        if (body := self._store.get(key.namespace, _name(key.name, state))) and body[
            "spec"
        ] != spec:
            await self._write(body, spec)

    def superseded(self, key: ObjectKey, state: State) -> list[Object]:
        """The records that lost to this state. Ask at once, before another is restored."""
        return [body for body, other in self._readable(key) if other.lineage != state.lineage]

    async def drop(self, bodies: list[Object]) -> None:
        for body in bodies:
            await self._client.delete(RECORD, body)
            self._store.remove(body)

    async def retire(self, key: ObjectKey) -> float | None:
        """For a name with no Skill. Returns the seconds until what it left behind expires."""
        now = time.time()
        for body in self._store.of(key):
            if "deletedAt" not in body["spec"]:
                await self._write(body, body["spec"] | {"deletedAt": timestamp(now)})
        kept, revisions = self._store.of(key), self._revisions.of(key)
        # A restore starts the week again. It may also bring the revisions before their record.
        times = [_seconds(body["spec"].get("deletedAt", "")) for body in kept]
        times += [_seconds(body["metadata"]["creationTimestamp"]) for body in kept + revisions]
        if revisions and not kept:
            times.append(self._unrecorded_since.setdefault(key, now))
        if (left := max(times, default=0) + KEPT_SECONDS - now) > 0:
            return left
        for body in revisions:
            await self._client.delete(REVISION, body)
            self._revisions.remove(body)
        await self.drop(kept)
        self._unrecorded_since.pop(key, None)
        return None

    async def _write(self, body: Object, spec: Object) -> None:
        version = body["metadata"]["resourceVersion"]
        patch = [
            {"op": "add", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/spec", "value": spec},
        ]
        self._store.put(await self._client.patch(RECORD, *key_of(body), patch))
