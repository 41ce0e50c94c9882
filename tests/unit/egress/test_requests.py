"""Which requests a host's methods and paths allow."""

import h11
import pytest

from skill_operator.egress.connection import HostConnection, Refused
from skill_operator.egress.requests import granting
from skill_operator.runner.network.rules import HostRule

GRANTS = [
    HostRule("api.example", [443], ["GET"], ["/v1/*", "/health"]),
    HostRule("api.example", [443], ["POST", "WEBSOCKET"], ["/v1/search"]),
]


@pytest.mark.parametrize(
    ("line", "headers", "verdict"),
    [
        ("GET /v1/a/b?next=../x", {}, "allowed"),
        ("HEAD /health", {}, "allowed"),
        ("GET /%761/a%2Fb..c", {}, "allowed"),
        ("POST /v1/search", {"Host": "API.example.:443"}, "allowed"),
        ("GET /v1/search", {"Upgrade": "WebSocket"}, "allowed"),
        ("GET /v1/a", {"Upgrade": "websocket"}, "request_not_granted"),
        ("POST /v1/a", {}, "request_not_granted"),
        ("get /v1/a", {}, "request_not_granted"),
        ("GET /v1", {}, "request_not_granted"),
        ("GET /health/x", {}, "request_not_granted"),
        ("GET /admin?/v1/a", {}, "request_not_granted"),
        ("GET /v1/../admin", {}, "bad_request"),
        ("GET /v1/%2e%2E/admin", {}, "bad_request"),
        ("GET /v1/%252e%252e/admin", {}, "bad_request"),
        ("GET /v1/..%2fadmin", {}, "bad_request"),
        ("GET /v1/a\\..\\..\\admin", {}, "bad_request"),
        ("GET /v1/..;/admin", {}, "bad_request"),
        ("GET /v1/..", {}, "bad_request"),
        ("GET /v1/a", {"X-HTTP-Method-Override": "DELETE"}, "bad_request"),
        ("GET /v1/a", {"X_Original_URL": "/admin"}, "bad_request"),
        ("GET https://other.example/v1/a", {}, "bad_request"),
        ("CONNECT other.example:443", {}, "bad_request"),
        ("POST /v1/search", {"Content-Length": "1", "Transfer-Encoding": "chunked"}, "bad_request"),
        ("GET /v1/a", {"Host": "other.example"}, "other_host"),
        ("GET /v1/a", {"Host": "api.example:8443"}, "other_host"),
        ("GET /v1/a", {"Host": "api.example@other.example"}, "other_host"),
    ],
)
def test_a_request_needs_one_grant_for_its_method_and_its_path(line, headers, verdict):
    method, target = line.split()
    fields = list(({"Host": "api.example"} | headers).items())
    request = h11.Request(method=method, target=target, headers=fields)
    try:
        found = granting(HostConnection("api.example", 443, GRANTS, None, "", print), request)
    except Refused as refused:
        assert refused.reason == verdict
    else:
        assert (len(found), verdict) == (1, "allowed")
