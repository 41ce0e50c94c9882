"""Writes the OpenAPI document of the skills that one caller may call."""

import copy
import functools
import itertools
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorBody
from skill_operator.calls.context import Call
from skill_operator.catalog.descriptions import tool_description
from skill_operator.catalog.functions import FORMATS
from skill_operator.catalog.pages import CURSOR
from skill_operator.catalog.replies import SkillDetails, SkillList, ToolList
from skill_operator.catalog.search.ranking import DEFAULT_RESULTS, MAX_QUERY
from skill_operator.catalog.tool_names import FUNCTION_NAME
from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.limits import MAX_PATH
from skill_operator.gateway.http.list_query import MAX_RESULTS
from skill_operator.gateway.http.paging import MAX_PAGE_SIZE, joined

Json = dict[str, Any]

_SCHEMA_PATH = "#/components/schemas/{model}"
_TEXT: Json = {"type": "string"}
_FAILURES = {status: {"$ref": "#/components/responses/Error"} for status in ("4XX", "5XX")}
_CONFIRM = {
    "name": "X-Skill-Confirm",
    "in": "header",
    "description": "Send `true` only once the user has confirmed. Without it the reply is 428.",
    "schema": _TEXT,
}

_PATH_PART = r"(\.?[^./\\\x00-\x1f]|\.\.[^/\\\x00-\x1f])[^/\\\x00-\x1f]*"
_WORKSPACE_PATH = {"pattern": rf"^(\./)?{_PATH_PART}(/{_PATH_PART})*$", "maxLength": MAX_PATH}
_BASE64 = {"pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"}


async def document(call: Call, skills: Iterable[tuple[str, Revision]]) -> bytes:
    paths = itertools.chain(
        [("/v1/skills", {"get": _listing()})],
        ((f"/v1/skills/{name}", _path(name, revision)) for name, revision in skills),
    )
    members = (b"%b:%b" % (to_json(path), to_json(item)) for path, item in paths)
    start = to_json(_common_parts() | {"paths": {}}).removesuffix(b"}}")
    return await joined(call, start, members, b"}}")


@functools.cache
def _common_parts() -> Json:
    return {
        "openapi": "3.1.0",
        "info": {"title": "Skills", "version": version("skill-operator")},
        "security": [{"bearer": []}],
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": _body("A refusal or a failure.", _reference(ErrorBody))},
            "schemas": _schemas(),
        },
    }


def _path(name: str, revision: Revision) -> Json:
    contract = revision.contract
    examples = {
        f"example-{number}": {"value": example.input}
        for number, example in enumerate(contract.examples, 1)
        if not example.error
    }
    content = {"schema": _input(contract), "examples": examples}
    # An empty body stands for an empty object.
    required = bool((contract.input_schema or {}).get("required"))
    return {
        "post": {
            "operationId": FUNCTION_NAME.shorten(name),
            "description": tool_description(revision),
            "parameters": [_CONFIRM] if revision.settings.needs_confirmation else [],
            "requestBody": {"required": required, "content": {"application/json": content}},
            "responses": {"200": _body("The output.", contract.reply_schema or {})} | _FAILURES,
        },
        "get": {
            "operationId": FUNCTION_NAME.shorten(f"read_{name}"),
            "description": f"Reads the contract and the instructions of {name}.",
            "responses": {"200": _body("The skill.", _reference(SkillDetails))} | _FAILURES,
        },
    }


def _input(contract: Contract) -> Json:
    """Returns the input's schema, with the further checks that a script's input must pass."""
    schema = contract.input_schema or {}
    if contract.shape == Shape.SCRIPT:
        schema = copy.deepcopy(schema)
        if "args" in schema["properties"]:  # A skill with `shell` may have no scripts.
            schema["properties"]["args"]["items"]["pattern"] = r"^[^\x00]*$"
        files = schema["properties"]["files"]
        files["propertyNames"] = _WORKSPACE_PATH
        _, encoded = files["additionalProperties"]["anyOf"]
        encoded["properties"]["base64"] |= _BASE64
    return schema


def _listing() -> Json:
    limit = {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS, "default": DEFAULT_RESULTS}
    page_size = {"type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE}
    cursor = _TEXT | {"pattern": f"^{CURSOR.pattern}$"}
    parameters = [
        ("q", "A request in plain words.", _TEXT | {"maxLength": MAX_QUERY}),
        ("limit", "How many skills a search gives.", limit),
        ("format", "Give function-calling definitions.", _TEXT | {"enum": list(FORMATS)}),
        ("page_size", "Give a list in pages of this many. A search has no pages.", page_size),
        ("cursor", "The `next_cursor` of the page before.", cursor),
    ]
    return {
        "operationId": "list_skills",
        "description": "Lists or searches the skills that the caller may call.",
        "parameters": [
            {"name": name, "in": "query", "description": description, "schema": schema}
            for name, description, schema in parameters
        ],
        "responses": {
            "200": _body("The skills.", {"oneOf": [_reference(SkillList), _reference(ToolList)]})
        }
        | _FAILURES,
    }


def _schemas() -> Json:
    """Returns the schemas of the replies' models, and of all that they refer to, by name."""
    replies: TypeAdapter[object] = TypeAdapter(SkillList | ToolList | SkillDetails | ErrorBody)
    schema = replies.json_schema(by_alias=False, ref_template=_SCHEMA_PATH, mode="serialization")
    definitions: Json = schema["$defs"]
    return definitions


def _reference(model: type) -> Json:
    return {"$ref": _SCHEMA_PATH.format(model=model.__name__)}


def _body(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
