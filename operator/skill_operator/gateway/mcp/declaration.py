"""Holds what this server declares to its clients."""

import functools
from typing import Any

MODERN = "2026-07-28"
"""The newest version of the protocol, in which each request stands alone."""
OLDER = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""The versions that begin with `initialize`. This server answers all of them alike."""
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


@functools.cache
def server_info() -> dict[str, str]:
    from importlib.metadata import version

    return {"name": NAME, "version": version(NAME)}
