"""The stage that has another skill answer a call which its own skill could not.

The executor has counted the failure by then, so a fallback hides nothing from a canary's analysis.
"""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.context import Call, NestedRequest
from skill_operator.calls.executors.interface import CallNested
from skill_operator.calls.stages.cache import Execute
from skill_operator.calls.stages.choose import Choice
from skill_operator.contract.composition.settings import reference

_NEVER_RAN = (ErrorKind.UNAVAILABLE, ErrorKind.IMAGE_PULL_FAILED, ErrorKind.QUOTA_EXCEEDED)
_MAY_HAVE_RUN = (ErrorKind.LOST, ErrorKind.CRASHED, ErrorKind.TIMEOUT)


def may_fall_back(call: Call, choice: Choice) -> bool:
    """A fallback has none of its own, and never stands in for a pre-check or a stored run."""
    settings, request = choice.target.revision.settings, call.request
    is_fallback = call.nested and call.nested.is_fallback
    return bool(settings.fallback) and not (
        is_fallback or request.precheck_only or request.background
    )


async def with_fallback(
    call: Call, choice: Choice, execute: Execute, call_nested: CallNested
) -> Reply:
    revision, input = choice.target.revision, call.request.input
    fallback = revision.settings.fallback
    if not fallback or not may_fall_back(call, choice):
        return await execute()
    try:
        reply = await execute()
    except Failure as refusal:
        if refusal.kind not in _NEVER_RAN:
            raise
        reply = call.attempts.lost[-1] if call.attempts.lost else Reply(0, failure=refusal)
    kind = reply.outcome
    is_safe = kind in _NEVER_RAN or (revision.settings.idempotent and kind in _MAY_HAVE_RUN)
    if not is_safe or call.abandoned:
        return reply

    parent = call.as_parent(revision).model_copy(update={"dependencies": [fallback]})
    name = reference(fallback).path
    nested = NestedRequest(parent, name, parent.nesting.deadline, is_fallback=True)
    try:
        answer = await call_nested(nested, input)
    except Failure:
        return reply  # The fallback did not run either.
    call.record.fallback, call.record.fell_back_from = name, kind
    return answer
