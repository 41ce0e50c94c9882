"""Decides which revisions and live settings a namespace's policy admits."""

from skill_operator.contract.settings import Live
from skill_operator.loader.settings.restrictions import narrowest
from skill_operator.rollout.model import Observed, ObservedRevision
from skill_operator.rollout.state import Reason, State, because


def refusal_of(found: ObservedRevision, live: Live, observed: Observed) -> Reason | None:
    """Returns why the revision must not run with these live settings, or None if it may."""
    revision = found.revision
    if revision.unreadable:
        fix = "Use the release that stored it, or edit the skill"
        message = f"This release cannot read {revision.name} ({revision.unreadable}). {fix}"
        return because("RevisionUnreadable", message)
    if observed.policy_violations:
        violations = observed.policy_violations(revision.settings, live)
        if violations:
            causes = "; ".join(violations)
            return because("NotPermitted", f"{revision.name} is not granted: {causes}")
    return None


def adopt_live_settings(state: State, observed: Observed) -> Reason | None:
    """Puts the source's live settings in force. Returns why the source is refused, if it is."""
    source = observed.source
    live = source.restrictions.applied_to(Live.model_validate(state.live.to_json() | source.live))
    newest = observed.revision(source.revision)
    stable = observed.revision(state.stable)
    previous = state.live
    state.live = live
    # A refused setting must not take down the revision that serves, nor hold back the others.
    if stable and (refusal := refusal_of(stable, live, observed)):
        for fallback in _fallbacks(live, previous):
            if not refusal_of(stable, fallback, observed):
                state.live = fallback
                return refusal
    return refusal_of(newest, live, observed) if newest else None


def _fallbacks(refused: Live, previous: Live) -> list[Live]:
    """Lists the refused settings with their scaling, their scope, or both taken back."""
    # A refused scope still shuts out those whom it was meant to shut out.
    scope = narrowest(previous.scope, refused.scope)
    if scope == refused.scope and scope != previous.scope:
        scope = "private"
    return [
        refused.model_copy(update={"scaling": previous.scaling}),
        refused.model_copy(update={"scope": scope}),
        refused.model_copy(update={"scaling": previous.scaling, "scope": scope}),
    ]
