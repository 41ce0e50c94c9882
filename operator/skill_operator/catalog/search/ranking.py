"""Ranks skills for a query, by keywords, by triggers and, if a model is set, by embeddings."""

import asyncio
import heapq
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from skill_operator.api.platform import Embeddings
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import Route
from skill_operator.catalog.search.embeddings import EmbeddingIndex
from skill_operator.catalog.search.triggers import TriggerIndex
from skill_operator.contract.definition import Contract, Shape

if TYPE_CHECKING:
    from skill_operator.catalog.search.keywords import KeywordIndex

DEFAULT_RESULTS = 5
MAX_QUERY = 1000
_MAX_TEXT = 4000


def searchable_text(name: str, contract: Contract, tags: Iterable[str]) -> str:
    """Returns the text in which a skill is searched.

    It leaves out `when_not_to_use`, which would match the queries for which the skill is wrong.
    """
    parts = [name.replace("-", " "), contract.description, contract.when_to_use or "", *tags]
    if contract.shape == Shape.TYPED:
        for field, schema in (contract.input_schema or {}).get("properties", {}).items():
            parts += [field, schema.get("description", "")]
    return "\n".join(filter(None, parts))[:_MAX_TEXT]


def embedding_index_for(setting: Embeddings) -> EmbeddingIndex | None:
    """Returns None if no model is set. Raises EmbeddingError if the model cannot be loaded."""
    if not setting.model:
        return None
    from skill_operator.catalog.search.embedders import embedder

    return EmbeddingIndex(embedder(setting))


class SkillSearch:
    """Searches skills for all callers. A skill is indexed when a search first includes it."""

    def __init__(self, embedding_index: EmbeddingIndex | None = None) -> None:
        self._embedding_index = embedding_index
        self._routes: dict[ObjectKey, Route] = {}
        self._texts: dict[ObjectKey, str] = {}
        self._keywords: KeywordIndex | None = None
        self._triggers = TriggerIndex()
        self._building = asyncio.Lock()

    async def find(
        self, query: str, among: list[Route], limit: int = DEFAULT_RESULTS
    ) -> list[Route]:
        """Returns the best first. Without embeddings, a skill must share a word with the query."""
        routes = {route.key: route for route in among if route.targets}
        for key, route in routes.items():
            if self._routes.get(key) is not route:
                contract = route.targets[0].revision.contract
                self._routes[key] = route
                self._texts[key] = searchable_text(key.name, contract, route.live.tags)
                self._triggers.put(key, contract.triggers)
        best = await self.rank(query, {key: self._texts[key] for key in routes}, limit)
        return [routes[key] for key in best]

    def forget(self, key: ObjectKey) -> None:
        self._routes.pop(key, None)
        self._texts.pop(key, None)
        self._triggers.remove(key)

    async def rank(self, query: str, texts: Mapping[ObjectKey, str], limit: int) -> list[ObjectKey]:
        if not texts:
            return []
        query = query[:MAX_QUERY].encode(errors="replace").decode()
        keywords = await self._index(texts)
        scores = {key: score for key, score in keywords.scores(query).items() if key in texts}
        if self._embedding_index:
            scores = _combined(scores, await self._embedding_index.scores(query, texts))
        triggered = {key: size for key, size in self._triggers.find(query).items() if key in texts}
        return _best(scores, triggered, limit)

    async def _index(self, texts: Mapping[ObjectKey, str]) -> "KeywordIndex":
        async with self._building:
            if not self._keywords or not texts.items() <= self._keywords.texts.items():
                self._keywords = await asyncio.to_thread(_build, {**self._texts, **texts})
                if self._embedding_index:
                    self._embedding_index.keep_only(self._keywords.texts.values())
            return self._keywords


def _best(
    scores: dict[ObjectKey, float], triggered: dict[ObjectKey, int], limit: int
) -> list[ObjectKey]:
    """Gives the places to the best score, then to the longest triggers, then to the next scores."""

    def by_score(key: ObjectKey) -> tuple[float, ObjectKey]:
        return -scores.get(key, 0), key

    ranked = heapq.nsmallest(limit, scores, key=lambda key: (-scores[key], key))
    promised = heapq.nsmallest(limit, triggered, key=lambda key: (-triggered[key], by_score(key)))
    chosen = list(dict.fromkeys([*ranked[:1], *promised, *ranked]))
    return sorted(chosen[:limit], key=by_score)


def _combined(
    by_keywords: dict[ObjectKey, float], by_embeddings: dict[ObjectKey, float]
) -> dict[ObjectKey, float]:
    """Gives the two kinds of score equal weight."""
    if not by_embeddings:
        return by_keywords
    best = max(by_keywords.values(), default=1)
    return {key: score + by_keywords.get(key, 0) / best for key, score in by_embeddings.items()}


def _build(texts: Mapping[ObjectKey, str]) -> "KeywordIndex":
    # Tantivy is imported at the first search, so that a gateway starts sooner.
    from skill_operator.catalog.search.keywords import KeywordIndex

    return KeywordIndex(texts)
