"""The stage that refuses a call which needs a person's confirmation and does not have it."""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.stages.choose import Choice


def confirm(choice: Choice, call: Call) -> None:
    if choice.target.revision.settings.needs_confirmation and not call.request.confirmed:
        message = f"{choice.route.key.name} runs only once a person has confirmed"
        raise Failure(ErrorKind.CONFIRMATION_REQUIRED, message)
