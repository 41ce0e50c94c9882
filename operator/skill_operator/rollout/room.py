"""Lets a rollback take the place of the revision that it replaces, where no more pods fit.

Calls wait at the gateways meanwhile. If its pods still do not start, the rollback is undone.
"""

from skill_operator.rollout import canary
from skill_operator.rollout.model import Actions, Observed, ObservedRevision
from skill_operator.rollout.state import Room, State, because

_GRACE_SECONDS = 20
"""A quota and the scheduler take a moment to see that a pod has gone."""


def make_room(
    state: State, target: ObservedRevision, observed: Observed, actions: Actions, now: float
) -> None:
    """Stops the stable revision's pods, if only they keep a rollback's target from starting."""
    stable, name = observed.revision(state.stable), target.revision.name
    if not stable:
        return
    if not state.room:
        draining = any(
            other.pods > (target.replicas if other is target else 0)
            for other in observed.revisions.values()
            if other is not stable
        )
        if not (target.lacks_room and stable.pods) or target.ready or draining:
            return
        state.room = Room()
    actions.requeue = True
    if state.room.freed_at is None and stable.pods:
        # Its Deployment is made anew afterwards, since a refused one is slow to try again.
        del actions.replicas[name]
        actions.verify = actions.stalled = None
        message = f"There is no room for {name}, so the pods of {state.stable} are stopping first"
        actions.progress = because("MakingRoom", message)
        return
    freed_at = now if state.room.freed_at is None else state.room.freed_at
    state.room = Room(freed_at=freed_at)
    in_grace_period = target.lacks_room and now - freed_at < _GRACE_SECONDS
    if target.fault and not target.ready and not in_grace_period:
        state.holds[name] = because(canary.CHECK_FAILED, target.fault.message)
        state.pinned = state.room = None
