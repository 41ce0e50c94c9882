"""Decides which revisions and live settings a namespace's policy admits."""

from skill_operator.contract.settings import Live
from skill_operator.loader.restrictions import narrowest
from skill_operator.rollout.model import Observed, ObservedRevision, Reason, State, because


def refusal_of(found: ObservedRevision, live: Live, observed: Observed) -> Reason | None:
    """Why the revision must not run with these live settings, if it must not."""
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
    newest = observed.revisions.get(source.revision or "")
    stable = observed.revisions.get(state.stable or "")
    previous, state.live = state.live, live
    if stable and (refusal := refusal_of(stable, live, observed)):
        # A refused setting must not take down the revision that serves, nor hold back the others.
        # A refused scope still shuts out those whom it was meant to shut out.
        earlier = {"scaling": previous.scaling, "scope": narrowest(previous.scope, live.scope)}
        if previous.scope != live.scope == earlier["scope"]:
            earlier["scope"] = "private"
        for fields in (["scaling"], ["scope"], ["scaling", "scope"]):
            kept = live.model_copy(update={field: earlier[field] for field in fields})
            if not refusal_of(stable, kept, observed):
                state.live = kept
                return refusal
    return refusal_of(newest, live, observed) if newest else None
