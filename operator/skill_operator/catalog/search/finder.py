"""Finds skills for a request in plain words."""

import asyncio
import heapq
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from skill_operator.api.platform import Embeddings
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import Route
from skill_operator.contract.definition import Contract, Shape

if TYPE_CHECKING:
    from skill_operator.catalog.search.embeddings import EmbeddingIndex
    from skill_operator.catalog.search.keywords import Keywords

MAX_REQUEST = 1000
_MAX_TEXT = 4000


def searchable(name: str, contract: Contract, tags: Iterable[str]) -> str:
    """Leaves out `when_not_to_use`, whose words would draw the very requests that it warns of."""
    parts = [name.replace("-", " "), contract.description, contract.when_to_use or "", *tags]
    if contract.shape == Shape.TYPED:
        for field, schema in (contract.input_schema or {}).get("properties", {}).items():
            parts += [field, schema.get("description", "")]
    return "\n".join(filter(None, parts))[:_MAX_TEXT]


def embedding_index_for(setting: Embeddings) -> "EmbeddingIndex | None":
    """Imports NumPy only if there is a model. Raises EmbeddingError if it cannot be loaded."""
    if not setting.model:
        return None
    from skill_operator.catalog.search.embedders import embedder
    from skill_operator.catalog.search.embeddings import EmbeddingIndex

    return EmbeddingIndex(embedder(setting))


class SkillSearch:
    """One index serves all callers. It learns of a skill when a search is first among it."""

    def __init__(self, embedding_index: "EmbeddingIndex | None" = None) -> None:
        self._embedding_index = embedding_index
        self._routes: dict[ObjectKey, Route] = {}
        self._texts: dict[ObjectKey, str] = {}
        self._keywords: Keywords | None = None
        self._building = asyncio.Lock()

    async def find(self, request: str, among: list[Route], limit: int = 5) -> list[Route]:
        """Best first. Without embeddings, only skills that share a word with the request."""
        routes = {route.key: route for route in among if route.targets}
        for key, route in routes.items():
            if self._routes.get(key) is not route:
                contract = route.targets[0].revision.contract
                self._routes[key] = route
                self._texts[key] = searchable(key.name, contract, route.live.tags)
        best = await self.rank(request, {key: self._texts[key] for key in routes}, limit)
        return [routes[key] for key in best]

    def forget(self, key: ObjectKey) -> None:
        self._routes.pop(key, None)
        self._texts.pop(key, None)

    async def rank(
        self, request: str, texts: Mapping[ObjectKey, str], limit: int
    ) -> list[ObjectKey]:
        if not texts:
            return []
        request = request[:MAX_REQUEST].encode(errors="replace").decode()
        keywords = await self._index(texts)
        scores = {key: score for key, score in keywords.scores(request).items() if key in texts}
        if self._embedding_index and (near := await self._embedding_index.nearness(request, texts)):
            top = max(scores.values(), default=1)
            scores = {key: value + scores.get(key, 0) / top for key, value in near.items()}
        return heapq.nsmallest(limit, scores, key=lambda key: (-scores[key], key))

    async def _index(self, texts: Mapping[ObjectKey, str]) -> "Keywords":
        async with self._building:
            if not self._keywords or not texts.items() <= self._keywords.texts.items():
                self._keywords = await asyncio.to_thread(_build, {**self._texts, **texts})
                if self._embedding_index:
                    self._embedding_index.keep_only(self._keywords.texts.values())
            return self._keywords


def _build(texts: Mapping[ObjectKey, str]) -> "Keywords":
    from skill_operator.catalog.search.keywords import Keywords

    return Keywords(texts)
