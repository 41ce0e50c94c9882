"""Fills in what a rollout is waiting for, or why it needs a person, for the Skill's status."""

from skill_operator.api.revision import Revision
from skill_operator.graph.problems import STARTING
from skill_operator.rollout.admission import dependency_problem, refusal_of
from skill_operator.rollout.analysis import ALL_FAILED
from skill_operator.rollout.model import Actions, Observed, Routing
from skill_operator.rollout.state import Reason, State, because


def report_obstacle(obstacle: Reason, actions: Actions) -> None:
    """A skill that waits for another which is starting needs no person."""
    if obstacle.reason == STARTING:
        actions.progress = obstacle
    else:
        actions.stalled = obstacle


def report_source(
    state: State, observed: Observed, actions: Actions, refusal: Reason | None
) -> None:
    """Says why the newest source does not serve, if it does not."""
    source = observed.source
    if state.pinned:
        return
    if source.problem and source.transient:
        actions.progress = source.problem
    elif cause := source.problem or refusal or state.holds.get(source.revision or ""):
        actions.stalled = cause
    if source.identity and not state.dormant:
        state.refused = source.identity if actions.stalled else None


def report_serving(state: State, observed: Observed, actions: Actions) -> None:
    """Says what is wrong with the revisions that should be serving."""
    if state.dormant or not state.stable:
        return
    stable = observed.revisions.get(state.stable)
    tracks = {share.track: observed.revisions[share.revision] for share in actions.traffic}
    canary = tracks.get("canary")
    promote = ""
    if canary and canary.can_run and not canary.crashing:
        promote = f". `skillctl promote` gives all calls to the canary {canary.revision.name}"
    if not stable:
        actions.outage = _lost(state.stable, promote, None)
        if actions.stalled or not actions.progress:
            actions.stalled = _lost(state.stable, promote, actions.stalled)
        return
    if "stable" not in tracks:
        actions.outage = refusal_of(stable, state.live, observed)
    elif not stable.ready and state.room:
        actions.outage = actions.stalled or actions.progress
    elif not stable.ready:
        actions.outage = stable.fault
    if actions.stalled or actions.progress:
        return
    if cause := actions.outage:
        actions.stalled = because(cause.reason, cause.message[:1800].rstrip(".") + promote)
    elif canary and canary.fault and not canary.ready:
        actions.stalled = canary.fault
    elif lacking := dependency_problem(stable.revision, observed):
        report_obstacle(lacking, actions)
    elif not state.is_disabled and (names := _disabled_dependencies(stable.revision, observed)):
        message = f"Its calls to {', '.join(names)} fail, since that is disabled"
        actions.stalled = because("DependencyDisabled", message)
    elif promote and (stable.crashing or _fails_every_call(state, observed)):
        actions.stalled = because("StableFailing", f"{state.stable} fails its calls{promote}")


def _disabled_dependencies(revision: Revision, observed: Observed) -> list[str]:
    used = observed.graph.used_by(revision) if revision.has_code else ()
    return sorted({node.key.name for node in used if node.is_disabled})


def _lost(name: str, promote: str, other_cause: Reason | None) -> Reason:
    fix = f"Restore it from a backup, or deploy content with the canary off{promote}"
    more = f"\n{other_cause.message}" if other_cause else ""
    return because("RevisionLost", f"{name} was stable and is gone. {fix}{more}")


def _fails_every_call(state: State, observed: Observed) -> bool:
    analysis = observed.analysis_of(state.window)
    if not analysis:
        return False
    return analysis.stable.failures == analysis.stable.calls >= ALL_FAILED


def report_gateways(state: State, observed: Observed, actions: Actions) -> None:
    """Lists the gateways that have not applied the routing yet.

    It does so for a stalled skill too, since an abort or a `disable` is not over while one lags.
    """
    wanted = Routing.of([share.revision for share in actions.traffic], state.is_disabled)
    # A gateway that has not reported yet matters only if there is something new for it.
    changed = wanted != observed.published or bool(observed.status.pending_gateways)
    pending = {
        name: gateway
        for name, gateway in sorted(observed.gateways.items())
        if gateway.routing != wanted and (gateway.routing or changed)
    }
    actions.pending_gateways = list(pending)
    if pending:
        actions.requeue = True
    if not actions.progress and any(gateway.awaited for gateway in pending.values()):
        actions.progress = because("Routing", "Waiting for the gateways to apply the change")
