"""Holds what this server declares to its clients, in a form that needs no SDK."""

from importlib.metadata import version
from typing import Any

MODERN = "2026-07-28"
"""The newest version of the protocol. Versions are dates, so older ones sort before it."""
NAME = "skill-operator"
WHOLE_OUTPUT = "x-skill-whole-output"
"""With this header set to `true`, a client that is no model gets outputs uncut."""
INSTRUCTIONS = (
    "These tools are skills that the user's organisation provides. If no tool fits a task, try "
    "search_skills. Use read_skill before you follow a skill or run its scripts. Files last from "
    "one call to the next only in a workspace: pass on the `workspace` that a result gives. If the "
    "user has not given a value that a skill needs, ask for it: never guess."
)
CAPABILITIES: dict[str, Any] = {
    "tools": {"listChanged": True},
    "resources": {"listChanged": True},
    "prompts": {"listChanged": True},
    "extensions": {"io.modelcontextprotocol/skills": {}},
}


def discovery() -> dict[str, Any]:
    """Returns the result of `server/discover`, as the SDK would give it."""
    return {
        "supportedVersions": [MODERN],
        "capabilities": CAPABILITIES,
        "instructions": INSTRUCTIONS,
        "resultType": "complete",
        "cacheScope": "private",
        "ttlMs": 0,
        "_meta": {"io.modelcontextprotocol/serverInfo": {"name": NAME, "version": version(NAME)}},
    }
