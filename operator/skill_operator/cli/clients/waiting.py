"""Waits until an order has been carried out and every gateway has applied it."""

import asyncio
import time
from collections.abc import Callable

from skill_operator.base.object_key import ObjectKey
from skill_operator.cli.clients.rollouts import RolloutClient, SkillSnapshot
from skill_operator.cli.output import fail, note
from skill_operator.rollout.feedback import FORGOTTEN_SECONDS
from skill_operator.rollout.model import NOT_RECORDED

_PATIENCE_SECONDS = 120
_QUIET_SECONDS = 2
"""A wait that is shorter than this is not worth a word."""


async def wait_until_applied(
    control: RolloutClient, key: ObjectKey, carried_out: Callable[[SkillSnapshot], bool]
) -> SkillSnapshot:
    """Says on stderr what it waits for. Fails, naming them, if some gateways do not confirm."""
    began = confirming_since = time.monotonic()
    told = ""
    while True:
        view, now = await control.view(key), time.monotonic()
        gateways = ", ".join(view.status.pending_gateways)
        if not carried_out(view):
            confirming_since, cause = now, _obstacle(view)
            if now - began > _PATIENCE_SECONDS:
                fail(f"the order for {key.name} stands, but has not taken effect yet: {cause}")
        elif not gateways:
            for warning in view.status.warnings:
                if warning.startswith(NOT_RECORDED):
                    fail(f"the order for {key.name} is in force for now. {warning}")
            return view
        elif now - confirming_since > FORGOTTEN_SECONDS:
            fail(
                f"the order for {key.name} stands, but these gateways have not applied it and may "
                f"serve as before: {gateways}. Delete their pods, or see their logs"
            )
        else:
            cause = f"waiting for the gateways {gateways}"
        if cause != told and now - began > _QUIET_SECONDS:
            note(f"{key.name}: {(told := cause)}")
        await asyncio.sleep(0.05)


def _obstacle(view: SkillSnapshot) -> str:
    ready = view.status.condition("Ready")
    if ready and view.state.pinned:
        return f"waiting for {view.state.pinned} ({ready.reason}): {ready.message}"
    return "waiting for the controller; `skillctl doctor` checks that it runs"
