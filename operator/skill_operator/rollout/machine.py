"""The rollout state machine, shared by the controller and `skillctl serve`.

`step` reads as a list of phases. It may be called at any time and any number of times, and a
driver may die between any two of its writes: all that must survive is in `State`.
"""

import math

from skill_operator.api.skill import Track, Traffic
from skill_operator.contract.compatibility import breaking_changes, major_rose
from skill_operator.contract.settings import Live
from skill_operator.rollout import canary, commands
from skill_operator.rollout.model import (
    KEPT_REVISIONS,
    Actions,
    Observed,
    Reason,
    Seen,
    State,
    because,
)
from skill_operator.rollout.policy import missing_grants


def step(state: State, observed: Observed, now: float) -> tuple[State, Actions]:
    state, actions = state.model_copy(deep=True), Actions()
    refusal = _adopt_live_settings(state, observed)
    commands.obey(state, observed)
    canary.steer(state, observed, now, frozen=refusal is not None)
    if state.pinned or not refusal:
        _introduce(state, observed, actions, now)
    _lift_holds(state, observed)
    _route(state, observed, actions)
    _drain(state, observed, actions)
    _explain(state, observed, actions, refusal)
    _await_gateways(observed, actions)
    return state, actions


def _refusal(seen: Seen, live: Live, observed: Observed) -> Reason | None:
    missing = observed.ceiling and missing_grants(seen.revision.settings, live, observed.ceiling)
    if not (missing and observed.ceiling):
        return None
    causes = "; ".join([*missing, *observed.ceiling.faults])
    return because("NotPermitted", f"{seen.revision.name} is not granted: {causes}")


def _adopt_live_settings(state: State, observed: Observed) -> Reason | None:
    """Returns why the source is refused, if it is."""
    source = observed.source
    live = Live.model_validate(state.live.to_json() | source.live)
    newest = observed.revisions.get(source.revision or "")
    stable = observed.revisions.get(state.stable or "")
    previous, state.live = state.live, live
    if stable and (harm := _refusal(stable, live, observed)):
        # A refused setting must not take down the revision that serves, nor hold back the others.
        for fields in (["scaling"], ["scope"], ["scaling", "scope"]):
            kept = live.model_copy(update={field: getattr(previous, field) for field in fields})
            if not _refusal(stable, kept, observed):
                state.live = kept
                return harm
    return _refusal(newest, live, observed) if newest else None


def _introduce(state: State, observed: Observed, actions: Actions, now: float) -> None:
    """Takes the revision that should serve, and does not yet, one stage further."""
    newest = observed.source.revision
    if newest and newest != state.pinned and newest not in state.holds:
        state.pinned = None  # a new edit overtakes a rollback that is still under way
    name = state.pinned or newest
    seen = observed.revisions.get(name or "")
    stable = observed.revisions.get(state.stable or "")
    proven = name in state.history
    if not name or not seen or name in state.holds or name in state.serving:
        state.pinned = None
    elif refusal := _refusal(seen, state.live, observed):
        state.pinned, actions.stalled = None, refusal
    elif stable and not proven and (broken := _breakage(stable, seen)):
        actions.stalled = broken
    elif _checked(state, seen, stable, actions):
        has_rival = state.stable and not (stable and _refusal(stable, state.live, observed))
        if state.live.canary.enabled and has_rival and not proven:
            canary.begin(state, name, now)
        else:
            canary.make_stable(state, name)


def _lift_holds(state: State, observed: Observed) -> None:
    """What a person or the analysis has stopped stays stopped. The rest is soon forgotten."""
    if state.stable and not state.pinned:
        state.holds.pop(state.stable, None)  # a rollback away from it has failed
    if observed.source.revision in state.serving:
        state.holds = {
            name: why
            for name, why in state.holds.items()
            if why.reason in canary.STOPPED or name in state.history
        }


def _breakage(stable: Seen, seen: Seen) -> Reason | None:
    old, new = stable.revision.contract, seen.revision.contract
    if major_rose(old, new) or not (changes := breaking_changes(old, new)):
        return None
    fix = "Raise the major version, or keep the contract compatible"
    return because("BreakingChange", f"{new.document}: {'; '.join(changes)}. {fix}")


def _checked(state: State, seen: Seen, stable: Seen | None, actions: Actions) -> bool:
    """Starts the revision's pods and has one checked. True once it may take calls."""
    revision, settings = seen.revision, seen.revision.settings
    at_risk = state.stable or state.live.scaling.min or revision.contract.shape == "typed"
    unknowns = settings.has_effects or settings.image or settings.dependencies.python
    if not revision.runs or not (at_risk or unknowns or settings.dependencies.apt):
        return True
    if seen.verdict and seen.verdict.failure:
        fix = "Edit the skill or, if the cause lay elsewhere, run `skillctl retry`"
        state.holds[revision.name] = because("CheckFailed", f"{seen.verdict.failure}\n{fix}")
        state.pinned = None
        return False
    if seen.verdict:
        state.unenforced = seen.verdict.unenforced
        return True
    takes_all = revision.name in state.history or not state.live.canary.enabled
    inherited = stable.replicas if stable and takes_all else 0
    actions.replicas[revision.name] = max(1, _bounded(inherited, seen, state.live))
    actions.verify = revision.name
    if seen.fault and not seen.ready:
        actions.stalled = seen.fault
    else:
        actions.progress = because("Starting", f"Starting and checking {revision.name}")
    return False


def _bounded(count: int, seen: Seen, live: Live) -> int:
    settings = seen.revision.settings
    least = 0 if settings.mode == "job" else live.scaling.min or 0
    return min(max(count, least), 1 if settings.exclusive else live.scaling.max)


def _route(state: State, observed: Observed, actions: Actions) -> None:
    shares: dict[Track, tuple[Seen, float]] = {}
    percent = 0.0
    trial = observed.revisions.get(state.canary.revision) if state.canary else None
    if state.canary and trial and not _refusal(trial, state.live, observed):
        shares["canary"] = trial, (percent := state.canary.percent)
    stable = observed.revisions.get(state.stable or "")
    if stable and not _refusal(stable, state.live, observed):
        shares = {"stable": (stable, 100 - percent), **shares}

    for track, (seen, share) in shares.items():
        revision = seen.revision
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
        count = math.ceil(seen.demand / revision.settings.slots)
        if revision.mode == "deployment":
            # A canary keeps a pod, so that one with none is known to be broken, not asleep.
            count = max(count, 0 if seen.settled else seen.replicas, int(track == "canary"))
        count = actions.replicas[revision.name] = _bounded(count, seen, state.live)
        actions.look_again |= count > _bounded(0, seen, state.live) or track == "canary"


def _drain(state: State, observed: Observed, actions: Actions) -> None:
    """An unrouted revision keeps its pods until the gateways have let go of it."""
    for name, seen in observed.revisions.items():
        needed = (seen.in_use and seen.replicas) or seen.has_runs
        if name not in actions.replicas and needed and not _refusal(seen, state.live, observed):
            actions.replicas[name] = seen.replicas if seen.in_use else 0
            actions.look_again = True
    busy = {name for name, seen in observed.revisions.items() if seen.in_use or seen.has_runs}
    # A run of bad edits must not push out the revision that a rollback would want.
    wanted = state.named | busy | {observed.source.revision, *state.history[:2]}
    actions.prune = [name for name in observed.kept[KEPT_REVISIONS:] if name not in wanted]
    state.history = [name for name in state.history if name not in actions.prune]
    state.holds = {name: why for name, why in state.holds.items() if name not in actions.prune}


def _explain(state: State, observed: Observed, actions: Actions, refusal: Reason | None) -> None:
    source = observed.source
    if state.pinned:
        return
    if source.problem and source.transient:
        actions.progress = source.problem
    elif cause := source.problem or refusal or state.holds.get(source.revision or ""):
        actions.stalled = cause
    if actions.stalled or actions.progress:
        return
    if state.stable not in observed.revisions:
        fix = "Restore it, or promote the newest revision with `skillctl promote`"
        actions.stalled = because("RevisionLost", f"{state.stable} was stable and is gone. {fix}")
        return
    actions.stalled = _refusal(observed.revisions[state.stable], state.live, observed)
    for share in actions.traffic:
        seen = observed.revisions[share.revision]
        if seen.fault and not seen.ready:
            actions.stalled = seen.fault


def _await_gateways(observed: Observed, actions: Actions) -> None:
    """Also for a stalled skill: an abort or a rollback is not over while a gateway lags."""
    wanted = {share.revision for share in actions.traffic}
    lags = [f"route to {name}" for name in sorted(wanted) if not observed.revisions[name].followed]
    routed = {name for name, seen in observed.revisions.items() if seen.routed}
    lags += [f"stop routing to {name}" for name in sorted(routed - wanted)]
    if lags and not actions.progress:
        actions.progress = because("Routing", f"Waiting for the gateways to {lags[0]}")
        actions.look_again = True
