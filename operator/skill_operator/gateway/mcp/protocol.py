"""The use of the SDK that the gateway and the stdio bridge have in common."""

from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.shared.subscriptions import ResourcesListChanged, ServerEvent, ToolsListChanged

from skill_operator.gateway.mcp.declaration import CAPABILITIES, INSTRUCTIONS, NAME

Context = ServerRequestContext[Any, Any]

EVENTS: dict[str, ServerEvent] = {
    "notifications/tools/list_changed": ToolsListChanged(),
    "notifications/resources/list_changed": ResourcesListChanged(),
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
    """Whether the client can show its user a form. One that names no mode can."""
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def wants_progress(context: Context) -> bool:
    return "progress_token" in (context.meta or {})


def lists_only(
    params: types.SubscriptionsListenRequestParams,
) -> types.SubscriptionsListenRequestParams:
    """The request without the events that are never sent, which must not be acknowledged."""
    never = {"prompts_list_changed": None, "resource_subscriptions": None}
    return params.model_copy(
        update={"notifications": params.notifications.model_copy(update=never)}
    )
