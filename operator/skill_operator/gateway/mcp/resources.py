"""The `io.modelcontextprotocol/skills` extension: standard skills as `skill://` resources."""

import base64
import mimetypes
import re
from typing import Any
from urllib.parse import quote, unquote

from mcp import types

from skill_operator.api.names import Key
from skill_operator.gateway import standard
from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.pipeline import Pipeline
from skill_operator.gateway.routes import Target

_PAGE = 100
_ENVELOPE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


class GetSkillParams(types.RequestParams):
    uri: str


def uri(key: Key, path: str = standard.DOCUMENT) -> str:
    return f"skill://{key[0]}/{key[1]}/{quote(path)}"


def contents(uri: str, data: bytes) -> types.TextResourceContents | types.BlobResourceContents:
    kind = "text/markdown" if uri.endswith(".md") else mimetypes.guess_type(uri)[0]
    try:
        return types.TextResourceContents(uri=uri, mime_type=kind, text=data.decode())
    except UnicodeDecodeError:
        blob = base64.b64encode(data).decode()
        return types.BlobResourceContents(uri=uri, mime_type=kind, blob=blob)


class Resources:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._routes = pipeline, pipeline.routes

    async def list_resources(self, call: Call, params: types.PaginatedRequestParams) -> object:
        page, more = await self._page(call, params.cursor)
        resources = [
            {
                "uri": uri(key),
                "name": key[1],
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
        skills = [await self._entry(key, target) for key, target in page.items()]
        return {"skills": skills, **more, **_ENVELOPE}

    async def get_skill(self, call: Call, params: GetSkillParams) -> object:
        key, target, path = await self._located(call, params.uri)
        if path != standard.DOCUMENT:
            raise Failure("not_found", f"the URI of this skill is {uri(key)}")
        return {"skill": await self._entry(key, target), **_ENVELOPE}

    async def read(self, call: Call, params: types.ReadResourceRequestParams) -> object:
        key, target, path = await self._located(call, params.uri)
        files = await standard.files(self._routes, target)
        if path not in files:
            raise Failure("not_found", f"{key[1]} has no file {path[:200]!r}")
        return types.ReadResourceResult(contents=[contents(params.uri, files[path])])

    async def _located(self, call: Call, uri: str) -> tuple[Key, Target, str]:
        if not (parts := re.fullmatch(r"skill://([^/]+)/([^/]+)/(.+)", uri)):
            raise Failure("not_found", "a skill's URI is skill://NAMESPACE/NAME/SKILL.md")
        call.key = parts[1], parts[2]
        call.route = await self._pipeline.authorised(call)
        return call.key, standard.served(call.route, call), unquote(parts[3])

    async def _page(
        self, call: Call, cursor: str | None
    ) -> tuple[dict[Key, Target], dict[str, str]]:
        """The cursor is the last skill given, which means the same to every gateway."""
        skills = standard.among(await self._pipeline.visible(call), call)
        after = tuple((cursor or "").split("/"))
        keys = [key for key in skills if key > after]
        more = {"nextCursor": "/".join(keys[_PAGE - 1])} if len(keys) > _PAGE else {}
        return {key: skills[key] for key in keys[:_PAGE]}, more

    async def _entry(self, key: Key, target: Target) -> dict[str, Any]:
        manifest = await standard.manifest(self._routes, target)
        resources = [
            {"uri": uri(key, path), "digest": digest, "size": size}
            for path, digest, size in manifest.files
        ]
        return {"uri": uri(key), "frontmatter": manifest.front_matter, "resources": resources}
