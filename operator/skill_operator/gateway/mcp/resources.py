"""The `io.modelcontextprotocol/skills` extension: standard skills as `skill://` resources."""

import mimetypes
import re
from typing import Any
from urllib.parse import quote, unquote

from mcp import types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Target
from skill_operator.catalog import agent_skills
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.mcp.splices import McpCall, is_utf8

_PAGE = 100
_ENVELOPE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


class GetSkillParams(types.RequestParams):
    uri: str


def uri(key: ObjectKey, path: str = agent_skills.DOCUMENT) -> str:
    return f"skill://{key.namespace}/{key.name}/{quote(path)}"


def contents(
    call: McpCall, uri: str, data: bytes
) -> types.TextResourceContents | types.BlobResourceContents:
    if not call.reply.resize(len(data)):
        raise no_room()
    kind = "text/markdown" if uri.endswith(".md") else mimetypes.guess_type(uri)[0]
    if is_utf8(data):
        return types.TextResourceContents(uri=uri, mime_type=kind, text=call.splices.string(data))
    return types.BlobResourceContents(uri=uri, mime_type=kind, blob=call.splices.base64(data))


class SkillResources:
    def __init__(self, front: HttpFront) -> None:
        self._pipeline, self._bundles = front.pipeline, front.catalog.bundles

    async def list_resources(self, call: Call, params: types.PaginatedRequestParams) -> object:
        page, more = await self._page(call, params.cursor)
        resources = [
            {
                "uri": uri(key),
                "name": key.name,
                "description": target.revision.contract.description,
                "mimeType": "text/markdown",
            }
            for key, target in page.items()
        ]
        return {"resources": resources, **more, **_ENVELOPE}

    async def list_templates(self, call: Call, params: types.PaginatedRequestParams) -> object:
        files = {"name": "skill-file", "uriTemplate": "skill://{namespace}/{skill}/{+path}"}
        return {"resourceTemplates": [files], **_ENVELOPE}

    async def list_skills(self, call: Call, params: types.PaginatedRequestParams) -> object:
        page, more = await self._page(call, params.cursor)
        skills = [await self._entry(call, key, target) for key, target in page.items()]
        return {"skills": skills, **more, **_ENVELOPE}

    async def get_skill(self, call: Call, params: GetSkillParams) -> object:
        key, target, path = await self._located(call, params.uri)
        if path != agent_skills.DOCUMENT:
            raise Failure(ErrorKind.NOT_FOUND, f"the URI of this skill is {uri(key)}")
        return {"skill": await self._entry(call, key, target), **_ENVELOPE}

    async def read(self, call: McpCall, params: types.ReadResourceRequestParams) -> object:
        key, target, path = await self._located(call, params.uri)
        data = await agent_skills.read(self._bundles, call, target, lambda files: files.get(path))
        if data is None:
            raise Failure(ErrorKind.NOT_FOUND, f"{key.name} has no file {path[:200]!r}")
        return types.ReadResourceResult(contents=[contents(call, params.uri, data)])

    async def _located(self, call: Call, uri: str) -> tuple[ObjectKey, Target, str]:
        if not (parts := re.fullmatch(r"skill://([^/]+)/([^/]+)/(.+)", uri)):
            raise Failure(ErrorKind.NOT_FOUND, "a skill's URI is skill://NAMESPACE/NAME/SKILL.md")
        call.key = ObjectKey(parts[1], parts[2])
        call.route = await self._pipeline.authorised(call)
        return call.key, agent_skills.served(call.route, call), unquote(parts[3])

    async def _page(
        self, call: Call, cursor: str | None
    ) -> tuple[dict[ObjectKey, Target], dict[str, str]]:
        """The cursor is the last skill given, which means the same to every gateway."""
        skills = agent_skills.among(await self._pipeline.visible(call), call)
        after = tuple((cursor or "").split("/"))
        keys = [key for key in skills if key > after]
        more = {"nextCursor": "/".join(keys[_PAGE - 1])} if len(keys) > _PAGE else {}
        return {key: skills[key] for key in keys[:_PAGE]}, more

    async def _entry(self, call: Call, key: ObjectKey, target: Target) -> dict[str, Any]:
        manifest = await agent_skills.manifest(self._bundles, call, target)
        resources = [
            {"uri": uri(key, path), "digest": digest, "size": size}
            for path, digest, size in manifest.files
        ]
        return {"uri": uri(key), "frontmatter": manifest.front_matter, "resources": resources}
