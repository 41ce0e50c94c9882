"""Host grants, tried with unmodified clients against a mock that the test starts."""

import hashlib
import json

from tests.harness.hosts import KEY, command, printed, python, toolbox, toolbox_settings

CLIENTS = """
import asyncio, ssl, urllib.request, aiohttp, httpx, requests

async def with_aiohttp():
    async with aiohttp.ClientSession() as session, session.get(url) as reply:
        return reply.status

for url in {urls}:
    statuses = requests.get(url).status_code, httpx.get(url).status_code
    print(*statuses, urllib.request.urlopen(url).status, asyncio.run(with_aiohttp()))
"""
STREAMS = """
import asyncio, aiohttp, requests
base = {base!r}

def pieces():
    yield b"first"
    requests.get(f"{{base}}/release?id=up{{base}}", timeout=30)  # until the host has that piece
    yield from [bytes(1 << 20)] * 20

print(requests.post(f"{{base}}/upload?id=up{{base}}", data=pieces()).text)
for event in requests.get(f"{{base}}/events?id={{base}}", stream=True).iter_content(None):
    print(event.decode().strip())
    requests.post(f"{{base}}/release?id={{base}}")

async def talk():
    async with aiohttp.ClientSession() as session:
        async with session.ws_connect(f"{{base}}/socket", compress=15) as websocket:
            for text in ("hello", "x" * 600_000):
                await websocket.send_str(text)
                print(await websocket.receive_str() == f"{{text}} None")

asyncio.run(talk())
"""
ISSUER = """
import socket, ssl
for host in {hosts}:
    connection = socket.create_connection((host, {port}))
    with ssl.create_default_context().wrap_socket(connection, server_hostname=host) as tls:
        print("skill-operator" in str(tls.getpeercert()["issuer"]))
"""


def test_unmodified_clients_reach_hosts_that_are_passed_through_or_opened(site_with_hosts, hosts):
    site, names = site_with_hosts, ["a.public", "key.public", "a.six"]
    hosts.add_repository()
    grants = (
        hosts.grant("*.public"),
        hosts.grant("key.public", credential=KEY),
        hosts.grant("a.six"),
    )
    site.deploy("toolbox", toolbox(), toolbox_settings(*grants))
    urls = [*map(hosts.url, names), hosts.url("a.public", plain=True)]

    assert python(site, CLIENTS.format(urls=urls)).split() == ["200"] * 16
    for url in urls:
        fetch = f"fetch('{url}').then(reply => console.log(reply.status))"
        curl = f"curl -so /dev/null -w '%{{http_code}} ' {url}"
        assert printed(site, f'{curl} -4; {curl} -6; node -e "{fetch}"') == "200 200 200"
    assert {":" in seen["at"] for seen in hosts.seen if "six" in seen["headers"]["Host"]} == {True}

    for name, login in (("a.public", ""), ("key.public", "user:$KEY@")):
        url = hosts.url(login + name, "/git/repo.git")
        assert printed(site, f"git clone -q {url} && cat repo/greeting; rm -rf repo") == "from git"
        uploaded = hashlib.sha256(b"first" + bytes(20 << 20)).hexdigest()
        streamed = python(site, STREAMS.format(base=hosts.url(name, ""))).splitlines()
        assert streamed == [uploaded, "data: first", "data: second", "True", "True"]

    opened = python(site, ISSUER.format(hosts=[f"{n}.example" for n in names], port=hosts.port))
    assert opened.split() == ["False", "True", "False"]


def test_what_is_not_granted_is_refused_with_the_line_that_would_grant_it(site_with_hosts, hosts):
    site, port = site_with_hosts, hosts.port
    limited = hosts.grant("limited.public", methods=["GET"], paths=["/v1/*"])
    only_tls = {"host": "a.public.example", "ports": [port]}
    site.deploy("toolbox", toolbox(), toolbox_settings(only_tls, limited))

    def warning(text):
        [only] = command(site, f"curl -s {text}")["warnings"]
        return only

    other, plain = hosts.url("b.public"), hosts.url("a.public", plain=True)
    assert warning(other).endswith(f"- {{host: b.public.example, ports: [{port}]}}")
    assert warning(plain).endswith(f"- {{host: a.public.example, ports: [{hosts.plain_port}]}}")
    through_granted = f"--connect-to b.public.example::a.public.example: {other}"
    assert "TLS server name names another host" in warning(through_granted)

    inside, outside = hosts.url("limited.public", "/v1/a"), hosts.url("limited.public", "/admin")
    line = f"- {{host: limited.public.example, ports: [{port}], methods: [%s], paths: [%s]}}"
    assert warning(outside).endswith(line % ("GET", '"/admin"'))
    assert warning(f"-d x {inside}").endswith(line % ("POST", '"/v1/a"'))
    assert "[WEBSOCKET]" in warning(f"-H 'Upgrade: websocket' {inside}")
    assert "`..`" in warning(f"--path-as-is {inside}/../../admin")
    assert "Host header names another host" in warning(f"-H 'Host: b.public.example' {inside}")
    assert hosts.seen == []
    assert json.loads(printed(site, f"curl -s {inside}"))["target"] == "/v1/a"


SLOW_READERS = """
import http.client, ssl
place, tls = ("a.public.example", {port}), ssl.create_default_context()
connections = [http.client.HTTPSConnection(*place, context=tls) for _ in range(300)]
for connection in connections:
    connection.request("GET", "/zeros?mebibytes=2")
print(sum(len(connection.getresponse().read()) for connection in connections) >> 20)
"""


def test_many_slow_readers_all_get_their_replies(site_with_hosts, hosts):
    """On the cluster, a proxy that read ahead for them would pass its memory limit."""
    site = site_with_hosts
    site.deploy("toolbox", toolbox(), toolbox_settings(hosts.grant("a.public", credential=KEY)))
    assert python(site, SLOW_READERS.format(port=hosts.port)) == "600"
