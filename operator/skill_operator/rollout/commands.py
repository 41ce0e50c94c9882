"""Applies `skillctl promote`, `abort`, `rollback` and `retry`.

Each command is applied once, and its answer is stored in the state.
"""

from skill_operator.rollout import canary
from skill_operator.rollout.admission import refusal_of
from skill_operator.rollout.model import Observed
from skill_operator.rollout.state import Answer, Command, State, because

_FIX = "Change the content, or run `skillctl retry`"


def apply_command(state: State, observed: Observed) -> None:
    command = observed.command
    if command and not (state.answer and state.answer.id == command.id):
        state.answer = Answer(id=command.id, refusal=_apply(state, observed, command))


def _apply(state: State, observed: Observed, command: Command) -> str | None:
    """Returns why the command is refused, or None once it has been applied."""
    name = command.revision
    running = state.canary_revision
    found = observed.revisions.get(name)
    if command.verb in ("promote", "rollback"):
        if not found:
            return f"there is no revision {name}"
        if refusal := refusal_of(found, state.live, observed):
            return refusal.message

    match command.verb:
        case "promote" if name == running and found and not found.can_run:
            cause = f": {found.fault.message}" if found.fault else " yet"
            return f"nothing was promoted, since {name} has no running pod{cause}"
        case "promote" if name == running:
            canary.make_stable(state, name)
        case "abort" if name in (running, state.announced):
            canary.stop(state, name, because("Aborted", f"{name} was aborted by hand. {_FIX}"))
        case "promote" | "abort":
            return f"{name} is not a running canary"
        case "rollback" if name not in state.history:
            return f"{name} has never been stable, so it is not proven"
        case "rollback":
            for other in (state.stable, running, observed.source.revision):
                if other and other != name:
                    message = f"{other} was rolled back to {name}. {_FIX}"
                    canary.stop(state, other, because("RolledBack", message))
            state.holds.pop(name, None)
            state.pinned, state.room = name, None
            if name == state.stable:
                state.dormant = False
        case "retry" if name not in state.holds:
            return f"nothing holds {name} back"
        case "retry" if not state.live.canary.enabled and _is_stopped_canary(state, name):
            return f"{name} is a stopped canary and would take all calls; turn the canary on first"
        case "retry":
            del state.holds[name]
    return None


def _is_stopped_canary(state: State, name: str) -> bool:
    return state.holds[name].reason != canary.CHECK_FAILED and name not in state.history
