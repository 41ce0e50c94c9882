"""Decides which of a host's grants allow a request. It is pure."""

import json
import re
from fnmatch import fnmatchcase
from urllib.parse import unquote

import h11

from skill_operator.egress.connection import HostConnection, Refused
from skill_operator.egress.messages import value_of
from skill_operator.runner.network.rules import WEBSOCKET, HostRule, ports_to_grant
from skill_operator.runner.network.traffic import to_allow

# Some servers take the method or the path from these.
_OVERRIDES = {b"x-http-method", b"x-http-method-override", b"x-method-override"}
_OVERRIDES |= {b"x-original-url", b"x-rewrite-url"}
# A server may resolve `..`, also where it is encoded twice, or stands beside a backslash or a `;`.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;\0?#]|$)")


def is_websocket(request: h11.Request) -> bool:
    return (
        request.method == b"GET" and value_of(request.headers, b"upgrade").lower() == b"websocket"
    )


def has_body(request: h11.Request) -> bool:
    length = value_of(request.headers, b"content-length")
    return bool(length.strip(b"0") or value_of(request.headers, b"transfer-encoding"))


def logs_in_the_connection(request: h11.Request) -> bool:
    return value_of(request.headers, b"authorization").lower().startswith((b"ntlm", b"negotiate"))


def path_of(request: h11.Request) -> str:
    return unquote(request.target.partition(b"?")[0])


def granting(connection: HostConnection, request: h11.Request) -> list[HostRule]:
    """Returns the grants that allow the request, or raises Refused."""
    names = {name.replace(b"_", b"-") for name, _ in request.headers}
    host = value_of(request.headers, b"host").decode("latin-1")
    connection.check_name(host or connection.host, "Host header")
    is_ambiguous = {b"content-length", b"transfer-encoding"} <= names
    if is_ambiguous or request.method == b"CONNECT" or not request.target.startswith(b"/"):
        why = "it must be for a path, and state its length once"
        raise Refused("bad_request", f"A request to {connection.endpoint} was refused: {why}.")

    method, path = WEBSOCKET if is_websocket(request) else request.method.decode(), path_of(request)
    allowing = [grant for grant in connection.grants if _allows(grant, method, path)]
    refused = f"{method} {json.dumps(path[:200])} at {connection.endpoint} was refused"
    if connection.grants and not allowing:
        ports = ports_to_grant([connection.port])
        credential = next(iter(connection.credentials), None)
        wanted = HostRule(connection.host, ports, [method], [path[:200]], credential)
        advice = to_allow(wanted.as_written())
        raise Refused("request_not_granted", f"{refused}. {advice}")
    if names & _OVERRIDES or _DOT_SEGMENT.search(unquote(path)):
        unlimited = [grant for grant in allowing if not grant.is_limited]
        if allowing and not unlimited:
            why = "its path has `..` or `.`, or a header overrides its method or path"
            raise Refused("bad_request", f"{refused}: {why}.")
        return unlimited
    return allowing


def _allows(grant: HostRule, method: str, path: str) -> bool:
    has_method = method in grant.methods or (method == "HEAD" and "GET" in grant.methods)
    has_path = any(fnmatchcase(path, pattern) for pattern in grant.paths)
    return (has_method or not grant.methods) and (has_path or not grant.paths)
