"""Turns a skill that has been read into a rollout's source. Both drivers use this."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from skill_operator.api.names import derived_name
from skill_operator.contract.model import Loaded
from skill_operator.contract.settings import Live
from skill_operator.rollout.model import Source, because


def source_of(name: str, loaded: Loaded, spec: Mapping[str, Any]) -> Source:
    warnings = [str(found) for found in loaded.diagnostics if found.severity == "warning"]
    if not (definition := loaded.definition):
        return unreadable("\n".join(map(str, loaded.errors)), spec)
    if loaded.name != name:
        warnings.insert(0, f"The files call it {loaded.name}, but it is served as {name}")
    revision = derived_name(name, definition.digest)
    return Source(revision, live=definition.live.to_json(), warnings=warnings)


def unreadable(message: str, spec: Mapping[str, Any], reason: str = "InvalidSource") -> Source:
    """Broken files must not stop a Skill's own spec from closing the door."""
    live = {name: spec[name] for name in ("scope", "enabled") if name in spec}
    try:
        Live.model_validate(live)
    except ValidationError:
        live = {}
    return Source(problem=because(reason, message), live=live)
