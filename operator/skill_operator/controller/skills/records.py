"""Keeps each skill's rollout state in a SkillRecord, for a week beyond the life of its Skill."""

import contextlib
import time
from dataclasses import dataclass
from datetime import datetime

from skill_operator.api import names
from skill_operator.api.record import KEPT_SECONDS, SkillRecordSpec
from skill_operator.base.clock import timestamp
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.cache import Cache
from skill_operator.controller.resources.metadata import MANAGED
from skill_operator.controller.skills.source_notes import SOURCE_ANNOTATION
from skill_operator.controller.skills.status import read_command, stored_states
from skill_operator.kube.cached.skill import CachedRecord, CachedSkill
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import RECORD, REVISION, UNTRACKED
from skill_operator.rollout import records
from skill_operator.rollout.state import Reason, State, because


@dataclass(frozen=True)
class LoadedState:
    """What a Skill and its records held when a reconcile began."""

    state: State
    """The state that the rollout step starts from."""
    superseded: list[CachedRecord]
    """The records of other lineages of this skill, which are to be deleted."""
    problem: Reason | None
    """It is set if an unreadable record keeps the skill from starting."""


def _record_name(skill: str, state: State) -> str:
    """Gives each lineage its own name, since a restore skips an object whose name is taken."""
    return names.derived_name(skill, f"record/{state.lineage}", length=16)


def _epoch_seconds(text: str | None) -> float:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text or "").timestamp()
    return 0


def _latest_state(skill: CachedSkill, recorded: list[tuple[CachedRecord, State]]) -> State:
    copies = stored_states(skill) + [state for _, state in recorded]
    if not copies:
        copies = [State(lineage=f"{skill.metadata.created_at}/{skill.uid}")]
    created = {state.lineage: record.metadata.created_at for record, state in recorded}
    state = records.latest(copies, created)
    inherited = state.skill_uid not in (None, skill.uid)
    if inherited:
        records.inherit(state, read_command(skill))
    # If both annotations are missing, something removed them, so a disabled skill stays so.
    marks = names.STATE_ANNOTATION, names.DISABLED_ANNOTATION
    stripped = not any(skill.annotation(mark) for mark in marks)
    state.disabled = skill.disabled or (state.disabled and (inherited or stripped))
    state.skill_uid = skill.uid
    return state


def _unreadable(record: CachedRecord) -> Reason:
    fix = "Restore it. Deleting it lifts every hold, and lets the source take all calls"
    return because("RecordUnreadable", f"The SkillRecord {record.key.name} cannot be read. {fix}")


class Records:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._store, self._revisions = client, cache.records, cache.revisions
        self._unrecorded_since: dict[ObjectKey, float] = {}

    def load(self, skill: CachedSkill) -> LoadedState:
        """Reads the copies of the state on the Skill and in its records, and picks the latest."""
        readable, unreadable = [], []
        for record in self._store.of(skill.key):
            if recorded := State.load(record.spec.state):
                readable.append((record, recorded))
            else:
                unreadable.append(record)
        state = _latest_state(skill, readable)
        superseded = [record for record, other in readable if other.lineage != state.lineage]
        # An unreadable record may hold stopped code, so the skill must not start afresh.
        problem = _unreadable(unreadable[0]) if unreadable and not state.stable else None
        return LoadedState(state, superseded, problem)

    def assign_serial(self, skill: CachedSkill, state: State) -> None:
        """Gives the next serial number to a state that is not stored anywhere yet."""
        stored = [record.spec.state for record in self._store.of(skill.key)]
        if state.dump() not in (skill.annotation(names.STATE_ANNOTATION), *stored):
            state.serial += 1

    async def ensure(self, key: ObjectKey, state: State) -> bool:
        """Creates the lineage's record if it is missing. Returns whether the cache has it.

        The reply is not put in the cache on purpose. Watch events come in order, so once this
        record's event has come, the cache also holds each record that was restored before it.
        """
        self._unrecorded_since.pop(key, None)
        name = _record_name(key.name, state)
        if self._store.get(key.namespace, name):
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

    async def save(self, key: ObjectKey, state: State, note: str | None) -> None:
        """Stores the state, and the note of what the source gave."""
        record = self._store.get(key.namespace, _record_name(key.name, state))
        spec = SkillRecordSpec(skill=key.name, state=state.dump())
        if record and (record.spec, record.annotation(SOURCE_ANNOTATION)) != (spec, note):
            await self._write(record, spec, note)

    async def delete(self, unwanted: list[CachedRecord]) -> None:
        for record in unwanted:
            await self._client.delete(RECORD, record.metadata)
            self._store.remove(record.metadata)

    async def expire(self, key: ObjectKey) -> float | None:
        """Deletes a deleted Skill's records and revisions after a week. Returns the time left."""
        now = time.time()
        for record in self._store.of(key):
            if record.spec.deleted_at is None:
                marked = record.spec.model_copy(update={"deleted_at": timestamp(now)})
                await self._write(record, marked, None)
        kept, revisions = self._store.of(key), self._revisions.of(key)
        # A restore starts the week again. It may also bring the revisions before their record.
        times = [_epoch_seconds(record.spec.deleted_at) for record in kept]
        times += [_epoch_seconds(cached.metadata.created_at) for cached in [*kept, *revisions]]
        if revisions and not kept:
            times.append(self._unrecorded_since.setdefault(key, now))
        seconds_left = max(times, default=0) + KEPT_SECONDS - now
        if seconds_left > 0:
            return seconds_left
        for revision in revisions:
            await self._client.delete(REVISION, revision.metadata)
            self._revisions.remove(revision.metadata)
        await self.delete(kept)
        self._unrecorded_since.pop(key, None)
        return None

    async def _write(self, record: CachedRecord, spec: SkillRecordSpec, note: str | None) -> None:
        metadata = {"annotations": {SOURCE_ANNOTATION: note}} | UNTRACKED
        patch = {"metadata": metadata, "spec": spec.model_dump(by_alias=True)}
        self._store.put(await self._client.patch_if_unchanged(RECORD, record.metadata, patch))
