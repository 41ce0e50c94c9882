"""The inputs and outputs that every script skill has, in place of a written contract."""

from skill_operator.contract.schema.json_schema import Schema
from skill_operator.loader.interface import Interface

_COMMAND = {
    "type": "string",
    "minLength": 1,
    "description": "A bash command, which runs in the workspace with the skill's files and "
    "packages. Write it as the skill's instructions do.",
}


def shell_interface(scripts: list[str]) -> Interface:
    """Returns the interface of a skill with `shell`, whose call names a script or a command."""
    interface = script_interface(scripts)
    assert interface.input_schema
    inputs = interface.input_schema["properties"]
    if scripts:
        inputs["script"]["description"] = "A script to run, in place of `command`."
        inputs["args"]["description"] = "That script's command-line arguments."
    else:
        del inputs["script"], inputs["args"]
    interface.input_schema["properties"] = {"command": _COMMAND, **inputs}
    del interface.input_schema["required"]
    return interface


def script_interface(scripts: list[str]) -> Interface:
    def files(description: str) -> Schema:
        encoded = {
            "type": "object",
            "properties": {"base64": {"type": "string"}},
            "required": ["base64"],
            "additionalProperties": False,
        }
        return {
            "type": "object",
            "description": description + ', by relative path: text, or {"base64": ...}.',
            "additionalProperties": {"anyOf": [{"type": "string"}, encoded]},
        }

    inputs = {
        "script": {"type": "string", "enum": scripts, "description": "The script to run."},
        "args": {
            "type": "array",
            "items": {"type": "string"},
            "default": [],
            "description": "Its command-line arguments.",
        },
        "stdin": {"type": "string", "default": "", "description": "Its standard input."},
        "files": files("Files to put in its empty workspace") | {"default": {}},
    }
    outputs = {
        "exit_code": {"type": "integer"},
        "stdout": {"type": "string"},
        "stderr": {"type": "string"},
        "files": files("Files that it wrote in its workspace"),
    }
    return Interface(
        {
            "type": "object",
            "properties": inputs,
            "required": ["script"],
            "additionalProperties": False,
        },
        {"type": "object", "properties": outputs, "required": list(outputs)},
    )
