"""Turns a skill that has been read into a rollout's source. Both drivers use this."""

import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from skill_operator.api.names import derived_name
from skill_operator.contract.definition import Files, Loaded
from skill_operator.contract.settings import Live
from skill_operator.loader.settings import restrictions
from skill_operator.rollout.model import Source
from skill_operator.rollout.state import because


def source_of(name: str, loaded: Loaded, files: Files, spec: Mapping[str, Any]) -> Source:
    """Describes a skill that has been read. `files` is used only if the skill did not load."""
    warnings = [str(found) for found in loaded.diagnostics if found.severity == "warning"]
    if not (definition := loaded.definition):
        return invalid("\n".join(map(str, loaded.errors)), files, spec)
    if loaded.name != name:
        warnings.insert(0, f"The files call it {loaded.name}, but it is served as {name}")
    revision = derived_name(name, definition.digest)
    return Source(revision, identity=revision, live=definition.live.to_json(), warnings=warnings)


def invalid(message: str, files: Files, spec: Mapping[str, Any]) -> Source:
    """Describes files that do not load. They can still disable the skill or narrow its scope."""
    return Source(
        problem=because("InvalidSource", message),
        identity=hashlib.sha256(message.encode(errors="replace")).hexdigest()[:16],
        live=_access_in(spec),
        restrictions=restrictions.read(files, spec),
    )


def absent(reason: str, message: str, spec: Mapping[str, Any]) -> Source:
    """Describes a source whose ConfigMap does not exist."""
    return Source(problem=because(reason, message), live=_access_in(spec))


def _access_in(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `enabled` and `scope` from the spec, which apply even when the files do not load."""
    live = {name: spec[name] for name in ("scope", "enabled") if name in spec}
    try:
        Live.model_validate(live)
    except ValidationError:
        return {}
    return live
