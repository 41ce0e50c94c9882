"""A canary's life: begun, widened, and then promoted, aborted or withdrawn."""

from skill_operator.rollout.analysis import ALL_FAILED
from skill_operator.rollout.model import (
    KEPT_REVISIONS,
    ActiveCanary,
    Observed,
    ObservedRevision,
    Reason,
    State,
    because,
)

WITHDRAWN = "Withdrawn"
CHECK_FAILED = "CheckFailed"
STOPPED = ("Aborted", "RolledBack")


def make_stable(state: State, revision: str) -> None:
    state.stable, state.canary, state.pinned, state.announced = revision, None, None, None
    state.dormant, state.room, state.skipped_canary = False, None, None
    others = [name for name in state.history if name != revision]
    state.history = [revision, *others][:KEPT_REVISIONS]


def stop(state: State, revision: str, why: Reason) -> None:
    state.holds[revision] = why
    if state.canary and state.canary.revision == revision:
        state.canary = None


def begin(state: State, revision: str, now: float) -> None:
    settings = state.live.canary
    _set_percent(
        state, revision, settings.steps[0] if settings.steps else settings.traffic_percent, now
    )


def _set_percent(state: State, revision: str, percent: float, now: float) -> None:
    if percent >= 100:
        make_stable(state, revision)
    else:
        state.canary = ActiveCanary(revision=revision, percent=percent, since=now)


def _abort_cause(state: State, observed: Observed, canary: ObservedRevision) -> str | None:
    """Why the canary is worse than stable, if it is."""
    analysis, stable = observed.analysis, observed.revisions.get(state.stable or "")
    if not analysis or analysis.window != state.window:
        return None
    if analysis.verdict == "abort":
        return analysis.message
    # Where one key makes all the calls, stable has none to compare. A crash speaks for itself.
    all_failed = analysis.canary.failures == analysis.canary.calls >= ALL_FAILED
    stable_works = stable and not (stable.crashing or analysis.stable.failures)
    if canary.crashing and all_failed and stable_works:
        return f"all {analysis.canary.calls} calls failed, and none on stable"
    return None


def advance(state: State, observed: Observed, now: float, *, frozen: bool) -> None:
    """Applies the canary settings and the analysis. `frozen` lets a canary end but not grow."""
    settings, newest = state.live.canary, observed.source.revision
    if not settings.enabled:
        for name in (state.announced, state.canary and state.canary.revision):
            if isinstance(name, str) and name not in state.holds:
                fix = "Turn the canary on again, or change or revert the content"
                stop(state, name, because(WITHDRAWN, f"The canary {name} was turned off. {fix}"))
        state.announced = None
        return
    state.holds = {name: why for name, why in state.holds.items() if why.reason != WITHDRAWN}
    if newest and state.stable:
        state.announced = None if newest in state.history else newest
    active = state.canary
    if not active:
        return
    if newest == state.stable:
        state.canary = None
        return
    if not (found := observed.revisions.get(active.revision)):
        return  # A restore may yet bring it, and it then goes on at its share.

    analysis = observed.analysis
    verdict = analysis.verdict if analysis and analysis.window == state.window else "wait"
    if (fault := _abort_cause(state, observed, found)) is not None:
        fix = "Change it, or run `skillctl retry`"
        message = f"The canary {active.revision} was aborted: {fault}. {fix}"
        stop(state, active.revision, because("Aborted", message))
        return
    # Settings that came with other content are meant for that content.
    if newest == active.revision and not frozen:
        percent = settings.traffic_percent
        if steps := settings.steps:
            percent = max((step for step in steps if step <= active.percent), default=steps[0])
            due = now - active.since >= settings.interval
            if verdict == "pass" and due and not observed.gateway_silent:
                percent = min((step for step in steps if step > active.percent), default=100)
        if percent < active.percent or (percent > active.percent and found.can_run):
            _set_percent(state, active.revision, percent, now)
            return
    if observed.window_full:
        state.canary = active.model_copy(update={"round": active.round + 1})
