"""The series of a skill's requests to models go when the skill does."""

import asyncio

from prometheus_client import REGISTRY

from skill_operator.base.object_key import ObjectKey
from skill_operator.models import record
from skill_operator.models.usage import TokenUsage
from skill_operator.models.user import ModelUser
from tests.harness.gateway import until


def series(skill):
    samples = (sample for metric in REGISTRY.collect() for sample in metric.samples)
    return [sample for sample in samples if sample.labels.get("skill_id") == str(skill)]


async def test_a_deleted_skill_leaves_no_series_and_frees_its_callers_names(monkeypatch):
    monkeypatch.setattr(record, "_RETIRE_SECONDS", 0)
    kept, deleted = ObjectKey("series", "kept"), ObjectKey("series", "deleted")
    for skill in (kept, deleted):
        user = ModelUser(skill, "revision", "ann", None, None, None)
        record.ModelRecord("ok", "small", TokenUsage(prompt=3)).count(user)
    assert series(deleted)
    retiring = asyncio.create_task(record.retire_model_series(lambda skill: skill != deleted))
    await until(lambda: not series(deleted))
    retiring.cancel()
    assert series(kept) and (str(deleted), "ann") not in record._named_callers
