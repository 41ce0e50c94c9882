"""Requests on bare sockets, for callers that hang up, read slowly or send exact bytes."""

import http.client
import json
import socket
from urllib.parse import urlsplit

from tests.harness.agents import named

MODERN, OLDER = "2026-07-28", "2025-11-25"


def over_http(site, skill, arguments, **headers):
    """Returns the path, body and headers of a call. `arguments` is JSON text."""
    return f"{site.prefix}/skills/{skill}", arguments, headers


def as_events(site, skill, arguments):
    return over_http(site, skill, arguments, Accept="text/event-stream")


def over_mcp(site, skill, arguments, version=MODERN):
    return mcp_request("tools/call", named(site, skill), arguments, version)


def over_older_mcp(site, skill, arguments):
    return over_mcp(site, skill, arguments, OLDER)


def mcp_request(method, name, arguments="{}", version=MODERN):
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": name, "arguments": "?"} if method == "tools/call" else {"uri": name}
    params |= {"_meta": meta} if version == MODERN else {}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    headers = {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": version,
        "Mcp-Method": method,
        "Mcp-Name": name,
    }
    return "/mcp", body.replace('"?"', arguments), headers


def send(site, path, body, headers, *, slow=False):
    """Sends a request, and reads nothing yet. A slow caller's kernel takes little on its behalf."""
    address = urlsplit(site.url)
    connection = http.client.HTTPConnection(address.netloc)
    connection.sock = socket.socket()
    connection.sock.settimeout(200)
    if slow:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    connection.sock.connect((address.hostname, address.port))
    connection.request("POST" if body else "GET", path, body, site.headers | headers)
    return connection


def read(connection):
    """Returns the status and the body, and closes the connection."""
    try:
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
