"""Serves Agent Skills as `skill://` resources, as `io.modelcontextprotocol/skills` asks."""

import re
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

import mcp_types as types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Target
from skill_operator.catalog import agent_skills
from skill_operator.catalog.catalog import Catalog
from skill_operator.catalog.pages import invalid_cursor, page_of
from skill_operator.contract.limits import MAX_UNPACKED
from skill_operator.gateway.mcp.splices import Splices, is_utf8
from skill_operator.gateway.mcp.tools.attachments import media_type

_ENVELOPE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


class GetSkillParams(types.RequestParams):
    uri: str


def skill_uri(key: ObjectKey, path: str = agent_skills.DOCUMENT) -> str:
    return f"skill://{key.namespace}/{key.name}/{quote(path)}"


def resource_contents(
    call: Call, splices: Splices, uri: str, data: bytes
) -> types.TextResourceContents | types.BlobResourceContents:
    """Returns a file as text or as a blob, and claims the memory for it."""
    if not call.memory.reply.resize(len(data)):
        raise no_room()
    kind = media_type(uri)
    if is_utf8(data):
        return types.TextResourceContents(uri=uri, mime_type=kind, text=splices.string(data))
    return types.BlobResourceContents(uri=uri, mime_type=kind, blob=splices.base64(data))


class SkillResources:
    def __init__(self, pipeline: Pipeline, catalog: Catalog) -> None:
        self._pipeline, self._bundles = pipeline, catalog.bundles

    async def list_resources(self, call: Call, params: types.PaginatedRequestParams) -> object:
        page, more = await self._page(call, params.cursor)
        resources = [
            {
                "uri": skill_uri(key),
                "name": key.name,
                "description": target.revision.contract.description,
                "mimeType": "text/markdown",
            }
            for key, target in page.items()
        ]
        return {"resources": resources, **more, **_ENVELOPE}

    async def list_templates(self, call: Call, params: types.PaginatedRequestParams) -> object:
        if params.cursor:
            raise invalid_cursor()
        files = {"name": "skill-file", "uriTemplate": "skill://{namespace}/{skill}/{+path}"}
        kept = {"name": "workspace-file", "uriTemplate": "workspace://{id}/{+path}{?offset}"}
        templates = [files, kept] if self._pipeline.workspaces.enabled else [files]
        return {"resourceTemplates": templates, **_ENVELOPE}

    async def list_skills(self, call: Call, params: types.PaginatedRequestParams) -> object:
        page, more = await self._page(call, params.cursor)
        return {"skills": await self._entries(call, page), **more, **_ENVELOPE}

    async def get_skill(self, call: Call, params: GetSkillParams) -> object:
        key, target, path = await self._locate(call, params.uri)
        if path != agent_skills.DOCUMENT:
            raise Failure(ErrorKind.NOT_FOUND, f"the URI of this skill is {skill_uri(key)}")
        if not (entries := await self._entries(call, {key: target})):
            raise Failure(ErrorKind.UNAVAILABLE, f"the registry of {key.name} cannot be reached")
        return {"skill": entries[0], **_ENVELOPE}

    async def read(self, call: Call, splices: Splices, uri: str) -> types.ReadResourceResult:
        key, target, path = await self._locate(call, uri)
        outline = path == agent_skills.DOCUMENT
        file = await agent_skills.read(
            self._bundles, call, target, lambda files: files.get(path), outline=outline
        )
        if file is None:
            raise Failure(ErrorKind.NOT_FOUND, f"{key.name} has no file {path[:200]!r}")
        if file.size > MAX_UNPACKED:
            message = f"the file is over {MAX_UNPACKED >> 20} MiB, which is too large for MCP"
            raise Failure(ErrorKind.OUTPUT_TOO_LARGE, message, hint="Download it over HTTP.")
        contents = resource_contents(call, splices, uri, file.read())
        return types.ReadResourceResult(contents=[contents])

    async def _locate(self, call: Call, uri: str) -> tuple[ObjectKey, Target, str]:
        """Returns the skill, the revision and the path that a URI names, if the caller may read."""
        parts = re.fullmatch(r"skill://([^/]+)/([^/]+)/(.+)", uri)
        if not parts:
            raise Failure(ErrorKind.NOT_FOUND, "a skill's URI is skill://NAMESPACE/NAME/SKILL.md")
        namespace, name, path = parts.groups()
        route = await self._pipeline.authorise(call, ObjectKey(namespace, name))
        return route.key, agent_skills.target_of(route, call), unquote(path)

    async def _page(
        self, call: Call, cursor: str | None
    ) -> tuple[dict[ObjectKey, Target], dict[str, str]]:
        """Returns the skills after the cursor, and the field that holds the next cursor, if any."""
        visible = await self._pipeline.visible(call)
        page = page_of(visible, cursor, wanted=partial(agent_skills.is_among, call=call))
        more = {"nextCursor": page.next_cursor} if page.next_cursor else {}
        return agent_skills.targets_among(page.routes, call), more

    async def _entries(self, call: Call, targets: dict[ObjectKey, Target]) -> list[dict[str, Any]]:
        manifests = await agent_skills.read_manifests(self._bundles, call, targets)
        return [_entry(key, manifest) for key, manifest in manifests.items()]


def _entry(key: ObjectKey, manifest: agent_skills.Manifest) -> dict[str, Any]:
    resources = [
        {"uri": skill_uri(key, path), "digest": digest, "size": size}
        for path, digest, size in manifest.files
    ]
    return {"uri": skill_uri(key), "frontmatter": manifest.front_matter, "resources": resources}
