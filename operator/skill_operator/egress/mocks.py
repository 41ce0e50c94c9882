"""Finds the canned reply that an example has for a request. It is pure."""

import json
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import parse_qsl

import h11

from skill_operator.egress.connection import HostConnection, Refused
from skill_operator.egress.requests import path_of


def find(connection: HostConnection, request: h11.Request) -> dict[str, Any]:
    """Returns the first mock that fits, or raises Refused."""
    method, path = request.method.decode(), path_of(request)
    query = parse_qsl(request.target.partition(b"?")[2].decode(), keep_blank_values=True)
    for mock in connection.mocks or []:
        if (
            mock["host"] == connection.host
            and mock.get("method", method) == method
            and fnmatchcase(path, mock["path"])
            and all(pair in query for pair in mock["query"].items())
        ):
            return mock
    fields = f"host: {connection.host}, method: {method}, path: {json.dumps(path[:200])}"
    if query:
        fields += f", query: {json.dumps(dict(query))}"
    advice = f"Add one to `mocks`, such as: - {{{fields}, json: {{}}}}"
    raise Refused("no_mock", f"No mock fits a request to {connection.endpoint}. {advice}")
