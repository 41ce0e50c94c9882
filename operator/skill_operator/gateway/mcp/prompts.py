"""Offers each alias as a prompt, which clients show as a slash command."""

from collections.abc import Iterator
from operator import attrgetter

import mcp_types as types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route, RouteTable
from skill_operator.catalog.descriptions import described_revision, described_target
from skill_operator.catalog.pages import LONG_PAGE_SIZE, page_of

_REQUEST = types.PromptArgument(name="request", description="What you want it to do.")


def prompts_among(
    visible: list[Route], routes: RouteTable, call: Call
) -> Iterator[tuple[str, str]]:
    """Yields the name and the description of each."""
    for route in visible:
        for name in sorted({*route.aliases}):
            if routes.without_alias(alias := ObjectKey(route.key.namespace, name)) == route.key:
                contract = described_target(route, call).revision.contract
                yield routes.name_for(alias), contract.description


class AliasPrompts:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._routes = pipeline, pipeline.routes

    async def list(
        self, call: Call, params: types.PaginatedRequestParams
    ) -> types.ListPromptsResult:
        visible = await self._pipeline.visible(call)
        page = page_of(visible, params.cursor, LONG_PAGE_SIZE, attrgetter("aliases"))
        prompts = [
            types.Prompt(name=name, description=description, arguments=[_REQUEST])
            for name, description in prompts_among(page.routes, self._routes, call)
        ]
        return types.ListPromptsResult(prompts=prompts, next_cursor=page.next_cursor)

    async def get(self, call: Call, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        alias = self._routes.key_for(params.name)
        route = await self._pipeline.authorise(call, alias)
        if alias.name not in route.aliases:
            raise Failure(ErrorKind.NOT_FOUND, f"there is no prompt {params.name[:128]}")
        name, revision = self._routes.name_for(route.key), described_revision(route, call)
        how = "then run it with call_skill" if revision.has_code else "and follow it"
        request = (params.arguments or {}).get("request") or "Ask me for what it needs."
        text = f"Use the skill {name}: read it with read_skill, {how}.\n\n{request}"
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(description=revision.contract.description, messages=[message])
