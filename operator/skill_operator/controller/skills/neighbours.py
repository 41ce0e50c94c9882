"""Gathers the skills around one revision from the cache, so that a pure step can walk them."""

from collections.abc import Iterable

from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.settings import Live
from skill_operator.controller.cache import Cache
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.graph.dependants import is_starting
from skill_operator.graph.graph import GraphNode, SkillGraph, key_of_reference


class Neighbours:
    def __init__(self, cache: Cache, revisions: Revisions) -> None:
        self._skills, self._revisions = cache.skills, revisions

    async def graph_for(self, *revisions: Revision) -> SkillGraph:
        """Returns a graph that holds every skill which these revisions may lead to."""
        nodes: dict[ObjectKey, GraphNode | None] = {}
        pending = list(revisions)
        while pending:
            user = pending.pop()
            for key in (key_of_reference(user.namespace, used) for used in user.settings.uses):
                if key not in nodes:
                    node = nodes[key] = await self._node(key)
                    pending += node.revisions if node else ()
        return SkillGraph(nodes.get)

    async def nodes(self, keys: Iterable[ObjectKey]) -> list[GraphNode]:
        return list(filter(None, [await self._node(key) for key in sorted(keys)]))

    async def _node(self, key: ObjectKey) -> GraphNode | None:
        skill = self._skills.get(*key)
        if not skill or skill.metadata.deleted_at:
            return None
        status = skill.status
        serving, previous = list[Revision](), list[Revision]()
        for share in status.traffic:
            if revision := await self._revisions.get(key, share.revision):
                (previous if share.track == "previous" else serving).append(revision)
        latest = await self._revisions.get(key, status.latest_revision or "")
        live, starting = status.live or Live(), is_starting(status)
        return GraphNode(key, live, serving, latest, starting, previous, status.disabled)
