"""Prints what becomes of each skill under `serve` and `mcp`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from skill_operator.cli.output import note

if TYPE_CHECKING:
    from skill_operator.api.skill import SkillStatus


def status_printer(url: str | None = None) -> Callable[[str, "SkillStatus"], None]:
    """Returns a function that prints a status, without the lines that it printed last time.

    With the server's `url`, a command that a status advises is printed whole.
    """
    printed: dict[str, list[str]] = {}

    def print_status(name: str, status: "SkillStatus") -> None:
        ready = status.condition("Ready")
        if not ready or status.condition("Reconciling"):
            return
        lines = [f"warning: {warning}" for warning in status.warnings]
        if ready.status == "True":
            lines.append(ready.message)
        else:
            serving = status.condition("Serving")
            still_serving = f"\n{serving.message}" if serving else ""
            retry = f"`skillctl retry {name} --server {url}`" if url else "`skillctl retry`"
            message = ready.message.replace("`skillctl retry`", retry)
            lines.append(f"error ({ready.reason}): {message}{still_serving}")
        for line in lines:
            if line not in printed.get(name, []):
                note(f"{name}: " + line.replace("\n", "\n    "))
        printed[name] = lines

    return print_status
