"""Declares the tools that are not one skill's own, in words for a model.

No skill can take these names, since a skill's name has no underscore. They say `skill` or
`workspace`, because some clients refuse two servers that both have a `read_file`.
"""

from dataclasses import dataclass
from typing import Any

import mcp_types as types

from skill_operator.calls.context import Action
from skill_operator.catalog.search.ranking import MAX_QUERY
from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.schema.checker import Checker
from skill_operator.contract.schema.json_schema import Schema

NEW_WORKSPACE = "new"
WORKSPACE: Schema = {
    "type": "string",
    "description": f'Run in this workspace, whose files last: its id, or "{NEW_WORKSPACE}".',
}
"""The argument of `call_skill`, and of the own tool of each skill that accepts a workspace."""

READS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = types.ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
CHANGES = types.ToolAnnotations(read_only_hint=False, open_world_hint=False)
_RUNS = types.ToolAnnotations(read_only_hint=False, open_world_hint=True)


@dataclass(frozen=True)
class BuiltInTool:
    name: str
    definition: types.Tool
    checker: Checker
    action: Action
    """What its audit line calls it."""


def declare(
    name: str,
    description: str,
    hints: types.ToolAnnotations,
    action: Action = Action.CALL,
    /,
    **inputs: Schema,
) -> BuiltInTool:
    """Makes a tool whose inputs are required unless they have a default."""
    schema: Schema = {
        "type": "object",
        "properties": inputs,
        "required": [field for field, about in inputs.items() if "default" not in about],
        "additionalProperties": False,
    }
    contract = Contract(
        name=name, description=description, shape=Shape.TYPED, document="", input_schema=schema
    )
    tool = types.Tool(name=name, description=description, input_schema=schema, annotations=hints)
    return BuiltInTool(name, tool, Checker(contract), action)


def text(description: str, **more: Any) -> Schema:
    return {"type": "string", "description": description, **more}


OFFSET: Schema = {"type": "integer", "minimum": 0, "default": 0, "description": "To read on."}
WORKSPACE_ID = text("The workspace's id.")
WORKSPACE_OR_NEW = text("The workspace's id. Leave it out to start one.", default="")
_SKILL = text("The skill's name.")
_PATH = text("A relative path.")

SEARCH = declare(
    "search_skills",
    "Find skills for a task. Returns the best five, for you to choose from; none may fit.",
    READS,
    Action.SEARCH_SKILLS,
    query=text("The task, in English or Chinese.", minLength=1, maxLength=MAX_QUERY),
)
READ = declare(
    "read_skill",
    "Read a skill's instructions, its inputs and the list of its files. Do this before you use "
    "it. With `path`, read one of those files.",
    READS,
    Action.READ_SKILL,
    name=_SKILL,
    path=text("A file of the skill.", default=""),
    offset=OFFSET,
)
CALL = declare(
    "call_skill",
    "Run a skill, or one of its scripts, with the input that read_skill shows. A script sees only "
    "the files that you give it, its own folder and its volumes.",
    _RUNS,
    name=_SKILL,
    input={"type": "object", "default": {}, "description": "Fits the skill's input_schema."},
    workspace=WORKSPACE | {"default": ""},
)
COMMAND = declare(
    "run_skill_command",
    "Run a bash command with a skill's files and packages, as its instructions write it. Only "
    "for a skill whose input has `command`.",
    _RUNS,
    name=_SKILL,
    command=text("Such as `python scripts/x.py in.csv`.", minLength=1),
    stdin=text("Its standard input.", default=""),
    workspace=text("The workspace to run in. Leave it out to start one.", default=""),
)
LIST_FILES = declare(
    "list_workspace_files",
    "List a workspace's files and their sizes. A workspace keeps files between calls.",
    READS,
    Action.READ_WORKSPACE,
    workspace=WORKSPACE_ID,
    path=text("Only this folder.", default=""),
    offset=OFFSET,
)
READ_FILE = declare(
    "read_workspace_file",
    "Read a page of a text file, or see an image.",
    READS,
    Action.READ_WORKSPACE,
    workspace=WORKSPACE_ID,
    path=_PATH,
    offset=OFFSET | {"description": "The byte to start at."},
)
WRITE_FILE = declare(
    "write_workspace_file",
    "Create or replace a file.",
    CHANGES,
    Action.WRITE_WORKSPACE,
    workspace=WORKSPACE_OR_NEW,
    path=_PATH,
    content=text("All of the file."),
    base64={"type": "boolean", "default": False, "description": "The content is base64."},
)
EDIT_FILE = declare(
    "edit_workspace_file",
    "Replace one passage of a file.",
    CHANGES,
    Action.WRITE_WORKSPACE,
    workspace=WORKSPACE_ID,
    path=_PATH,
    old_text=text("Exact text that occurs once in the file.", minLength=1),
    new_text=text("What takes its place."),
)
DELETE_FILE = declare(
    "delete_workspace_file",
    "Delete a file, or a folder and all that it holds.",
    CHANGES,
    Action.WRITE_WORKSPACE,
    workspace=WORKSPACE_ID,
    path=_PATH,
)

FILE_TOOLS = (LIST_FILES, READ_FILE, WRITE_FILE, EDIT_FILE, DELETE_FILE)
BY_NAME = {tool.name: tool for tool in (SEARCH, READ, CALL, COMMAND, *FILE_TOOLS)}
