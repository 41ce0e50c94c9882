"""Turns the outcome of a step into a Skill's status."""

from skill_operator.api.revision import Revision
from skill_operator.api.skill import Analysis, Condition, KeptRevision, SkillStatus
from skill_operator.base.clock import timestamp
from skill_operator.rollout.model import Actions, Observed, Reason, State, because


def runs_examples(revision: Revision) -> bool:
    settings = revision.settings
    wanted = not settings.has_effects if settings.smoke_test is None else settings.smoke_test
    return wanted and not settings.needs_confirmation


def describe(state: State, observed: Observed, actions: Actions, now: float) -> SkillStatus:
    previous = observed.status

    def condition(kind: str, holds: bool, why: Reason) -> Condition:
        before = previous.condition(kind)
        same = before and before.status == str(holds)
        return Condition(
            type=kind,
            status="True" if holds else "False",
            reason=why.reason,
            message=why.message,
            last_transition_time=before.last_transition_time if before and same else timestamp(now),
        )

    serving = _serving(state, actions)
    trouble = actions.stalled or actions.progress
    conditions = [
        condition("Ready", not trouble, trouble or serving),
        condition("Serving", serving.reason in ("Serving", "Canary"), serving),
    ]
    if actions.stalled:
        conditions.append(condition("Stalled", True, actions.stalled))
    if actions.progress:
        conditions.append(condition("Reconciling", True, actions.progress))
    if state.unenforced:
        gaps = because("OldKernel", " ".join(state.unenforced))
        conditions.append(condition("Sandboxed", False, gaps))

    newest = observed.revisions.get(observed.source.revision or "")
    shown = newest if state.dormant else observed.revisions.get(state.stable or "") or newest
    warnings = list(observed.source.warnings)
    if newest and newest.revision.contract.examples and not runs_examples(newest.revision):
        confirms = newest.revision.settings.needs_confirmation
        why = "it needs confirmation" if confirms else "`smoke_test: true` runs them before a swap"
        warnings.insert(0, f"The examples were skipped: {why}")
    if state.skipped_canary and state.skipped_canary == observed.source.revision:
        why = "no earlier revision of this name is on record"
        warnings.insert(0, f"The canary was skipped: {state.stable} takes all calls, since {why}")
    analysis = None
    if not state.dormant and (window := state.window):
        known = (observed.analysis, previous.analysis, Analysis(window=window))
        analysis = next(found for found in known if found and found.window == window)
    return SkillStatus(
        conditions=conditions,
        version=shown.revision.contract.version if shown else None,
        mode=shown.revision.mode if shown else None,
        latest_revision=observed.source.revision,
        traffic=actions.traffic,
        pending_gateways=actions.pending_gateways,
        revisions=_kept(previous, observed, actions),
        live=state.live,
        analysis=analysis,
        warnings=warnings[:20],
        rollout=state.dump(),
    )


def _kept(previous: SkillStatus, observed: Observed, actions: Actions) -> list[KeptRevision]:
    # A step sees only the revisions that it may need, so the others' versions are carried over.
    versions = {kept.name: kept.version for kept in previous.revisions}
    versions |= {
        name: found.revision.contract.version for name, found in observed.revisions.items()
    }
    return [
        KeptRevision(name=name, version=versions.get(name))
        for name in observed.kept
        if name not in actions.prune
    ]


def _serving(state: State, actions: Actions) -> Reason:
    if not actions.traffic:
        return because("NoRevision", "No revision takes calls")
    if not state.live.enabled:
        return because("Disabled", "Its source says `enabled: false`")
    if state.disabled:
        return because("Disabled", "It was disabled by hand; `skillctl enable` undoes that")
    if actions.outage:
        return actions.outage
    last = actions.traffic[-1]
    if last.track == "canary":
        return because("Canary", f"{last.revision} takes {last.percent:g}% of the keys")
    return because("Serving", f"{last.revision} takes all calls")
