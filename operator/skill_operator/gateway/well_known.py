"""`/.well-known/agent-skills/`: standard skills for clients that download and install them."""

import asyncio
from collections import Counter

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from skill_operator.contract.names import kubernetes_name
from skill_operator.gateway import standard
from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.http import HttpFront

_ROOT = "/.well-known/agent-skills"
_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_HEADERS = {"Cache-Control": "private, no-cache"}
_ARTIFACTS = {"skill-md": standard.DOCUMENT, "archive": "skill.zip"}


def well_known_routes(front: HttpFront) -> list[Route]:
    routes = front.pipeline.routes

    async def index(_: Request, call: Call) -> Response:
        skills = standard.among(await front.pipeline.visible(call), call)
        namesakes, entries = Counter(name for _, name in skills), []
        for (namespace, name), target in skills.items():
            manifest = await standard.manifest(routes, target)
            kind = "archive" if len(manifest.files) > 1 else "skill-md"
            unique = namesakes[name] == 1 or namespace == routes.default_namespace
            entries.append(
                {
                    "name": kubernetes_name(name if unique else f"{namespace}-{name}"),
                    "type": kind,
                    "description": manifest.front_matter["description"],
                    "url": f"{_ROOT}/{routes.name_for((namespace, name))}/{_ARTIFACTS[kind]}",
                    "digest": manifest.artifact_digest,
                }
            )
        return JSONResponse({"$schema": _SCHEMA, "skills": entries}, headers=_HEADERS)

    async def download(request: Request, call: Call) -> Response:
        assert call.route
        files = await standard.files(routes, standard.served(call.route, call))
        if request.path_params["file"] == standard.DOCUMENT:
            return Response(files[standard.DOCUMENT], 200, _HEADERS, "text/markdown")
        if request.path_params["file"] != _ARTIFACTS["archive"] or len(files) == 1:
            hint = f"{_ROOT}/index.json gives the address of each skill."
            raise Failure("not_found", "there is no such download", hint=hint)
        archive = await asyncio.to_thread(standard.artifact, files)
        return Response(archive, 200, _HEADERS, "application/zip")

    return [
        Route(f"{_ROOT}/index.json", front.endpoint("list", index)),
        Route(f"{_ROOT}/{{name}}/{{file}}", front.endpoint("read", download)),
    ]
