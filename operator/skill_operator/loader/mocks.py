"""Reads `mocks`, the canned replies with which an example runs without a network."""

import json

from pydantic import ValidationError

from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.grants.hosts import Mock
from skill_operator.contract.limits import MAX_MOCKS
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node

_FORM = "a list such as [{host: api.example.org, path: /v1/now, json: {degrees: 3}}]"


def read(node: Node | None, report: Report) -> list[Mock] | None:
    """Returns None if there are no mocks, which differs from a list of none."""
    if node is None:
        return None
    # Skills with this key loaded before it had a meaning, so another form is no error.
    if node.value != [] and not any("host" in item.entries for item in node.items):
        report.warning(node.at, "foreign-key", f"'mocks' is ignored, since it is not {_FORM}.")
        return None
    mocks = [mock for item in node.items if (mock := _mock(item, report))]
    if len(json.dumps([mock.to_json() for mock in mocks], ensure_ascii=False).encode()) > MAX_MOCKS:
        message = f"These mocks take over {MAX_MOCKS >> 10} KiB. Shorten their replies."
        report.error(node.at, "limit", message)
    return mocks


def _mock(node: Node, report: Report) -> Mock | None:
    if not node.entries:
        report.error(node.at, "mock", f"'mocks' must be {_FORM}.")
        return None
    fields = {key: each.as_written() for key, each in node.entries.items() if key != "json"}
    if content := node.entries.get("json"):
        if "body" in fields:
            report.error(content.at, "mock", "A mock has `json` or `body`, not both. Remove one.")
        try:
            fields["body"] = json.dumps(content.as_json(), ensure_ascii=False)
        except TextError as error:
            report.error(error.at, "mock", error.message)
    try:
        mock = Mock.model_validate(fields)
    except ValidationError as failure:
        for fault in failure.errors():
            key, cause = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
            message = f"A mock's {quote(key)} is wrong: {cause[:200]}."
            if key == "body":
                message = "A mock's 'body' must be text. For data, write `json` in its place."
            elif fault["type"] == "extra_forbidden":
                hint = suggestion(key, {*Mock.model_fields, "json"}) or " Remove it."
                message = f"{quote(key)} is no part of a mock.{hint}"
            report.error(node.find(fault["loc"]).at, "mock", message)
        return None
    if content and "content-type" not in map(str.lower, mock.headers):
        headers = {"Content-Type": "application/json"} | mock.headers
        return mock.model_copy(update={"headers": headers})
    return mock
