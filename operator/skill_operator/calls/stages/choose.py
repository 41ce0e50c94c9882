"""The stage that chooses the revision for a call, and validates the input against that revision.

The two belong together, because a call that the canary's contract refuses may still suit stable.
"""

import json
from dataclasses import dataclass

from skill_operator.api.skill import Track
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route, Target
from skill_operator.calls.validation import Body, ValidInput, validate
from skill_operator.contract import exact_json
from skill_operator.contract.composition.settings import in_range
from skill_operator.rollout.split import hash_for_split, in_canary


@dataclass(slots=True)
class Choice:
    """The revision that will run a call, and the facts on which it was chosen."""

    route: Route
    target: Target
    track: Track
    input: ValidInput
    split_hash: int | None
    """Set if the call runs on the track that its hash assigns. Only then is it a canary sample."""
    canary_was_up: bool | None
    """Whether the canary had a usable pod, or None if the choice did not depend on that."""

    def holds_for(self, route: Route) -> bool:
        """Says whether `choose` would choose the same now, given the skill's current route."""
        if route is not self.route and not self.route.routes_like(route):
            return False
        if self.canary_was_up is None or not route.canary:
            return True
        return route.canary.pool.alive == self.canary_was_up


def choose(route: Route, call: Call) -> Choice:
    """Returns the first revision, in order of preference, whose contract accepts the input."""
    route.check_serves()
    assigned, split_hash = assign(route, call)
    options: list[tuple[Track, Target]] = [("stable", route.stable)] if route.stable else []
    canary_is_up = None
    if assigned == "canary" and route.canary:
        needs_pod = route.canary.revision.mode == "deployment" and not call.request.background
        if needs_pod:
            canary_is_up = route.canary.pool.alive
        if needs_pod and not canary_is_up:
            options.append(("canary", route.canary))
        else:
            options.insert(0, ("canary", route.canary))

    if call.request.nesting and call.request.nesting.versions:
        options = _in_range(options, call.request.nesting.versions, route)

    refusal = None
    for track, target in options:
        call.record.revision, call.record.track = target.revision.name, track
        call.record.version = target.revision.contract.version
        try:
            input = validate(target, call.request.input)
        except Failure as failure:
            refusal = failure
            continue
        sample_hash = split_hash if track == assigned else None
        return Choice(route, target, track, input, sample_hash, canary_is_up)
    if refusal:
        raise refusal
    # Only the canary is routed, and the call does not belong to its share.
    raise route.unavailable()


def _in_range(
    options: list[tuple[Track, Target]], versions: str, route: Route
) -> list[tuple[Track, Target]]:
    """Keeps the revisions that a nested call's parent accepts. A rollback may have left none."""
    previous: list[tuple[Track, Target]] = [("previous", target) for target in route.previous]
    serving, earlier = (
        [each for each in group if in_range(each[1].revision.contract.version, versions)]
        for group in (options, previous)
    )
    kept = serving or earlier
    if options and not kept:
        version = options[0][1].revision.contract.version
        message = f"{route.key.name}{versions} is needed, and version {version} serves"
        raise Failure(ErrorKind.UNAVAILABLE, message)
    return kept


def assign(route: Route, call: Call) -> tuple[Track, int | None]:
    """Returns the track that the call belongs to, and the hash that decides it, if it has one."""
    if not route.canary or not (field := route.live.canary.hash_field):
        return "stable", None
    request = call.request
    split_hash = request.split_hash
    if split_hash is None:
        input = _with_floats(request.input)
        split_hash = hash_for_split(route.key.name, field, input, request.headers, call.caller.name)
    if in_canary(split_hash, route.percent):
        return "canary", split_hash
    return "stable", split_hash


def _with_floats(input: object) -> object:
    """Returns the input with its decimals as floats, so that 1.5 and 1.50 have one hash."""
    if isinstance(input, Body):
        input.check()
    if isinstance(input, exact_json.Text):
        return json.loads(input.json)
    return json.loads(json.dumps(input, default=float))
