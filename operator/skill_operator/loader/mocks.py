"""Reads `mocks`, the canned replies with which an example runs without a network."""

import json
from collections.abc import Mapping

from pydantic import ValidationError

from skill_operator.contract.definition import Mocks
from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.grants.hosts import Mock
from skill_operator.contract.limits import MAX_MOCKS
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node

_FORM = "a list such as [{host: api.example.org, path: /v1/now, json: {degrees: 3}}]"


def read(keys: Mapping[str, Node], report: Report) -> Mocks | None:
    """Reads `mocks` among an example's or a file's keys. None means that there is no such key.

    Skills with such keys loaded before they had a meaning, so a wrong form is no error. It counts
    as a list of none, so that a typo does not send an example to the real host.
    """
    key = next((key for key in keys if key.lower() in ("mocks", "mock")), None)
    if not key:
        return None
    node = keys[key]
    if key != "mocks" or (node.value != [] and not any("host" in it.entries for it in node.items)):
        message = f"{quote(key)} is not read, so nothing answers. Write `mocks:`, with {_FORM}."
        report.warning(node.at, "mock", message)
        return []
    mocks: Mocks = [mock for item in node.items if (mock := _mock(item, report))]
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
