"""`search_skills` and `read_skill`: progressive disclosure for clients that know only tools."""

import json

from mcp import types

from skill_operator.catalog import descriptions
from skill_operator.contract import exact_json
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.mcp import results
from skill_operator.gateway.mcp.resources import contents, uri
from skill_operator.gateway.mcp.splices import McpCall, is_utf8

_PAGE = 50_000
"""Characters. Clients cut off or refuse a much longer result."""
_FOR_USE = ("when_to_use", "when_not_to_use")
_FOR_CALLS = ("name", *_FOR_USE, "input_schema", "output_schema", "errors", "confirm", "files")


async def search(front: HttpFront, call: McpCall, query: str) -> types.CallToolResult:
    found = []
    for route in await front.catalog.search.find(query, await front.pipeline.visible(call)):
        about = descriptions.shown(route, call).contract.model_dump(
            include={"description", "shape", *_FOR_USE}, exclude_none=True
        )
        found.append({"name": front.pipeline.routes.name_for(route.key), **about})
    advice = "Use read_skill on one that fits." if found else "Try other words, or do without."
    return results.output(call, exact_json.dumps({"skills": found, "next": advice}, spaced=True))


async def read(front: HttpFront, call: McpCall, path: str, offset: int) -> types.CallToolResult:
    assert call.key
    if path := path.removeprefix("./"):
        data = await descriptions.read_file(front.catalog.bundles, call, path)
        if is_utf8(data):
            return results.text(_page(data.decode(), offset))
        file = contents(call, uri(call.key, path), data)
        return types.CallToolResult(content=[types.EmbeddedResource(resource=file)])
    details = await descriptions.details(
        front.catalog.bundles, call, front.pipeline.routes.name_for(call.key)
    )
    result = results.text(_page(details.instructions, offset))
    if not offset:
        fields = details.model_dump(include=set(_FOR_CALLS))
        about = {name: fields[name] for name in _FOR_CALLS if fields[name]}
        result.content.append(types.TextContent(text=json.dumps(about, ensure_ascii=False)))
    return result


def _page(text: str, offset: int) -> str:
    end = offset + _PAGE
    more = f"\n\n[{len(text) - end} more characters: read on with offset {end}]"
    return text[offset:end] + (more if end < len(text) else "")
