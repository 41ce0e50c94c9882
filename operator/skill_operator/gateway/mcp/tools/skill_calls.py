"""Answers the tools that run a skill: its own tool, `call_skill` and `run_skill_command`."""

import mcp_types as types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.calls.validation import parsed
from skill_operator.catalog.descriptions import described_revision
from skill_operator.contract import exact_json
from skill_operator.gateway.mcp.exchange import Exchange
from skill_operator.gateway.mcp.protocol import RpcRequest
from skill_operator.gateway.mcp.running_calls import RunningCalls
from skill_operator.gateway.mcp.tools import built_in, confirmation
from skill_operator.gateway.mcp.tools.built_in import NEW_WORKSPACE
from skill_operator.gateway.mcp.tools.listing import takes_workspace_argument
from skill_operator.gateway.mcp.tools.outputs import OutputWriter
from skill_operator.gateway.mcp.workspace_files import new_workspace


class SkillCalls:
    def __init__(self, pipeline: Pipeline, running: RunningCalls) -> None:
        self._pipeline, self._running = pipeline, running

    async def run(
        self, exchange: Exchange, rpc: RpcRequest, params: types.CallToolRequestParams, route: Route
    ) -> types.CallToolResult:
        """Runs an authorised skill. A built-in tool's arguments are in the request by now."""
        call, splices = exchange.call, exchange.splices
        revision, request = described_revision(route, call), call.request
        if params.name == built_in.COMMAND.name:
            if not revision.contract.takes_commands:
                hint = "Use call_skill, with the input that read_skill shows."
                message = f"{route.key.name} takes no commands"
                raise Failure(ErrorKind.INVALID_INPUT, message, hint=hint)
            if self._pipeline.workspaces.enabled:
                request.workspace = request.workspace or NEW_WORKSPACE
        elif params.name != built_in.CALL.name and takes_workspace_argument(revision):
            _take_workspace(call)
        if rpc.can_elicit:
            request.confirmed = confirmation.is_given(route.key, call, params)

        if request.workspace == NEW_WORKSPACE:
            async with new_workspace(self._pipeline, call) as workspace:
                request.workspace = workspace.id
                try:
                    output = await self._running.invoke(exchange, rpc, route)
                finally:
                    # A question for the user shows the call as the model made it.
                    request.workspace = NEW_WORKSPACE
        else:
            output = await self._running.invoke(exchange, rpc, route)
        result = await OutputWriter(self._pipeline, call, splices, revision).result(output)
        cache, fallback = call.record.cache, call.record.fallback
        if cache or fallback:
            sources = {"skill-operator/cache": cache, "skill-operator/fallback": fallback}
            result.meta = {name: value for name, value in sources.items() if value}
        return result


def _take_workspace(call: Call) -> None:
    """Moves the argument `workspace` from the call's input to its request."""
    input = call.request.input
    assert isinstance(input, exact_json.Text)
    if b'"workspace"' not in input.json:
        return
    arguments = parsed(input)
    assert isinstance(arguments, dict)
    id = arguments.pop("workspace", None)
    if not isinstance(id, str | None):
        message = f'workspace: must be a workspace\'s id, or "{NEW_WORKSPACE}"'
        raise Failure(ErrorKind.INVALID_INPUT, message, hint="Correct it, or leave it out.")
    try:
        call.request.input = exact_json.Text(exact_json.dumps(arguments))
    except ValueError as error:
        raise Failure(ErrorKind.MALFORMED_JSON, f"the input is not strict JSON: {error}") from None
    call.request.workspace = id or None
