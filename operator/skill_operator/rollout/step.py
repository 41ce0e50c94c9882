"""The rollout state machine, shared by the controller and `skillctl serve`.

`step` reads as a list of phases. It may be called at any time and any number of times, and a
driver may die between any two of its writes: all that must survive is in `State`.
"""

import math

from skill_operator.api.skill import Track, Traffic
from skill_operator.contract.compatibility import breaking_changes, major_rose
from skill_operator.contract.definition import Shape
from skill_operator.contract.settings import Live
from skill_operator.rollout import canary, commands, explain, records, room
from skill_operator.rollout.admission import adopt_live_settings, refusal_of
from skill_operator.rollout.model import (
    KEPT_REVISIONS,
    Actions,
    Observed,
    ObservedRevision,
    Reason,
    State,
    because,
)

_KEPT_HOLDS = 100
"""A hold outlives its revision, since git can bring the same content back."""


def step(state: State, observed: Observed, now: float) -> tuple[State, Actions]:
    state, actions = state.model_copy(deep=True), Actions()
    state.disabled = observed.disabled
    refusal = adopt_live_settings(state, observed)
    commands.apply_command(state, observed)
    canary.advance(state, observed, now, frozen=refusal is not None)
    records.resume_if_wanted(state, observed)
    _roll_out(state, observed, actions, now, refused=refusal is not None)
    _clear_holds(state, observed)
    _route(state, observed, actions)
    _drain(state, observed, actions)
    _prune(state, observed, actions)
    explain.report_source(state, observed, actions, refusal)
    explain.report_serving(state, observed, actions)
    explain.report_gateways(state, observed, actions)
    return state, actions


def _roll_out(
    state: State, observed: Observed, actions: Actions, now: float, *, refused: bool
) -> None:
    """Takes the revision that should serve, and does not yet, one stage further."""
    if state.pinned == state.stable:
        state.pinned = None
    newest = observed.revisions.get(observed.source.revision or "")
    if newest and (refused or newest.revision.name in state.holds.keys() | state.serving):
        newest = None
    if newest and (broken := _breaking_change(state, newest, observed)):
        actions.stalled, newest = None if state.pinned else broken, None
    # An edit overtakes a rollback that is still under way, unless it would take only a share.
    if state.pinned and (
        not newest or newest.revision.name == state.pinned or _is_canary(state, newest)
    ):
        _roll_back(state, state.pinned, observed, actions, now)
        return
    state.room = None
    if not newest or not _start_and_check(state, newest, observed, actions):
        return
    name = newest.revision.name
    if _is_canary(state, newest):
        canary.begin(state, name, now)
    else:
        first = not state.stable
        canary.make_stable(state, name)
        state.skipped_canary = name if first and state.live.canary.enabled else None


def _is_canary(state: State, found: ObservedRevision) -> bool:
    proven = found.revision.name in state.history
    return state.live.canary.enabled and bool(state.stable) and not proven


def _roll_back(state: State, name: str, observed: Observed, actions: Actions, now: float) -> None:
    """The rollback stands while its revision or a grant is missing, as during a restore."""
    if not (target := observed.revisions.get(name)):
        message = f"{name}, to which it is rolling back, is gone. Restore it, or roll back anew"
        actions.stalled, state.room = because("RevisionLost", message), None
    elif refusal := refusal_of(target, state.live, observed):
        actions.stalled, state.room = refusal, None
    elif _start_and_check(state, target, observed, actions):
        canary.make_stable(state, name)
    elif name in state.holds:
        state.pinned = state.room = None
    else:
        room.make_room(state, target, observed, actions, now)


def _clear_holds(state: State, observed: Observed) -> None:
    """What a person or the analysis has stopped stays stopped. The rest is soon forgotten."""
    if state.stable and not state.pinned:
        state.holds.pop(state.stable, None)  # a rollback away from it has failed
    if observed.source.revision in state.serving:
        state.holds = {
            name: why
            for name, why in state.holds.items()
            if why.reason in canary.STOPPED or name in state.history
        }


def _breaking_change(state: State, found: ObservedRevision, observed: Observed) -> Reason | None:
    stable = observed.revisions.get(state.stable or "")
    if not stable or stable.revision.unreadable or state.dormant:
        return None
    if found.revision.name in state.history:
        return None
    old, new = stable.revision.contract, found.revision.contract
    if major_rose(old, new) or not (changes := breaking_changes(old, new)):
        return None
    fix = "Raise the major version, or keep the contract compatible"
    return because("BreakingChange", f"{new.document}: {'; '.join(changes)}. {fix}")


def _start_and_check(
    state: State, found: ObservedRevision, observed: Observed, actions: Actions
) -> bool:
    """Starts the revision's pods and has one checked. True once it may take calls."""
    revision, settings = found.revision, found.revision.settings
    at_risk = state.stable or state.live.scaling.min or revision.contract.shape == Shape.TYPED
    unknowns = settings.has_effects or settings.image or settings.dependencies.python
    if not revision.runs or not (at_risk or unknowns or settings.dependencies.apt):
        return True
    if state.dormant and revision.name in observed.published.revisions and found.can_run:
        return True  # It was serving when a restored record took over.
    if found.verdict and found.verdict.failure:
        fix = "Edit the skill or, if the cause lay elsewhere, run `skillctl retry`"
        state.holds[revision.name] = because(canary.CHECK_FAILED, f"{found.verdict.failure}\n{fix}")
        actions.look_again = True
        return False
    if found.verdict and found.ready:
        state.unenforced = found.verdict.unenforced
        return True
    stable = observed.revisions.get(state.stable or "")
    takes_all = revision.name in state.history or not state.live.canary.enabled
    inherited = stable.replicas if stable and takes_all else 0
    actions.replicas[revision.name] = max(1, _within_scaling(inherited, found, state.live))
    actions.verify = revision.name
    if found.fault and not found.ready:
        actions.stalled = found.fault
    else:
        actions.progress = because("Starting", f"Starting and checking {revision.name}")
    return False


def _within_scaling(count: int, found: ObservedRevision, live: Live) -> int:
    settings = found.revision.settings
    least = 0 if settings.mode == "job" else live.scaling.min or 0
    return min(max(count, least), 1 if settings.exclusive else live.scaling.max)


def _route(state: State, observed: Observed, actions: Actions) -> None:
    if state.dormant:
        return
    shares: dict[Track, tuple[ObservedRevision, float]] = {}
    percent = 0.0
    canary_revision = observed.revisions.get(state.canary.revision) if state.canary else None
    if state.canary and canary_revision and not refusal_of(canary_revision, state.live, observed):
        shares["canary"] = canary_revision, (percent := state.canary.percent)
    stable = observed.revisions.get(state.stable or "")
    if stable and not refusal_of(stable, state.live, observed):
        shares = {"stable": (stable, 100 - percent), **shares}

    for track, (found, share) in shares.items():
        revision = found.revision
        actions.traffic.append(
            Traffic(
                revision=revision.name,
                uid=revision.uid,
                version=revision.contract.version,
                track=track,
                percent=share,
            )
        )
        if not revision.runs:
            continue
        if state.room and track == "stable":
            if found.pods:
                actions.replicas[revision.name] = 0
            continue
        count = math.ceil(found.demand / revision.settings.slots)
        if revision.mode == "deployment":
            # With a pod that keeps trying, a broken revision is never taken for a sleeping one.
            awake = track == "canary" or bool(found.fault and not found.ready)
            count = max(count, 0 if found.settled else found.replicas, int(awake))
        count = actions.replicas[revision.name] = _within_scaling(count, found, state.live)
        starting = count > 0 and not (found.ready or found.fault)
        actions.look_again |= (
            count > _within_scaling(0, found, state.live) or track == "canary" or starting
        )


def _drain(state: State, observed: Observed, actions: Actions) -> None:
    """An unrouted revision keeps its pods until the gateways have let go of it."""
    for name, found in observed.revisions.items():
        needed = (found.in_use and found.replicas) or found.has_runs
        if name not in actions.replicas and needed and not refusal_of(found, state.live, observed):
            actions.replicas[name] = found.replicas if found.in_use else 0
            actions.look_again = True


def _prune(state: State, observed: Observed, actions: Actions) -> None:
    """Only an edit prunes, so that a restore loses no revision that arrives before its record."""
    newest = observed.source.revision
    if newest and state.latest not in (None, newest):
        busy = {
            name for name, found in observed.revisions.items() if found.in_use or found.has_runs
        }
        # A run of bad edits must not push out the revision that a rollback would want.
        wanted = state.named | busy | {newest, *state.history[:2]}
        actions.prune = [name for name in observed.kept[KEPT_REVISIONS:] if name not in wanted]
        state.history = [name for name in state.history if name not in actions.prune]
        holds = [
            (name, why)
            for name, why in state.holds.items()
            if name not in actions.prune or why.reason != canary.CHECK_FAILED
        ]
        state.holds = dict(holds[-_KEPT_HOLDS:])
    state.latest = newest or state.latest
