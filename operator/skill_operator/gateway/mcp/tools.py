"""Lists the MCP tools: one for each skill that runs, and three that reach any skill by name."""

from typing import Any
from weakref import WeakKeyDictionary

from mcp import types

from skill_operator.api.revision import Revision
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route, RouteTable, Target
from skill_operator.catalog.agent_skills import described_target
from skill_operator.catalog.descriptions import tool_description
from skill_operator.catalog.search.ranking import MAX_QUERY
from skill_operator.catalog.tool_names import MCP_TOOL_NAME
from skill_operator.contract.definition import Contract, Shape

SCRIPT_ADVICE = (
    "A script sees only the files that you send in `files`, its own folder and its volumes."
)


def _built_in(name: str, description: str, required: str, /, **inputs: dict[str, Any]) -> Contract:
    schema = {"type": "object", "properties": inputs, "required": [required]}
    schema_only = {**schema, "additionalProperties": False}
    return Contract(
        name=name, description=description, shape=Shape.TYPED, document="", input_schema=schema_only
    )


# No skill can take these names: a skill's name has no underscore.
_SKILL = {"type": "string", "description": "The skill's name."}
SEARCH = _built_in(
    "search_skills",
    "Find skills for a task. Returns the best five, for you to choose from; none may fit.",
    "query",
    query={
        "type": "string",
        "minLength": 1,
        "maxLength": MAX_QUERY,
        "description": "The task, in English or Chinese.",
    },
)
READ = _built_in(
    "read_skill",
    "Read a skill's instructions, its inputs and the list of its files. Do this before you use "
    "it. With `path`, read one of those files.",
    "name",
    name=_SKILL,
    path={"type": "string", "default": "", "description": "A file of the skill."},
    offset={"type": "integer", "minimum": 0, "default": 0, "description": "To read on."},
)
CALL = _built_in(
    "call_skill",
    f"Run a skill, or one of its scripts, with the input that read_skill shows. {SCRIPT_ADVICE}",
    "name",
    name=_SKILL,
    input={"type": "object", "default": {}, "description": "Fits the skill's input_schema."},
)


def _tool(contract: Contract, *, read_only: bool) -> types.Tool:
    return types.Tool(
        name=contract.name,
        description=contract.description,
        input_schema=contract.input_schema or {},
        annotations=types.ToolAnnotations(read_only_hint=read_only, open_world_hint=not read_only),
    )


_BUILT_IN = _tool(SEARCH, read_only=True), _tool(READ, read_only=True), _tool(CALL, read_only=False)
_definitions: WeakKeyDictionary[Target, types.Tool] = WeakKeyDictionary()


def listed(routes: RouteTable, visible: list[Route], call: Call, limit: int) -> list[types.Tool]:
    if len(visible) > limit:
        return list(_BUILT_IN)
    search, read, run = _BUILT_IN
    tools, guides = [], ""
    for route in sorted(visible, key=lambda route: route.key):
        name, target = routes.name_for(route.key), described_target(route, call)
        if not target.revision.has_code:
            guides += f"\n- {name}: {' '.join(target.revision.contract.description.split())}"
            continue
        if target not in _definitions:
            _definitions[target] = _definition(name, target.revision)
        tools.append(_definitions[target])
    if guides:
        text = f"{read.description}\n\nSkills to read and follow when they fit the task:{guides}"
        read = read.model_copy(update={"description": text})
    return [search, read, run, *tools]


def _definition(name: str, revision: Revision) -> types.Tool:
    contract = revision.contract
    description = tool_description(revision)
    if contract.shape == Shape.SCRIPT:
        description += f"\n\nFirst read its instructions with read_skill ({name})."
    outputs = contract.reply_schema or {}
    return types.Tool(
        name=MCP_TOOL_NAME.shorten(name),
        title=name,
        description=description,
        input_schema={**(contract.input_schema or {}), "type": "object"},
        # Older clients refuse the whole list for a result that is not an object.
        output_schema=outputs if outputs.get("type") == "object" else None,
        annotations=_hints(revision),
    )


def _hints(revision: Revision) -> types.ToolAnnotations:
    """Promises only what the sandbox enforces. With a network, a skill may do anything."""
    settings, granted = revision.settings, revision.settings.permissions
    writes = (granted.filesystem.write or granted.filesystem.delete) and any(
        not volume.read_only for volume in granted.volumes
    )
    changes = writes or settings.has_network or settings.needs_confirmation
    return types.ToolAnnotations(
        read_only_hint=not changes,
        destructive_hint=changes,
        idempotent_hint=settings.idempotent or not changes,
        open_world_hint=settings.has_network,
    )
