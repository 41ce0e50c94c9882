"""No number of idle connections keeps a runner from answering."""

import resource
import select
import socket
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from skill_operator.runner.server import http_server

AUTHENTICATED = b"POST /unseal HTTP/1.1\r\nAuthorization: Bearer the-gateway\r\n\r\n"


@pytest.fixture
def connect():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    with ExitStack() as stack:

        def connect(runner, request):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", runner.port), 30))
            client.sendall(request)
            if request == AUTHENTICATED:
                assert client.recv(999).startswith(b"HTTP/1.1 200")
            return client

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(
    "sent", [b"", b"GET /hea", AUTHENTICATED], ids=["silent", "slow", "gateway"]
)
def test_probes_and_calls_pass_and_a_gateways_connection_stays(start, connect, sent):
    runner = start("print(1)")
    oldest = connect(runner, AUTHENTICATED)
    for _ in range(1100):
        connect(runner, sent)

    assert runner.request("/healthz", method="GET")[0] == 200
    assert runner.output() == 1
    oldest.sendall(AUTHENTICATED)
    assert oldest.recv(999).startswith(b"HTTP/1.1 200")


def test_past_the_limit_an_idle_connection_is_told_that_nothing_started(connect, monkeypatch):
    def answer(connection):
        connection.authenticated = True
        connection.reply(200, {})

    monkeypatch.setattr(http_server, "CONNECTION_LIMIT", 8)
    monkeypatch.setattr(http_server, "LINGER_MILLISECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(
            target=http_server.HttpServer(listener, answer).serve_forever, daemon=True
        ).start()
        runner, clients = SimpleNamespace(port=listener.getsockname()[1]), []
        while not (closed := select.select(clients, [], [], 0)[0]):
            assert len(clients) < 100
            clients.append(connect(runner, AUTHENTICATED))

    assert len(clients) > 8
    assert closed[0].recv(999).startswith(b"HTTP/1.1 503")
    assert closed[0].recv(999) == b""
