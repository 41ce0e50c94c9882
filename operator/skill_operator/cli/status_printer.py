"""Prints what becomes of each skill under `serve` and `mcp`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from skill_operator.cli.output import note

if TYPE_CHECKING:
    from skill_operator.api.skill import SkillStatus


def status_printer() -> Callable[[str, "SkillStatus"], None]:
    """Tells the author each outcome and each warning once."""
    told: dict[str, list[str]] = {}

    def announce(name: str, status: "SkillStatus") -> None:
        ready = status.condition("Ready")
        if not ready or status.condition("Reconciling"):
            return
        lines = [f"warning: {warning}" for warning in status.warnings]
        if ready.status == "True":
            lines.append(ready.message)
        else:
            serving = status.condition("Serving")
            kept = f"\n{serving.message}" if serving else ""
            lines.append(f"error ({ready.reason}): {ready.message}{kept}")
        for line in lines:
            if line not in told.get(name, []):
                note(f"{name}: " + line.replace("\n", "\n    "))
        told[name] = lines

    return announce
