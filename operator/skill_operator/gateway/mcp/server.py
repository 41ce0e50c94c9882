"""Answers each MCP method from the pipeline, as the caller that the door admitted."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from mcp import MCPError, types
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.validation import checked_json
from skill_operator.catalog import agent_skills
from skill_operator.catalog.tool_names import MCP_TOOL_NAME
from skill_operator.contract import exact_json
from skill_operator.contract.schema import Checker
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.mcp import catalog_tools, confirmation, protocol, results, tools
from skill_operator.gateway.mcp.list_changes import ListChanges, Lists
from skill_operator.gateway.mcp.protocol import Context
from skill_operator.gateway.mcp.resources import GetSkillParams, SkillResources
from skill_operator.gateway.mcp.running_calls import RunningCalls
from skill_operator.gateway.mcp.splices import McpCall

_BUILT_IN = {tool.name: Checker(tool) for tool in (tools.SEARCH, tools.READ, tools.CALL)}


class McpFront:
    def __init__(self, front: HttpFront, max_tools: int) -> None:
        self._front, self._max_tools = front, max_tools
        self._pipeline, self._routes = front.pipeline, front.pipeline.routes
        self.calls, self.changes = (
            RunningCalls(front.pipeline),
            ListChanges(front.pipeline, self._lists),
        )
        self.server = protocol.SkillServer()
        resources, paged = SkillResources(front), types.PaginatedRequestParams
        add = self.server.add_request_handler
        add("tools/call", types.CallToolRequestParams, self._call_tool)
        add("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        add("tools/list", paged, self._admitted(self._list_tools))
        add("resources/list", paged, self._admitted(resources.list_resources))
        add("resources/templates/list", paged, self._admitted(resources.list_templates))
        add("resources/read", types.ReadResourceRequestParams, self._admitted(resources.read))
        add("skills/list", paged, self._admitted(resources.list_skills))
        add("skills/get", GetSkillParams, self._admitted(resources.get_skill))

    def _admitted(
        self, handler: Callable[[McpCall, Any], Awaitable[object]]
    ) -> Callable[[Context, Any], Awaitable[Any]]:
        async def answer(context: Context, params: Any) -> object:
            try:
                async with self._pipeline.admitted(call := _scope(context, "call")):
                    return await handler(call, params)
            except Failure as failure:
                raise _protocol_error(failure) from None

        return answer

    async def _list_tools(self, call: Call, _: object) -> types.ListToolsResult:
        visible = await self._pipeline.visible(call)
        return types.ListToolsResult(
            tools=tools.listed(self._routes, visible, call, self._max_tools)
        )

    async def _lists(self, call: Call) -> Lists:
        visible = await self._pipeline.visible(call)
        listed = tools.listed(self._routes, visible, call, self._max_tools)
        documents = [target.revision.uid for target in agent_skills.among(visible, call).values()]
        return dict(zip(protocol.EVENTS, (listed, documents), strict=True))

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        bus = InMemorySubscriptionBus()
        stream = ListenHandler(bus)

        async def publish(changes: AsyncIterator[list[str]]) -> None:
            async for methods in changes:
                for method in methods:
                    await bus.publish(protocol.EVENTS[method])

        try:
            call, stopping = _scope(context, "call"), _scope(context, "stopping")
            async with self.changes.watched(call, stopping) as changes:
                publishing = asyncio.create_task(publish(changes))
                publishing.add_done_callback(lambda _: stream.close())
                try:
                    return await stream(context, protocol.lists_only(params))
                finally:
                    publishing.cancel()
        except Failure as failure:
            raise _protocol_error(failure) from None

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        call: McpCall = _scope(context, "call")
        call.action = params.name if params.name in (tools.SEARCH.name, tools.READ.name) else "call"
        try:
            async with self._pipeline.admitted(call):
                return await self._use(context, params, call)
        except Failure as failure:
            if failure.kind == ErrorKind.CONFIRMATION_REQUIRED and protocol.can_elicit(context):
                assert call.key
                return confirmation.question(self._routes.name_for(call.key), call)
            return results.error(failure)

    async def _use(
        self, context: Context, params: types.CallToolRequestParams, call: McpCall
    ) -> types.CallToolResult:
        given = _arguments(params.name, call)
        if params.name == tools.SEARCH.name:
            return await catalog_tools.search(self._front, call, given["query"])
        await self._address(call, given["name"])
        if params.name == tools.READ.name:
            return await catalog_tools.read(self._front, call, given["path"], int(given["offset"]))
        if protocol.can_elicit(context):
            call.confirmed = confirmation.is_given(call, params)
        return results.output(call, await self.calls.run(context, call))

    async def _address(self, call: Call, name: str) -> None:
        call.key = self._routes.key_for(name)
        if MCP_TOOL_NAME.is_shortened(name):
            # Among the caller's own, or the refusal would spell out the name of a hidden skill.
            for route in await self._pipeline.visible(call):
                if MCP_TOOL_NAME.shorten(self._routes.name_for(route.key)) == name:
                    call.key = route.key
        call.route = await self._pipeline.authorised(call)


def _arguments(tool: str, call: Call) -> dict[str, Any]:
    """Returns a tool's own arguments, and leaves in `call.input` what is for the skill."""
    if tool not in _BUILT_IN:
        return {"name": tool}
    given: dict[str, Any] = exact_json.loads(checked_json(_BUILT_IN[tool], call.input))
    call.input = exact_json.Text(exact_json.dumps(given.pop("input", None)))
    return given


def _scope(context: Context, key: str) -> Any:
    assert context.request
    return context.request.scope[key]


def _protocol_error(failure: Failure) -> MCPError:
    callers_fault = failure.kind.status < 500 and not failure.retryable
    code = types.INVALID_PARAMS if callers_fault else types.INTERNAL_ERROR
    return MCPError(code, failure.message, failure.to_json())
