"""Sets up the SDK's server, in the same way for the gateway and for the CLI's stdio bridge."""

from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.shared.subscriptions import (
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)

from skill_operator.gateway.mcp.declaration import CAPABILITIES, INSTRUCTIONS, NAME

Context = ServerRequestContext[Any, Any]

TOOLS_CHANGED = "notifications/tools/list_changed"
RESOURCES_CHANGED = "notifications/resources/list_changed"
PROMPTS_CHANGED = "notifications/prompts/list_changed"
EVENTS: dict[str, ServerEvent] = {
    TOOLS_CHANGED: ToolsListChanged(),
    RESOURCES_CHANGED: ResourcesListChanged(),
    PROMPTS_CHANGED: PromptsListChanged(),
}


class SkillServer(Server[Any]):
    def __init__(self) -> None:
        super().__init__(
            NAME,
            version=version(NAME),
            instructions=INSTRUCTIONS,
            # Without this the SDK lists every tool on each call, to check headers that none uses.
            get_tool_input_schema=lambda _: None,
        )
        self.middleware.clear()

    def get_capabilities(self, *_: Any, **__: Any) -> types.ServerCapabilities:
        return types.ServerCapabilities.model_validate(CAPABILITIES)


def can_elicit(context: Context) -> bool:
    """Says whether the client can show its user a form. An elicitation with no mode means forms."""
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def wants_progress(context: Context) -> bool:
    return "progress_token" in (context.meta or {})


def lists_only(
    params: types.SubscriptionsListenRequestParams,
) -> types.SubscriptionsListenRequestParams:
    """Removes from a request the events that are never sent, so that none is acknowledged."""
    never = {"resource_subscriptions": None}
    return params.model_copy(
        update={"notifications": params.notifications.model_copy(update=never)}
    )
