"""A mock of the hosts that skills are granted, and a skill that can try them with real clients.

On the testbed, DNS leads every name under `public.example` to it. Under `serve`, --connect-to does.
"""

import asyncio
import base64
import errno
import gzip
import hashlib
import io
import json
import os
import shutil
import socket
import ssl
import sys
import sysconfig
import threading
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
import trustme
from aiohttp import web

from tests.harness.commands import ROOT, node_folder, run

NAMES = [f"*.{zone}.example" for zone in ("public", "private", "six", "cluster")]
PUBLIC, PUBLIC_V6 = "203.0.113.1", "2001:db8:2::1"
"""The testbed's own addresses that count as public. They exist only inside `testbed run`."""
KEY = {"secret": "keys", "key": "KEY", "env": "KEY"}
"""A credential, as a grant names it. `site_with_hosts` has its Secret."""
_SEEN = web.RequestKey("seen", dict)
_IN_THE_IMAGE = "/opt/skill-operator/lib/python3.13/site-packages"


class Hosts:
    """Serves HTTPS on `port` and plain HTTP on `plain_port`. `seen` has each request."""

    def __init__(self, folder):
        self.folder, self.seen, self.tokens, self.token_seconds = folder, [], [], 3600
        self.client = ("the-client", "client s3cret+")
        self.ca = trustme.CA()
        self.ca_file = folder / "ca.pem"
        self.ca.cert_pem.write_to_path(self.ca_file)
        self.certificate = self.ca.issue_cert(*NAMES, "api.weather.example")
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def url(self, name, path="/echo", *, plain=False):
        """`name` is the start of a host, such as `api.public`."""
        scheme, port = ("http", self.plain_port) if plain else ("https", self.port)
        return f"{scheme}://{name}.example:{port}{path}"

    def grant(self, name, **more):
        return {"host": f"{name}.example", "ports": [self.port, self.plain_port], **more}

    def policy(self, **network):
        """The fields of a SkillPolicy that grants this mock's names, and credentials for them."""
        trusted = {"hosts": ["*.example"], "caCertificates": self.ca_file.read_text()}
        credentials = [
            {"secret": "*", "hosts": ["*.example"], "header": "Authorization", "query": "key"}
        ]
        return {"network": trusted | network, "credentials": credentials, "images": ["localhost/*"]}

    def serve_options(self):
        """The options with which `serve` reaches this mock, whatever the name."""
        redirects = [f"a.six.example:{self.port}:[::1]:", "::127.0.0.1:"]
        return [word for each in redirects for word in ("--connect-to", each)]

    def env(self):
        """The variables with which `serve` trusts this mock, and lets skills read our libraries."""
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        return {"SSL_CERT_FILE": str(self.ca_file), "PATH": path}

    def requests_for(self, marker):
        return [each for each in self.seen if marker in each["target"]]

    def add_repository(self):
        """Makes /git/repo.git a repository with one file."""
        work = self.folder / "work"
        work.mkdir()
        (work / "greeting").write_text("from git")
        identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
            run("git", "-C", work, *identity, *words)
        run("git", "clone", "-q", "--bare", work, self.folder / "git/repo.git")
        run("git", "-C", self.folder / "git/repo.git", "update-server-info")

    def close(self):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        for connection in self._runner.server.connections:  # a proxy keeps some open
            if connection.transport:
                connection.transport.abort()
        await self._runner.cleanup()

    async def _start(self):
        self._released = {}
        app = web.Application(middlewares=[self._record])
        for name in (
            "events",
            "release",
            "upload",
            "socket",
            "redirect",
            "token",
            "orders",
            "spell",
        ):
            app.router.add_route("*", f"/{name}", getattr(self, f"_{name}"))
        app.router.add_get("/zeros", self._zeros)
        app.router.add_get("/git/{path:.*}", self._git)
        app.router.add_route("*", "/{path:.*}", self._echo)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.certificate.configure_cert(tls)
        self.port, self.plain_port = await self._listen(tls), await self._listen(None)

    async def _listen(self, tls):
        if node_folder():  # every address there is the testbed's own
            listeners = [
                socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
            ]
        else:
            listeners = _on_both_loopbacks()
        for listener in listeners:
            await web.SockSite(self._runner, listener, ssl_context=tls, backlog=1024).start()
        return listeners[0].getsockname()[1]

    @web.middleware
    async def _record(self, request, handler):
        local = request.transport.get_extra_info("sockname")[0].removeprefix("::ffff:")
        seen = {"method": request.method, "target": request.raw_path, "at": local}
        request[_SEEN] = seen | {"headers": dict(request.headers), "query": dict(request.query)}
        self.seen.append(request[_SEEN])
        return await handler(request)

    async def _echo(self, request):
        return web.json_response(request[_SEEN] | {"body": await request.text()})

    async def _zeros(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(int(request.query["mebibytes"])):
            await response.write(bytes(1 << 20))
        return response

    def _event(self, request):
        return self._released.setdefault(request.query["id"], asyncio.Event())

    async def _events(self, request):
        """Sends its second event only once the client has shown that it has the first."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"data: first\n\n")
        await self._event(request).wait()
        await response.write(b"data: second\n\n")
        return response

    async def _release(self, request):
        """A POST releases the event, and a GET waits for it."""
        if request.method == "POST":
            self._event(request).set()
        await self._event(request).wait()
        return web.Response()

    async def _upload(self, request):
        digest = hashlib.sha256()
        async for piece in request.content.iter_any():
            self._event(request).set()
            digest.update(piece)
        return web.Response(text=digest.hexdigest())

    async def _socket(self, request):
        websocket = web.WebSocketResponse(max_msg_size=0)
        await websocket.prepare(request)
        async for message in websocket:
            await websocket.send_str(f"{message.data} {request.headers.get('Authorization')}")
        return websocket

    async def _redirect(self, request):
        raise web.HTTPTemporaryRedirect(
            request.query["to"].replace("KEY", request.query.get("key", ""))
        )

    async def _spell(self, request):
        """Repeats the Authorization header: in a header, and compressed or byte by byte."""
        told = request.headers["Authorization"].encode()
        headers = {"X-Told": told.decode()}
        if encoding := request.query.get("as"):
            return web.Response(
                body=gzip.compress(told), headers=headers | {"Content-Encoding": encoding}
            )
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        for byte in told:
            await response.write(bytes([byte]))
        return response

    async def _token(self, request):
        form = await request.post()
        if (form.get("client_id"), form.get("client_secret")) != self.client:
            return web.json_response({"error": request.headers.get("Authorization")}, status=401)
        self.tokens.append(f"token-{len(self.seen)}-for-{form['scope']}")
        return web.json_response(
            {"access_token": self.tokens[-1], "expires_in": self.token_seconds}
        )

    async def _orders(self, request):
        told = request.headers.get("Authorization", "")
        return web.Response(text=told, status=200 if told[7:] in self.tokens[-1:] else 401)

    async def _git(self, request):
        """Takes any login whose password begins with `real`."""
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if request.host.startswith("key") and b":real" not in login:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        file = self.folder / "git" / request.match_info["path"]
        return web.Response(body=file.read_bytes()) if file.is_file() else web.Response(status=404)


def _on_both_loopbacks():
    while True:
        first = socket.create_server(("127.0.0.1", 0))
        try:
            return [
                first,
                socket.create_server(("::1", first.getsockname()[1]), family=socket.AF_INET6),
            ]
        except OSError as error:
            first.close()
            if error.errno != errno.EADDRINUSE:
                raise


def toolbox():
    """A skill for `shell: true`, whose Python has requests, httpx and aiohttp."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:  # the image has the other libraries
        for file in (*distribution("httpx").files, *distribution("httpcore").files):
            if file.suffix == ".py":
                packed.writestr(zipfile.ZipInfo(file.as_posix()), file.read_binary())
    document = "---\ndescription: Tries hosts.\ntimeout_seconds: 60\n---\nRun commands.\n"
    return {"SKILL.md": document, "httpx.zip": archive.getvalue()}


def toolbox_settings(*network):
    libraries = _IN_THE_IMAGE if node_folder() else sysconfig.get_path("purelib")
    return {
        "shell": True,
        "env": {"LIBRARIES": libraries},
        "permissions": {"network": list(network)},
    }


def command(site, text, stdin=""):
    reply = site.call("toolbox", {"command": text, "stdin": stdin})
    assert reply.status_code == 200, reply.text
    return reply.json()


def printed(site, text, stdin=""):
    reply = command(site, text, stdin)
    assert reply["exit_code"] == 0, json.dumps(reply, indent=1)
    return reply["stdout"].strip()


def python(site, code):
    """What Python prints for this code, with the libraries at hand."""
    return printed(site, 'PYTHONPATH="$LIBRARIES:$SKILL_DIR/httpx.zip" python -', stdin=code)


def proxies_among(processes):
    """Takes and gives processes as their folders in /proc."""
    return [each for each in processes if b"egress" in (each / "cmdline").read_bytes()]


def musl_client(folder):
    """A program that is linked with musl: `client HOST PORT`."""
    if not shutil.which("musl-gcc") and os.environ.get("CI") != "true":
        pytest.skip("needs musl-gcc")
    run("musl-gcc", "-static", "-s", ROOT / "tests/inputs/musl-client.c", "-o", folder / "client")
    return {"client": (folder / "client").read_bytes()}
