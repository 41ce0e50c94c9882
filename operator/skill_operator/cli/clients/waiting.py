"""Waits until a command to a rollout has taken effect, and every gateway has applied it."""

import asyncio
import time
from collections.abc import Callable

from skill_operator.base.object_key import ObjectKey
from skill_operator.cli.clients.rollouts import RolloutClient, SkillSnapshot
from skill_operator.cli.output import fail, note
from skill_operator.rollout.feedback import FORGOTTEN_SECONDS
from skill_operator.rollout.state import NOT_RECORDED

_TIMEOUT_SECONDS = 120
_QUIET_SECONDS = 2
"""A wait that is shorter than this is not reported."""


async def wait_until_applied(
    rollouts: RolloutClient, key: ObjectKey, took_effect: Callable[[SkillSnapshot], bool]
) -> SkillSnapshot:
    """Polls the skill until `took_effect` is true and no gateway is behind, and returns it.

    It says on stderr what it waits for. If some gateways do not confirm, it fails and names them.
    """
    began = confirming_since = time.monotonic()
    reported_cause = ""
    while True:
        skill = await rollouts.skill(key)
        now = time.monotonic()
        gateways = ", ".join(skill.status.pending_gateways)
        if not took_effect(skill):
            confirming_since = now
            cause = _cause_of_delay(skill)
            if now - began > _TIMEOUT_SECONDS:
                fail(f"the command for {key.name} stands, but has not taken effect yet: {cause}")
        elif not gateways:
            for warning in skill.status.warnings:
                if warning.startswith(NOT_RECORDED):
                    fail(f"the command for {key.name} is in force for now. {warning}")
            return skill
        elif now - confirming_since > FORGOTTEN_SECONDS:
            fail(
                f"the command for {key.name} stands, but these gateways have not applied it and "
                f"may serve as before: {gateways}. Delete their pods, or see their logs"
            )
        else:
            cause = f"waiting for the gateways {gateways}"
        if cause != reported_cause and now - began > _QUIET_SECONDS:
            note(f"{key.name}: {cause}")
            reported_cause = cause
        await asyncio.sleep(0.05)


def _cause_of_delay(skill: SkillSnapshot) -> str:
    ready = skill.status.condition("Ready")
    if ready and skill.state.pinned:
        return f"waiting for {skill.state.pinned} ({ready.reason}): {ready.message}"
    return "waiting for the controller; `skillctl doctor` checks that it runs"
