"""Answers each MCP method from the pipeline and the catalog, for an admitted request."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp_types as types
from pydantic import BaseModel, ValidationError

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Action, Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.calls.validation import Body, checked_json
from skill_operator.catalog import agent_skills
from skill_operator.catalog.catalog import Catalog
from skill_operator.contract import exact_json
from skill_operator.gateway.mcp import protocol, workspace_files
from skill_operator.gateway.mcp.exchange import Exchange
from skill_operator.gateway.mcp.list_changes import ListChanges, Lists
from skill_operator.gateway.mcp.parsing import parse_around
from skill_operator.gateway.mcp.prompts import AliasPrompts, prompts_among
from skill_operator.gateway.mcp.protocol import Json, RpcError, RpcRequest
from skill_operator.gateway.mcp.resources import GetSkillParams, SkillResources
from skill_operator.gateway.mcp.running_calls import RunningCalls
from skill_operator.gateway.mcp.tools import built_in, confirmation, results
from skill_operator.gateway.mcp.tools.catalog import CatalogTools
from skill_operator.gateway.mcp.tools.files import FileTools
from skill_operator.gateway.mcp.tools.listing import ToolListing
from skill_operator.gateway.mcp.tools.skill_calls import SkillCalls

ToolResult = types.CallToolResult | types.InputRequiredResult
_Handler = Callable[[Exchange, RpcRequest], Awaitable[Any]]
_Params = TypeVar("_Params", bound=BaseModel)


class McpFront:
    def __init__(self, pipeline: Pipeline, catalog: Catalog, max_tools: int) -> None:
        self._pipeline, self._routes = pipeline, pipeline.routes
        has_storage = pipeline.workspaces.enabled
        self._listing = ToolListing(self._routes, max_tools, has_storage=has_storage)
        self._tool_names = catalog.tool_names
        self._file_tools = FileTools(pipeline)
        self._catalog_tools = CatalogTools(pipeline, catalog)
        self._resources = resources = SkillResources(pipeline, catalog)
        self.running_calls = RunningCalls(pipeline)
        self._skill_calls = SkillCalls(pipeline, self.running_calls)
        self._list_changes = ListChanges(pipeline, self._lists)

        prompts, paged = AliasPrompts(pipeline), types.PaginatedRequestParams
        self._handlers: dict[str, _Handler] = {
            "tools/call": self._call_tool,
            "tools/list": self._handler(paged, self._list_tools),
            "resources/list": self._handler(paged, resources.list_resources),
            "resources/templates/list": self._handler(paged, resources.list_templates),
            "resources/read": self._read_resource,
            "prompts/list": self._handler(paged, prompts.list),
            "prompts/get": self._handler(types.GetPromptRequestParams, prompts.get),
            "skills/list": self._handler(paged, resources.list_skills),
            "skills/get": self._handler(GetSkillParams, resources.get_skill),
            "subscriptions/listen": self._listen,
        }

    async def result(self, exchange: Exchange, request: RpcRequest) -> Json:
        """Returns a request's result. Raises an RpcError or a Failure if it has none."""
        if request.method not in self._handlers:
            raise protocol.unknown_method(request.method)
        result: BaseModel | Json = await self._handlers[request.method](exchange, request)
        return result if isinstance(result, dict) else results.as_json(result)

    async def _call_tool(self, exchange: Exchange, request: RpcRequest) -> ToolResult:
        """Answers `tools/call`. A failure that a model can act on becomes a result."""
        call, params = exchange.call, _params(types.CallToolRequestParams, request)
        tool = built_in.BY_NAME.get(params.name)
        call.record.action = tool.action if tool else Action.CALL
        call.request.workspace = None  # Over MCP an argument names it, and no header.
        try:
            with self._pipeline.auditor.outcome(call.record):
                return await self._use_tool(exchange, request, params)
        except Failure as failure:
            is_unknown = (
                not (tool or call.record.authorised) and failure.kind == ErrorKind.NOT_FOUND
            )
            if is_unknown:
                failure.hint = results.hint_for(failure)
                failure.message = f"Unknown tool: {failure.message}. {failure.hint}"
            if is_unknown or failure.kind in (ErrorKind.INTERNAL, ErrorKind.MALFORMED_JSON):
                raise
            skill = call.record.skill
            needs_confirmation = failure.kind == ErrorKind.CONFIRMATION_REQUIRED
            if skill and needs_confirmation and request.can_elicit:
                return confirmation.question(
                    self._routes.name_for(skill), skill, call, failure.findings
                )
            return results.error(failure, call.record.workspace)
        finally:
            call.memory.transfer.close()  # A client that reads slowly holds up no transfer.

    async def _use_tool(
        self, exchange: Exchange, request: RpcRequest, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call, splices = exchange.call, exchange.splices
        tool = built_in.BY_NAME.get(params.name)
        if not tool:
            route = await self._authorise(call, params.name)
            return await self._skill_calls.run(exchange, request, params, route)
        arguments = _take_arguments(tool, call)
        if tool in built_in.FILE_TOOLS:
            return await self._file_tools.use(tool, call, splices, arguments)
        if tool is built_in.SEARCH:
            return await self._catalog_tools.search(call, splices, arguments["query"])
        route = await self._authorise(call, arguments["name"])
        if tool is built_in.READ:
            path, offset = arguments["path"], int(arguments["offset"])
            return await self._catalog_tools.read(call, splices, route, path, offset)
        return await self._skill_calls.run(exchange, request, params, route)

    async def _authorise(self, call: Call, name: str) -> Route:
        """Finds the skill with this name or shortened tool name, and authorises the caller."""
        # A refusal repeats the name as it was given, since the whole one may be hidden.
        as_named, (*others, last) = self._routes.key_for(name), self._tool_names.candidates(name)
        for skill in others:
            with contextlib.suppress(Failure):
                return await self._pipeline.authorise(call, skill, as_named)
        return await self._pipeline.authorise(call, last, as_named)

    def _handler(
        self, model: type[_Params], answer: Callable[[Call, _Params], Awaitable[object]]
    ) -> _Handler:
        """Makes a handler of a function that takes the call and the parameters."""

        async def handle(exchange: Exchange, request: RpcRequest) -> object:
            call, params = exchange.call, _params(model, request)
            with self._pipeline.auditor.outcome(call.record):
                return await answer(call, params)

        return handle

    async def _read_resource(
        self, exchange: Exchange, request: RpcRequest
    ) -> types.ReadResourceResult:
        call, splices = exchange.call, exchange.splices
        uri = _params(types.ReadResourceRequestParams, request).uri
        in_workspace = uri.startswith(workspace_files.SCHEME)
        if in_workspace:
            call.record.action = Action.READ_WORKSPACE
        with self._pipeline.auditor.outcome(call.record):
            if in_workspace:
                return await workspace_files.read_resource(self._pipeline, call, splices, uri)
            return await self._resources.read(call, splices, uri)

    async def _list_tools(
        self, call: Call, params: types.PaginatedRequestParams
    ) -> types.ListToolsResult:
        return self._listing.page(await self._pipeline.visible(call), call, params.cursor)

    async def _lists(self, call: Call) -> Lists:
        visible = await self._pipeline.visible(call)
        documents = agent_skills.targets_among(visible, call).values()
        return {
            protocol.TOOLS_CHANGED: self._listing.tools(visible, call),
            protocol.RESOURCES_CHANGED: hash(tuple(it.revision.uid for it in documents)),
            protocol.PROMPTS_CHANGED: hash(tuple(prompts_among(visible, self._routes, call))),
        }

    async def _listen(self, exchange: Exchange, request: RpcRequest) -> Json:
        """Answers `subscriptions/listen` with a stream that announces changes to the lists."""
        subscription = protocol.Subscription(request)
        async with self._list_changes.watch(exchange.call, exchange.stopping) as changes:
            await exchange.notify(subscription.acknowledgement())
            async for methods in changes:
                for notice in subscription.notices(methods):
                    await exchange.notify(notice)
        return subscription.result

    async def announce_changes(self, exchange: Exchange) -> None:
        """Serves the stream on which older clients hear of changes to the lists."""
        async with self._list_changes.watch(exchange.call, exchange.stopping) as changes:
            await exchange.comment(b"listening")
            async for methods in changes:
                for method in methods:
                    await exchange.notify(protocol.notification(method))


def _params(model: type[_Params], request: RpcRequest) -> _Params:
    try:
        return model.model_validate(request.params, by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200]
        message = f"Invalid request parameters: {place}: {first['msg']}"
        raise RpcError(protocol.INVALID_PARAMS, message) from None


def _take_arguments(tool: built_in.BuiltInTool, call: Call) -> dict[str, Any]:
    """Returns a tool's own arguments, and leaves in the call's request what is for the skill."""
    given, input = call.request.input, None
    assert isinstance(given, exact_json.Text)
    if tool is built_in.CALL:
        with contextlib.suppress(ValueError):  # The check below reports it.
            outer = parse_around(given.json, "input")
            if isinstance(outer.get("input"), exact_json.Text):
                given, input = (
                    exact_json.Text(exact_json.dumps(outer | {"input": {}})),
                    outer["input"],
                )
    text = tool.checker.input_text(given.json) or checked_json(tool.checker, given)
    arguments: dict[str, Any] = exact_json.loads(text)
    if tool is built_in.COMMAND:
        arguments["input"] = {field: arguments.pop(field) for field in ("command", "stdin")}
    rest = arguments.pop("input", None)
    call.request.input = Body(input.json if input else exact_json.dumps(rest))
    call.request.workspace = arguments.get("workspace") or None
    return arguments
