"""Chooses the revision that will run a call, and checks the call against that one."""

import json
from dataclasses import dataclass

from skill_operator.api.skill import Track
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route, Target
from skill_operator.calls.validation import ValidInput, validate
from skill_operator.contract import exact_json
from skill_operator.rollout.split import hashed_key, in_canary


@dataclass(frozen=True)
class Choice:
    target: Target
    track: Track
    input: ValidInput
    key: int | None
    """Set if the call is evidence in the canary's analysis."""


def assign(route: Route, call: Call) -> tuple[Track, int | None]:
    """The track that the call's key belongs to."""
    field = route.live.canary.hash_field
    if not route.canary or not field:
        return "stable", None
    caller = call.caller.name if call.caller else ""
    key = call.hashed_key
    if not key:
        # A key's numbers are hashed as floats, so that 1.5 and 1.50 are one key.
        text = call.input.json if isinstance(call.input, exact_json.Text) else None
        rounded = json.loads(text or json.dumps(call.input, default=float))
        key = hashed_key(route.key.name, field, rounded, call.headers, caller)
    return "canary" if in_canary(key, route.percent) else "stable", key


def choose(route: Route, call: Call) -> Choice:
    name = route.key.name
    if not route.enabled:
        raise Failure(ErrorKind.DISABLED, f"{name} is disabled")
    assigned, key = assign(route, call)
    options: list[tuple[Track, Target | None]] = [("stable", route.stable)]
    if assigned == "canary" and route.canary:
        needs_pod = route.canary.revision.mode == "deployment" and not call.background
        down = needs_pod and not route.canary.pool.alive
        options.insert(int(down), ("canary", route.canary))

    refusal = None
    for track, target in options:
        if not target:
            continue
        call.target, call.track = target, track
        try:
            body = validate(target, call.input)
        except Failure as failure:
            refusal = failure
            continue
        if target.revision.settings.needs_confirmation and not call.confirmed:
            raise Failure(
                ErrorKind.CONFIRMATION_REQUIRED, f"{name} runs only once a person has confirmed"
            )
        return Choice(target, track, body, key if track == assigned else None)
    raise refusal or Failure(
        ErrorKind.UNAVAILABLE, f"no revision of {name} serves: {route.trouble}"
    )
