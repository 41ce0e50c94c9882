"""The stage that refuses a workspace for a skill that cannot use one."""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.stages.choose import Choice


def check_workspace(choice: Choice, call: Call) -> None:
    """A nested call is offered its parent's workspace, and goes without it if it takes none."""
    request = call.request
    if request.workspace is None or choice.route.graph.accepts_workspace(choice.target.revision):
        return
    if request.nesting and request.nesting.ancestors:
        request.workspace = None
        return
    message = f"{choice.route.key.name} takes no workspace"
    hint = "Call it without one. A typed skill takes one only if it sets `workspace: true`."
    raise Failure(ErrorKind.INVALID_INPUT, message, hint=hint)
