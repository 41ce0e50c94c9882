"""A real gateway in the test's own process, in front of a runner that the test scripts."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import httpx

from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Caller
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import RouteTable
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.catalog.catalog import Catalog
from skill_operator.gateway.app import Server, application, listen
from skill_operator.gateway.http.front import HttpFront
from skill_operator.loader.load import load
from skill_operator.local.runners.processes import local_revision
from tests.harness import sockets
from tests.harness.skills import as_bytes, typed

KEY = ObjectKey("default", "skill")


class Tokens:
    async def identify(self, token, address):
        return Caller(token)

    async def may_invoke(self, caller, skill):
        return False


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


@contextlib.asynccontextmanager
async def gateway(answer, **settings):
    """`answer` takes a call's input, and gives the runner's last line, or None to go away."""
    site = SimpleNamespace(ran=[], killed=[], withdrawn=[], audit=[], prefix="/v1", headers={})

    async def runner(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(int(head.split()[-1]))
                line = b"{}"
                if body:
                    site.ran.append(json.loads(body)["id"])
                    if not (line := await answer(site.ran[-1])):
                        return
                    site.killed.append(reader.at_eof())
                else:
                    site.withdrawn.append(head)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(line), line))

    def route(stable, canary=None, **status):
        """Routes the skill to these revisions, by name. A canary gets every call."""
        names = {"stable": stable, "canary": canary}
        revisions = {
            t: local_revision("skill", name, definition) for t, name in names.items() if name
        }
        traffic = [
            {"revision": revision.name, "uid": revision.uid, "track": track, "percent": 100}
            for track, revision in revisions.items()
        ]
        status = SkillStatus(traffic=traffic, live=definition.live, **status)
        return site.routes.put(KEY, status, list(revisions.values()))

    files = as_bytes(typed("return {}", {"id": "string"}, scope="public", **settings))
    definition = load(files, "skill").definition
    site.routes, runner_client = RouteTable("default", None), RunnerClient(b"key")
    site.route, site.pool = route, route("skill-1").stable.pool
    site.pipeline = Pipeline(
        site.routes, Tokens(), runner_client, site.audit.append, RateLimiter(), None
    )
    front = HttpFront(site.pipeline, Catalog(site.routes))
    server, listener = Server(application(front)), listen("127.0.0.1", 0)
    site.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    site.server = server
    serving = asyncio.create_task(server.serve([listener]))
    async with (
        await asyncio.start_server(runner, "127.0.0.1", 0) as pod,
        contextlib.aclosing(runner_client),
        httpx.AsyncClient(base_url=site.url, trust_env=False, timeout=60) as http,
    ):
        site.pod = f"127.0.0.1:{pod.sockets[0].getsockname()[1]}"
        site.pool.update([site.pod])

        def call(caller, id, way=sockets.over_http):
            path, body, headers = way(site, "skill", json.dumps({"id": id}))
            headers["Authorization"] = f"Bearer {caller}"
            return http.post(path, content=body, headers=headers)

        def unread(caller, id, way=sockets.over_http):
            path, body, headers = way(site, "skill", json.dumps({"id": id}))
            headers["Authorization"] = f"Bearer {caller}"
            return sockets.send(site, path, body, headers, slow=True)

        site.call, site.unread, site.in_flight = call, unread, front.pipeline.meter.total
        try:
            yield site
        finally:
            server.should_exit = server.force_exit = True
            await serving


def held():
    """Returns an event, and an answer that waits for it."""
    go = asyncio.Event()

    async def answer(_):
        await go.wait()
        return b'{"output":{},"seconds":1}\n'

    return go, answer
