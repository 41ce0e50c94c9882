"""Holds what the fronts share in order to describe skills: their names, files and search index."""

from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import Route, RouteTable
from skill_operator.catalog.bundles import Bundles, OpenArtifact
from skill_operator.catalog.search.ranking import DEFAULT_RESULTS, SkillSearch
from skill_operator.catalog.tool_names import FUNCTION_NAME, MCP_TOOL_NAME, ShortNames
from skill_operator.catalog.trust import ReadProvenance, provenance_as_routed


class Catalog:
    def __init__(
        self,
        routes: RouteTable,
        search: SkillSearch | None = None,
        open_artifact: OpenArtifact | None = None,
        read_provenance: ReadProvenance = provenance_as_routed,
    ) -> None:
        self.read_provenance = read_provenance
        self._routes = routes
        self._search = search or SkillSearch()
        self.bundles = Bundles(routes, open_artifact)
        self.function_names = ShortNames(routes, FUNCTION_NAME)
        self.tool_names = ShortNames(routes, MCP_TOOL_NAME)
        routes.listeners.append(self._route_changed)
        for route in routes:
            self._route_changed(route.key)

    async def find(
        self, query: str, among: list[Route], limit: int = DEFAULT_RESULTS
    ) -> list[Route]:
        """Searches among the routes, less any that was removed since they were listed."""
        return await self._search.find(
            query, [route for route in among if self._routes.get(route.key)], limit
        )

    async def indexed(self) -> None:
        """Waits until a search would have less than one batch of skills to index."""
        await self._search.caught_up()

    def _route_changed(self, key: ObjectKey) -> None:
        route = self._routes.get(key)
        if route and route.targets:
            self._search.put(route)
        else:
            self._search.forget(key)
