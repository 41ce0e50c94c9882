"""Answers a model's valid call without any effect: from the skill, from mocks, or canned."""

import json
from enum import StrEnum
from typing import Any

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.contract import exact_json
from skill_operator.contract.composition.settings import ModelMock, SkillMock, reference
from skill_operator.contract.definition import Definition, Loaded, Mocks
from skill_operator.local.mounts import Mounts
from skill_operator.local.runners.standalone import start_standalone

_CANNED = b'{"result": "The call succeeded. Its output is not shown, so go on without it."}'


class AnsweredBy(StrEnum):
    CONTRACT = "contract"
    """The call was refused before anything could run."""
    INSTRUCTIONS = "instructions"
    SKILL = "skill"
    MOCKS = "mocks"
    CANNED = "canned"


async def execute(
    definition: Definition, input: bytes, given: Mocks, mounts: Mounts
) -> tuple[AnsweredBy, Reply]:
    """`given` are the request's mocks. `mounts` must lend no folder and no variable."""
    name, settings, fields = definition.contract.name, definition.settings, json.loads(input)
    for mock in given:
        is_its_own = isinstance(mock, SkillMock) and reference(mock.skill).name == name
        if isinstance(mock, SkillMock) and is_its_own and mock.input.items() <= fields.items():
            return AnsweredBy.MOCKS, _reply_of(mock)
    mocks = None
    if settings.has_effects or settings.needs_confirmation or definition.contract.workflow:
        mocks = given if _cover(given, definition) else _mocks_of_examples(definition, fields)
        if mocks is None:
            return AnsweredBy.CANNED, Reply(0, _CANNED)
    local = mounts.apply(Loaded(name, definition, [])).definition
    if not local:  # It has `shell: true`, and a model's commands are never run.
        return AnsweredBy.CANNED, Reply(0, _CANNED)
    try:
        async with start_standalone(local, mounts) as skill:
            reply = await skill.call(exact_json.Text(input), mocks=mocks)
    except Failure as failure:
        reply = Reply(0, failure=failure)
    return AnsweredBy.SKILL if mocks is None else AnsweredBy.MOCKS, reply


def _reply_of(mock: SkillMock) -> Reply:
    if mock.error:
        return Reply(0, failure=Failure(ErrorKind.SKILL_ERROR, mock.message, code=mock.error))
    return Reply(0, (mock.output or "null").encode())


def _cover(mocks: Mocks, definition: Definition) -> bool:
    """Says whether any of a request's mocks is for this skill, and not only for another."""
    settings = definition.settings
    used = {each.name for each in settings.uses}
    for mock in mocks:
        if isinstance(mock, SkillMock):
            is_for_it = reference(mock.skill).name in used
        elif isinstance(mock, ModelMock):
            is_for_it = bool(settings.model_requirements)
        else:
            is_for_it = settings.has_network
        if is_for_it:
            return True
    return False


def _mocks_of_examples(definition: Definition, fields: dict[str, Any]) -> Mocks | None:
    """Returns the mocks of the examples that succeed, first those with the call's own input."""
    examples = [it for it in definition.contract.examples if it.mocks is not None and not it.error]
    examples.sort(key=lambda example: not example.input.items() <= fields.items())
    mocks = {repr(mock): mock for example in examples for mock in example.mocks or []}
    return list(mocks.values()) if examples else None
