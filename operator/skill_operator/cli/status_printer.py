"""Prints what becomes of each skill under `serve` and `mcp`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from skill_operator.cli.output import note

if TYPE_CHECKING:
    from skill_operator.api.skill import SkillStatus


def status_printer() -> Callable[[str, "SkillStatus"], None]:
    """Returns a function that prints a status, without the lines that it printed last time."""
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
            lines.append(f"error ({ready.reason}): {ready.message}{still_serving}")
        for line in lines:
            if line not in printed.get(name, []):
                note(f"{name}: " + line.replace("\n", "\n    "))
        printed[name] = lines

    return print_status
