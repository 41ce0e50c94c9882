"""Carries a rollout over from one Skill object to the next, as after a deletion or a restore.

A lineage is one unbroken history of a skill's name. Its state is stored in a record, and in copies
on the Skill. A name has two lineages only while a restore meets one that began without it.
"""

from collections.abc import Mapping, Sequence

from skill_operator.rollout import canary
from skill_operator.rollout.model import Observed
from skill_operator.rollout.state import Answer, Command, State

_NOT_RECORDED_YET = "~"
"""This sorts after every timestamp."""


def latest(copies: Sequence[State], created: Mapping[str, str]) -> State:
    """Picks the state to go on from. `created` says when each lineage's record appeared here.

    The lineage that appeared last was restored, so it wins. The others add their holds to it.
    """
    # Of two that appeared in the same second, the one that began earlier is the restored one.
    ordered = sorted(copies, key=lambda copy: (copy.lineage, -copy.serial))
    state = max(
        ordered, key=lambda copy: (bool(copy.stable), created.get(copy.lineage, _NOT_RECORDED_YET))
    ).model_copy(deep=True)
    for other in (copy for copy in copies if copy.lineage != state.lineage):
        state.disabled = state.disabled or other.disabled
        for name, why in other.holds.items():
            if why.reason in canary.STOPPED and name != state.stable:
                canary.stop(state, name, why)
    return state


def inherit(state: State, command: Command | None) -> None:
    """Prepares the state of an earlier Skill, or of an earlier `serve`, for the present one."""
    state.dormant, state.room = bool(state.stable), None
    # A restored Skill brings its last command along, which must not be carried out again.
    if state.stable and command and not (state.answer and state.answer.id == command.id):
        state.answer = Answer(id=command.id, refusal="the skill was restored meanwhile; try again")


def resume_if_wanted(state: State, observed: Observed) -> None:
    """Lets a dormant revision serve again, if the source asks for it or cannot replace it."""
    source = observed.source
    hold = state.holds.get(source.revision or "")
    wanted = (
        source.revision == state.stable
        or (source.identity and source.identity == state.refused)
        or (hold and hold.reason != canary.CHECK_FAILED)
        or (source.revision and state.live.canary.enabled and source.revision not in state.history)
    )
    if wanted and state.pinned in (None, state.stable):
        state.dormant = False
