"""Takes one step of a skill's rollout, for the controller and for `skillctl serve`.

`step` reads as a list of phases. It may be called at any time and any number of times, and a
driver may die between any two of its writes: all that must survive is in `State`.
"""

import math
from dataclasses import replace

from skill_operator.api.revision import Revision
from skill_operator.api.skill import Track, Traffic
from skill_operator.contract.compatibility import breaking_changes, major_version_rose
from skill_operator.contract.composition.settings import in_range
from skill_operator.contract.definition import Shape
from skill_operator.contract.settings import Live
from skill_operator.rollout import canary, commands, explain, records, room
from skill_operator.rollout.admission import (
    adopt_live_settings,
    awaited_by_examples,
    broken_dependants,
    dependency_problem,
    refusal_of,
)
from skill_operator.rollout.model import Actions, Observed, ObservedRevision
from skill_operator.rollout.state import KEPT_REVISIONS, Reason, State, because
from skill_operator.rollout.status import examples_to_run

_KEPT_HOLDS = 100
"""A hold outlives its revision, since git can bring the same content back."""


def step(state: State, observed: Observed, now: float) -> tuple[State, Actions]:
    """Returns the new state, and what the driver must bring about."""
    state, actions = state.model_copy(deep=True), Actions()
    state.disabled, observed = observed.disabled, _asking_policy_once(observed)
    _pin_tag(state, observed)
    refusal = adopt_live_settings(state, observed)
    commands.apply_command(state, observed)
    canary.advance(state, observed, now, frozen=refusal is not None)
    records.resume_if_wanted(state, observed)
    _roll_out(state, observed, actions, now, refused=refusal is not None)
    _clear_holds(state, observed)
    _route(state, observed, actions)
    _scale(state, observed, actions)
    _drain(state, observed, actions)
    _prune(state, observed, actions)
    explain.report_source(state, observed, actions, refusal)
    explain.report_serving(state, observed, actions)
    explain.report_gateways(state, observed, actions)
    return state, actions


def _asking_policy_once(observed: Observed) -> Observed:
    """Several phases ask whether a revision is granted, and that is most of a step's work."""
    if not (ask := observed.policy_violations):
        return observed
    answers: dict[str, tuple[Live, list[str]]] = {}

    def violations(revision: Revision, live: Live) -> list[str]:
        if revision.name not in answers or answers[revision.name][0] is not live:
            answers[revision.name] = live, ask(revision, live)
        return answers[revision.name][1]

    return replace(observed, policy_violations=violations)


def _pin_tag(state: State, observed: Observed) -> None:
    """Remembers the digest of the source's tag, so that nothing changes when the tag moves."""
    if tag := observed.source.tag:
        others = [pinned for pinned in state.tags.items() if pinned[0] != tag[0]]
        state.tags = dict([*others, tag][-KEPT_REVISIONS:])


def _roll_out(
    state: State, observed: Observed, actions: Actions, now: float, *, refused: bool
) -> None:
    """Takes the revision that should serve, and does not yet, one stage further."""
    if state.pinned == state.stable:
        state.pinned = None
    newest = observed.revision(observed.source.revision)
    if newest and (refused or newest.revision.name in state.holds.keys() | state.serving):
        newest = None
    if newest and (obstacle := _obstacle(state, newest.revision, observed)):
        newest = None
        if not state.pinned:
            explain.report_obstacle(obstacle, actions)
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
    """Takes a rollback one stage further. It waits for a missing revision or grant to return."""
    if not (target := observed.revisions.get(name)):
        message = f"{name}, to which it is rolling back, is gone. Restore it, or roll back anew"
        actions.stalled = because("RevisionLost", message)
        state.room = None
    elif refusal := refusal_of(target, state.live, observed):
        actions.stalled = refusal
        state.room = None
    elif _start_and_check(state, target, observed, actions):
        canary.make_stable(state, name)
    elif name in state.holds:
        state.pinned = state.room = None
    else:
        room.make_room(state, target, observed, actions, now)


def _clear_holds(state: State, observed: Observed) -> None:
    """Clears the holds that no longer matter. Those of a person or the analysis stay."""
    if state.stable and not state.pinned:
        state.holds.pop(state.stable, None)  # A rollback away from it has failed.
    if observed.source.revision in state.serving:
        state.holds = {
            name: why
            for name, why in state.holds.items()
            if why.reason in canary.STOPPED or name in state.history
        }


def _obstacle(state: State, revision: Revision, observed: Observed) -> Reason | None:
    """Returns whom the revision would break, or what it lacks. A return to an old one is free."""
    if revision.name in state.history:
        return None
    if observed.policy_faults:
        faults = "; ".join(observed.policy_faults)
        return because("NotPermitted", f"No new revision may start while {faults}")
    stable = observed.revision(state.stable)
    if stable and not stable.revision.unreadable and not state.dormant:
        old, new = stable.revision.contract, revision.contract
        if not major_version_rose(old, new) and (changes := breaking_changes(old, new)):
            fix = "Raise the major version, or keep the contract compatible"
            return because("BreakingChange", f"{new.document}: {'; '.join(changes)}. {fix}")
        if broken := broken_dependants(stable.revision, revision, observed):
            return broken
    return dependency_problem(revision, observed) or awaited_by_examples(revision, observed)


def _start_and_check(
    state: State, found: ObservedRevision, observed: Observed, actions: Actions
) -> bool:
    """Starts the revision's pods and has one checked. Returns True once it may take calls."""
    revision = found.revision
    if not _needs_check(state, revision):
        return True
    if state.dormant and revision.name in observed.published.revisions and found.can_run:
        return True  # It was serving when a restored record took over.
    if found.verdict and found.verdict.failure:
        fix = "Edit the skill or, if the cause lay elsewhere, run `skillctl retry`"
        state.holds[revision.name] = because(canary.CHECK_FAILED, f"{found.verdict.failure}\n{fix}")
        actions.requeue = True
        return False
    if found.verdict and (found.ready or not revision.has_pods):
        state.unenforced = found.verdict.unenforced
        return True
    stable = observed.revision(state.stable)
    takes_all = revision.name in state.history or not state.live.canary.enabled
    inherited = stable.replicas if stable and takes_all else 0
    if revision.has_pods:
        actions.replicas[revision.name] = max(1, _within_scaling(inherited, found, state.live))
    actions.verify = revision.name
    if found.fault and not found.ready:
        actions.stalled = found.fault
    else:
        actions.progress = because("Starting", f"Starting and checking {revision.name}")
    return False


def _needs_check(state: State, revision: Revision) -> bool:
    """Says whether a revision is checked on a pod before it takes calls.

    Of those with code, only the first revision of a plain script skill is not. It has no pod yet.
    """
    if not revision.has_pods:
        return bool(examples_to_run(revision)) and revision.name not in state.history
    if state.stable or state.live.scaling.min or revision.contract.shape == Shape.TYPED:
        return True
    settings = revision.settings
    needs_programs = bool(settings.image or settings.dependencies.apt)
    return (
        settings.has_effects
        or needs_programs
        or revision.installs_packages
        or bool(revision.artifact)
    )


def _within_scaling(count: int, found: ObservedRevision, live: Live) -> int:
    settings = found.revision.settings
    least = 0 if settings.mode == "job" else live.scaling.min or 0
    return min(max(count, least), 1 if settings.exclusive else live.scaling.max)


def _route(state: State, observed: Observed, actions: Actions) -> None:
    """Splits the calls between the stable revision and the canary, where policy admits them."""
    if state.dormant:
        return

    def admitted(name: str | None) -> Revision | None:
        found = observed.revision(name)
        return found.revision if found and not refusal_of(found, state.live, observed) else None

    stable, candidate = admitted(state.stable), admitted(state.canary_revision)
    percent = state.canary.percent if state.canary and candidate else 0
    if stable:
        actions.traffic.append(_share(stable, "stable", 100 - percent, observed))
        for earlier in filter(None, map(admitted, state.history)):
            if _is_still_needed(earlier, stable, state, observed):
                actions.traffic.append(_share(earlier, "previous", 0, observed))
    if candidate:
        actions.traffic.append(_share(candidate, "canary", percent, observed))


def _is_still_needed(earlier: Revision, stable: Revision, state: State, observed: Observed) -> bool:
    """Keeps a replaced revision routed while another skill's range holds it, and not stable.

    So a skill and its dependant can change together with no failed call. One that was rolled back
    is never kept.
    """
    is_routed = earlier.name in observed.published.revisions - state.serving - state.holds.keys()
    if not is_routed or earlier.settings.exclusive or stable.settings.exclusive:
        return False
    old, new = earlier.contract.version, stable.contract.version
    return any(in_range(old, each) and not in_range(new, each) for each in observed.ranges)


def _share(revision: Revision, track: Track, percent: float, observed: Observed) -> Traffic:
    return Traffic(
        revision=revision.name,
        uid=revision.uid,
        version=revision.contract.version,
        track=track,
        percent=percent,
        slots=observed.revisions[revision.name].slots,
    )


def _scale(state: State, observed: Observed, actions: Actions) -> None:
    """Gives each routed revision the pods that its calls need."""
    for share in actions.traffic:
        found = observed.revisions[share.revision]
        revision, is_canary = found.revision, share.track == "canary"
        if share.track == "previous" and revision.name in actions.replicas:
            continue  # It is being checked, to be stable again.
        if not revision.has_pods:
            actions.requeue |= is_canary and revision.has_code
            continue
        if state.room and not is_canary:
            if found.pods:
                actions.replicas[revision.name] = 0
            continue
        count = math.ceil(found.demand / (found.slots or revision.settings.slots))
        if revision.mode == "deployment":
            if not found.settled:
                count = max(count, found.replicas)
            # With a pod that keeps trying, a broken revision is never taken for a sleeping one.
            if is_canary or (found.fault and not found.ready):
                count = max(count, 1)
        count = _within_scaling(count, found, state.live)
        actions.replicas[revision.name] = count
        # `Feedback` says when the demand falls, so a busy skill needs no timer.
        starting = count > 0 and found.ready < max(count, found.pods) and not found.fault
        if is_canary or starting:
            actions.requeue = True


def _drain(state: State, observed: Observed, actions: Actions) -> None:
    """Keeps the pods of a revision that is no longer routed, until its last call has ended."""
    for name, found in observed.revisions.items():
        needed = (found.in_use and found.replicas) or found.has_runs
        if name not in actions.replicas and needed and not refusal_of(found, state.live, observed):
            actions.replicas[name] = found.replicas if found.in_use else 0
            actions.requeue = True
        # The skills that a workflow uses wait for its last call too, though it has no pods.
        is_routed = any(share.revision == name for share in actions.traffic)
        actions.requeue |= bool(found.in_use and found.revision.contract.workflow and not is_routed)


def _prune(state: State, observed: Observed, actions: Actions) -> None:
    """Lists the old revisions to delete.

    Only an edit prunes, so that a restore loses no revision that arrives before its record.
    """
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
