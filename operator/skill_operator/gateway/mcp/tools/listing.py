"""Lists a caller's tools: the built-in ones that it can use, and one for each skill that runs."""

from weakref import WeakKeyDictionary

import mcp_types as types

from skill_operator.api.revision import Revision
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route, RouteTable, Target
from skill_operator.catalog.descriptions import (
    described_revision,
    described_target,
    tool_description,
)
from skill_operator.catalog.pages import LONG_PAGE_SIZE, page_of
from skill_operator.catalog.tool_names import MCP_TOOL_NAME
from skill_operator.catalog.tool_schemas import tool_input_schema
from skill_operator.contract.definition import Shape
from skill_operator.contract.settings import Settings
from skill_operator.gateway.mcp.tools import built_in, outputs

_MAY_ASK = {"skill-operator/confirm": True}
"""The `_meta` of a tool whose calls may need confirmation, for a client without elicitation."""


class ToolListing:
    def __init__(self, routes: RouteTable, limit: int, *, has_storage: bool) -> None:
        """A caller with more skills than `limit` gets a list that names none of them."""
        self._routes, self._limit, self._has_storage = routes, limit, has_storage
        self._own_tools: WeakKeyDictionary[Target, types.Tool] = WeakKeyDictionary()

    def page(self, visible: list[Route], call: Call, cursor: str | None) -> types.ListToolsResult:
        """The built-in tools are on the first page, so that they reach every client."""
        page = page_of(self._named(visible), cursor, LONG_PAGE_SIZE)
        tools = [] if cursor else self._built_in_tools(visible, call)
        tools += self._skills_tools(page.routes, call)
        return types.ListToolsResult(tools=tools, next_cursor=page.next_cursor)

    def tools(self, visible: list[Route], call: Call) -> list[types.Tool]:
        """Returns the tools of all pages."""
        return self._built_in_tools(visible, call) + self._skills_tools(self._named(visible), call)

    def _named(self, visible: list[Route]) -> list[Route]:
        return visible if len(visible) <= self._limit else []

    def _targets(self, routes: list[Route], call: Call) -> dict[str, Target]:
        return {self._routes.name_for(route.key): described_target(route, call) for route in routes}

    def _built_in_tools(self, visible: list[Route], call: Call) -> list[types.Tool]:
        named = self._targets(self._named(visible), call)
        revisions = [described_revision(route, call) for route in visible]
        tools = [built_in.SEARCH.definition, _read_tool(named)]
        tools.append(self._running_tool(built_in.CALL.definition, revisions))
        if shells := [revision for revision in revisions if revision.contract.takes_commands]:
            tools.append(self._running_tool(_command_tool(named), shells))
        if self._has_storage:
            tools += [tool.definition for tool in built_in.FILE_TOOLS]
        return tools

    def _skills_tools(self, routes: list[Route], call: Call) -> list[types.Tool]:
        tools = []
        for name, target in self._targets(routes, call).items():
            if target.revision.has_code:
                # The tool of a composed skill also changes with the skills below it.
                if target not in self._own_tools or target.revision.settings.uses:
                    self._own_tools[target] = self._own_tool(name, target.revision)
                tools.append(self._own_tools[target])
        return tools

    def _running_tool(self, tool: types.Tool, reached: list[Revision]) -> types.Tool:
        """Fits a built-in tool to this gateway, and to the skills that it can run."""
        inputs = dict(tool.input_schema["properties"])
        if not self._has_storage:
            del inputs["workspace"]
        may_ask = any(revision.settings.needs_confirmation for revision in reached)
        return tool.model_copy(
            update={
                "input_schema": tool.input_schema | {"properties": inputs},
                "meta": _MAY_ASK if may_ask else None,
            }
        )

    def _own_tool(self, name: str, revision: Revision) -> types.Tool:
        revision = self._routes.graph.as_seen(revision)
        contract = revision.contract
        description = tool_description(revision)
        if contract.shape == Shape.SCRIPT:
            description += f"\n\nFirst read its instructions with read_skill ({name})."
        inputs = dict(tool_input_schema(contract))
        has_workspace = self._has_storage and takes_workspace_argument(revision)
        if has_workspace:
            inputs["properties"] = inputs.get("properties", {}) | {"workspace": built_in.WORKSPACE}
        return types.Tool(
            name=MCP_TOOL_NAME.shorten(name),
            title=name,
            description=description,
            input_schema=inputs,
            output_schema=None if revision.settings.summary else outputs.result_schema(contract),
            annotations=_hints(self._routes.graph.with_all_below(revision), has_workspace),
            _meta=_MAY_ASK if revision.settings.needs_confirmation else None,
        )


def takes_workspace_argument(revision: Revision) -> bool:
    """A skill with its own input `workspace` keeps it, and is given one through `call_skill`."""
    inputs = (revision.contract.input_schema or {}).get("properties", {})
    return revision.takes_workspace and "workspace" not in inputs


def _read_tool(skills: dict[str, Target]) -> types.Tool:
    guides = "".join(
        f"\n- {name}: {' '.join(target.revision.contract.description.split())}"
        for name, target in skills.items()
        if not target.revision.has_code
    )
    heading = "\n\nSkills to read and follow when they fit the task:"
    return _extended(built_in.READ.definition, guides and heading + guides)


def _command_tool(skills: dict[str, Target]) -> types.Tool:
    names = ", ".join(
        name for name, target in skills.items() if target.revision.contract.takes_commands
    )
    return _extended(built_in.COMMAND.definition, names and f" Those are: {names}.")


def _extended(tool: types.Tool, more: str) -> types.Tool:
    return tool.model_copy(update={"description": f"{tool.description}{more}"})


def _hints(involved: list[Revision], has_workspace: bool) -> types.ToolAnnotations:
    """Promises only what the sandboxes of the skill and of all below it enforce.

    Even a GET can tell a host something, and so can a prompt.
    """
    settings = [revision.settings for revision in involved]
    destroys = has_workspace or any(map(_may_destroy, settings))
    reaches_out = any(each.has_network or each.model_requirements for each in settings)
    return types.ToolAnnotations(
        read_only_hint=not (destroys or reaches_out),
        destructive_hint=destroys,
        idempotent_hint=settings[0].idempotent or not destroys,
        open_world_hint=reaches_out,
    )


def _may_destroy(settings: Settings) -> bool:
    writes = any(map(settings.permissions.may_change, settings.permissions.volumes))
    return writes or settings.needs_confirmation or not settings.only_reads_network
