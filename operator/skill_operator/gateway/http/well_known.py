"""Serves `/.well-known/agent-skills/`, for clients that download and install Agent Skills."""

from collections import Counter
from functools import partial
from hashlib import sha256
from operator import itemgetter

from pydantic_core import to_json
from starlette import routing
from starlette.requests import Request
from starlette.responses import Response

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Action, Call
from skill_operator.calls.routes import Route
from skill_operator.catalog import agent_skills
from skill_operator.contract.names import kubernetes_name
from skill_operator.gateway.bodies import file_response
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.http.paging import PageQuery, json_list, link_to_next
from skill_operator.gateway.http.responses import json_response

_ROOT = "/.well-known/agent-skills"
_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_HEADERS = {"Cache-Control": "private, no-cache"}
_ARTIFACTS = {"skill-md": agent_skills.DOCUMENT, "archive": "skill.zip"}


def index_names(
    keys: list[ObjectKey], listed: list[ObjectKey], default_namespace: str
) -> dict[ObjectKey, str]:
    """Gives each of the keys a name that no other listed skill gets. Clients install by name."""
    namesakes = Counter(key.name for key in listed)
    qualified = {
        key: kubernetes_name(f"{key.namespace}-{key.name}")
        for key in listed
        if namesakes[key.name] > 1 and key.namespace != default_namespace
    }
    claims = namesakes + Counter(qualified.values())
    for key, name in qualified.items():
        if claims[name] > 1:
            qualified[key] = f"{name[:54].rstrip('-')}-{sha256(str(key).encode()).hexdigest()[:8]}"
    return {key: qualified.get(key) or kubernetes_name(key.name) for key in keys}


def well_known_routes(front: HttpFront) -> list[routing.Route]:
    routes, bundles = front.pipeline.routes, front.catalog.bundles

    async def index(request: Request, call: Call) -> Response:
        query, visible = PageQuery.parse(request.query_params), await front.pipeline.visible(call)
        is_listed = partial(agent_skills.is_among, call=call)
        page = query.of(visible, is_listed)
        keys = [route.key for route in page.routes]
        bare = {key.name for key in keys}
        has_namesakes = sum(route.key.name in bare for route in visible) > len(bare)
        listed = [route.key for route in visible if is_listed(route)] if has_namesakes else keys
        names = index_names(keys, listed, routes.default_namespace)
        entries, targets = [], agent_skills.targets_among(page.routes, call)
        for key, manifest in (await agent_skills.read_manifests(bundles, call, targets)).items():
            kind = "archive" if len(manifest.files) > 1 else "skill-md"
            entries.append(
                {
                    "name": names[key],
                    "type": kind,
                    "description": manifest.front_matter["description"],
                    "url": f"{_ROOT}/{routes.name_for(key)}/{_ARTIFACTS[kind]}",
                    "digest": manifest.artifact_digest,
                }
            )
        body = await json_list(call, page, "skills", map(to_json, entries), **{"$schema": _SCHEMA})
        return json_response(body, headers=_HEADERS | link_to_next(request, page))

    async def download(request: Request, call: Call, route: Route) -> Response:
        name, target = request.path_params["file"], agent_skills.target_of(route, call)
        content = None
        if name == _ARTIFACTS["archive"]:
            content = await agent_skills.read_zip(bundles, call, target)
        elif name == agent_skills.DOCUMENT:
            content = await agent_skills.read(bundles, call, target, itemgetter(name), outline=True)
        if content is None:
            hint = f"{_ROOT}/index.json gives the address of each skill."
            raise Failure(ErrorKind.NOT_FOUND, "there is no such download", hint=hint)
        kind = "text/markdown" if name == agent_skills.DOCUMENT else "application/zip"
        return await file_response(content, kind, _HEADERS)

    return [
        routing.Route(f"{_ROOT}/index.json", front.endpoint(Action.LIST, index), methods=["GET"]),
        routing.Route(
            f"{_ROOT}/{{name}}/{{file}}",
            front.skill_endpoint(Action.READ, download),
            methods=["GET"],
        ),
    ]
