"""Reads `mocks`, the canned replies with which an example runs without hosts, skills or models."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from skill_operator.contract import exact_json
from skill_operator.contract.composition.settings import ModelMock, SkillMock
from skill_operator.contract.definition import Mocks
from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.grants.hosts import Mock
from skill_operator.contract.limits import MAX_MOCKS
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats.manifest_fields import json_value

_FORM = (
    "a list such as [{host: api.example.org, path: /v1/now, json: {degrees: 3}}, "
    "{skill: lookup-v1, output: {id: 7}}, {reply: A model's answer}]"
)
_Kind = type[Mock | SkillMock | ModelMock]
_KINDS: dict[str, _Kind] = {"host": Mock, "skill": SkillMock, "reply": ModelMock}
"""Each kind of mock, by the key that tells it."""


def read(keys: Mapping[str, Node], report: Report) -> Mocks | None:
    """Reads `mocks` among an example's or a file's keys. None means that there is no such key.

    Skills with such keys loaded before they had a meaning, so a wrong form is no error. It counts
    as a list of none, so that a typo does not send an example to the real host.
    """
    key = next((key for key in keys if key.lower() in ("mocks", "mock")), None)
    if not key:
        return None
    node = keys[key]
    is_ours = node.value == [] or any(item.entries.keys() & _KINDS.keys() for item in node.items)
    if key != "mocks" or not is_ours:
        message = f"{quote(key)} is not read, so nothing answers. Write `mocks:`, with {_FORM}."
        report.warning(node.at, "mock", message)
        return []
    mocks = [mock for item in node.items if (mock := _mock(item, report))]
    if len(json.dumps([mock.to_json() for mock in mocks], ensure_ascii=False).encode()) > MAX_MOCKS:
        message = f"These mocks take over {MAX_MOCKS >> 10} KiB. Shorten their replies."
        report.error(node.at, "limit", message)
    return mocks


def _mock(node: Node, report: Report) -> Mock | SkillMock | ModelMock | None:
    if not node.entries:
        report.error(node.at, "mock", f"'mocks' must be {_FORM}.")
        return None
    kind = next((kind for key, kind in _KINDS.items() if key in node.entries), Mock)
    fields = node.as_written()
    try:
        if kind is Mock and "json" in fields:
            fields = _with_json_body(fields, node.entries["json"])
        elif kind is SkillMock:
            fields |= _result_and_input(node)
        return kind.model_validate(fields)
    except TextError as error:
        report.error(error.at, "mock", error.message)
    except ValidationError as failure:
        for fault in failure.errors():
            key, cause = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
            message = f"A mock's {quote(key)} is wrong: {cause[:200]}."
            if fault["type"] == "extra_forbidden":
                hint = suggestion(key, {*kind.model_fields, "json"} - {key}) or " Remove it."
                message = f"{quote(key)} is no part of a mock.{hint}"
            elif key == "body":
                message = "A mock's 'body' must be text. For data, write `json` in its place."
            report.error(node.find(fault["loc"]).at, "mock", message)
    return None


def _with_json_body(fields: dict[str, Any], content: Node) -> dict[str, Any]:
    if "body" in fields:
        raise TextError(content.at, "A mock has `json` or `body`, not both. Remove one.")
    del fields["json"]
    headers = fields.get("headers", {})
    if isinstance(headers, dict) and "content-type" not in map(str.lower, headers):
        fields["headers"] = {"Content-Type": "application/json"} | headers
    return fields | {"body": json.dumps(content.as_json(), ensure_ascii=False)}


def _result_and_input(node: Node) -> dict[str, Any]:
    if ("output" in node.entries) == ("error" in node.entries):
        raise TextError(node.at, "A skill's mock has either `output` or `error`.")
    fields = {}
    if "output" in node.entries:
        fields["output"] = exact_json.dumps(json_value(node.entries["output"], {})).decode()
    if "input" in node.entries:
        fields["input"] = json_value(node.entries["input"], {})
    return fields
