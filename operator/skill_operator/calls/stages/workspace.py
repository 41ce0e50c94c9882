"""The stage that refuses a workspace for a skill that cannot use one."""

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.stages.choose import Choice


def accepts_workspace(revision: Revision) -> bool:
    return revision.contract.takes_files or revision.settings.workspace


def check_workspace(choice: Choice, call: Call) -> None:
    if call.request.workspace is not None and not accepts_workspace(choice.target.revision):
        message = f"{choice.route.key.name} takes no workspace"
        hint = "Call it without one. A typed skill takes one only if it sets `workspace: true`."
        raise Failure(ErrorKind.INVALID_INPUT, message, hint=hint)
