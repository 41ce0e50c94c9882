"""Answers `search_skills` and `read_skill`, for clients that can find skills only by tools."""

import mcp_types as types

from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.catalog import descriptions
from skill_operator.catalog.catalog import Catalog
from skill_operator.contract import exact_json
from skill_operator.contract.limits import MAX_UNPACKED
from skill_operator.gateway.mcp.resources import skill_uri
from skill_operator.gateway.mcp.splices import Splices, is_utf8
from skill_operator.gateway.mcp.tools import attachments, results
from skill_operator.gateway.mcp.tools.shorten import shorten

_TOO_LARGE = f"It is over {MAX_UNPACKED >> 20} MiB. A script or a command can read it."
_PAGE_CHARACTERS = 50_000
"""Clients cut off or refuse a much longer result."""
_USAGE = ("when_to_use", "when_not_to_use")
_SEARCH_FIELDS = {"description", "shape", *_USAGE}
_READ_FIELDS = ("name", *_USAGE, "input_schema", "output_schema", "errors", "confirm", "files")


class CatalogTools:
    def __init__(self, pipeline: Pipeline, catalog: Catalog) -> None:
        self._pipeline, self._catalog = pipeline, catalog

    async def search(self, call: Call, splices: Splices, query: str) -> types.CallToolResult:
        found = []
        for route in await self._catalog.find(query, await self._pipeline.visible(call)):
            contract = descriptions.described_revision(route, call).contract
            about = contract.model_dump(include=_SEARCH_FIELDS, exclude_none=True)
            found.append({"name": self._pipeline.routes.name_for(route.key), **about})
        advice = "Use read_skill on one that fits." if found else "Try other words, or do without."
        # Each is shortened by itself, so that a long one cannot push out the others.
        found = [shorten(about, results.MAX_TEXT // (len(found) + 1)) for about in found]
        return results.output(splices, exact_json.dumps({"skills": found, "next": advice}))

    async def read(
        self, call: Call, splices: Splices, route: Route, path: str, offset: int
    ) -> types.CallToolResult:
        """Returns a page of one of the skill's files or, with no path, of its instructions."""
        path = path.removeprefix("./")
        if not path:
            return await self._read_instructions(call, route, offset)
        file = await descriptions.read_file(self._catalog.bundles, call, route, path)
        data = file.read() if file.size <= MAX_UNPACKED else None
        if data is not None and is_utf8(data):
            return results.text(_page(data.decode(), offset))
        link = attachments.link(skill_uri(route.key, path), path, file.size)
        if data and attachments.may_be_image(path, len(data)):
            if not call.memory.reply.resize(len(data)):
                raise no_room()
            if image := attachments.image(splices, data):
                return types.CallToolResult(content=[image])
        why = _TOO_LARGE if data is None else attachments.NOT_SHOWN
        about = results.json_text({"path": path, "size": file.size, "note": why})
        return types.CallToolResult(content=[about, link])

    async def _read_instructions(
        self, call: Call, route: Route, offset: int
    ) -> types.CallToolResult:
        """Returns a page of the instructions. The first page also says how to call the skill."""
        name = self._pipeline.routes.name_for(route.key)
        details = await descriptions.details(self._catalog.bundles, call, route, name)
        result = results.text(_page(details.instructions, offset))
        if not offset:
            fields = details.model_dump(include=set(_READ_FIELDS))
            about = {field: fields[field] for field in _READ_FIELDS if fields[field]}
            result.content.append(results.json_text(about))
        return result


def _page(text: str, offset: int) -> str:
    end = offset + _PAGE_CHARACTERS
    if end >= len(text):
        return text[offset:]
    return f"{text[offset:end]}\n\n[{len(text) - end} more characters: read on with offset {end}]"
