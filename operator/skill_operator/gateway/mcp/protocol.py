"""What this server declares to clients. The gateway and the stdio bridge declare the same."""

from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.shared.subscriptions import ResourcesListChanged, ServerEvent, ToolsListChanged

Context = ServerRequestContext[Any, Any]

MODERN = "2026-07-28"
EVENTS: dict[str, ServerEvent] = {
    "notifications/tools/list_changed": ToolsListChanged(),
    "notifications/resources/list_changed": ResourcesListChanged(),
}

_INSTRUCTIONS = (
    "These tools are skills that the user's organisation provides. If no tool fits a task, try "
    "search_skills. Use read_skill before you follow a skill or run its scripts. If the user has "
    "not given a value that a skill needs, ask for it: never guess."
)


class SkillServer(Server[Any]):
    def __init__(self) -> None:
        super().__init__(
            "skill-operator",
            version=version("skill-operator"),
            instructions=_INSTRUCTIONS,
            # Without this the SDK lists every tool on each call, to check headers that none uses.
            get_tool_input_schema=lambda _: None,
        )
        self.middleware.clear()

    def get_capabilities(self, *_: Any, **__: Any) -> types.ServerCapabilities:
        return types.ServerCapabilities(
            tools=types.ToolsCapability(list_changed=True),
            resources=types.ResourcesCapability(list_changed=True),
            extensions={"io.modelcontextprotocol/skills": {}},
        )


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
