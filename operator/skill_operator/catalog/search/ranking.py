"""Ranks skills for a query, by keywords, by triggers and, if a model is set, by embeddings."""

import asyncio
import heapq
import itertools
from collections.abc import Collection, Iterable, Mapping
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
_BATCH = 100
"""This many skills are indexed at a time, which takes about 10 ms."""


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
    """Searches skills for all callers.

    Changed skills are indexed in the background once they fill a batch, and the rest when a search
    includes them. So no search waits long, and a small catalog that nobody searches has no index.
    """

    def __init__(self, embedding_index: EmbeddingIndex | None = None) -> None:
        self._embedding_index = embedding_index
        self._routes: dict[ObjectKey, Route] = {}
        self._texts: dict[ObjectKey, str] = {}
        self._unindexed: dict[ObjectKey, str | None] = {}
        """The changes that the keyword index lacks, the oldest first. None is a removal."""
        self._keywords: KeywordIndex | None = None
        self._triggers = TriggerIndex()
        self._indexing: asyncio.Task[None] | None = None

    async def find(
        self, query: str, among: list[Route], limit: int = DEFAULT_RESULTS
    ) -> list[Route]:
        """Returns the best first. Without embeddings, a skill must share a word with the query."""
        routes = {route.key: route for route in among}
        for key, route in routes.items():
            if self._routes.get(key) is not route:
                self.put(route)
        return [routes[key] for key in await self._rank(query, routes.keys(), limit)]

    def put(self, route: Route) -> None:
        """Takes a skill as it is now. It must have a target."""
        key, contract = route.key, route.targets[0].revision.contract
        self._routes[key] = route
        self._triggers.put(key, contract.triggers)
        text = searchable_text(key.name, contract, route.live.tags)
        if self._texts.get(key) != text:
            self._texts[key] = self._unindexed[key] = text
            self._index_a_full_batch()

    def forget(self, key: ObjectKey) -> None:
        if self._routes.pop(key, None):
            del self._texts[key]
            self._triggers.remove(key)
            self._unindexed[key] = None
            self._index_a_full_batch()

    async def caught_up(self) -> None:
        while self._indexing:
            await asyncio.shield(self._indexing)

    async def _rank(self, query: str, among: Collection[ObjectKey], limit: int) -> list[ObjectKey]:
        awaited = {key for key in self._unindexed if key in among}
        while awaited:
            await asyncio.shield(self._index_a_batch())
            awaited &= self._unindexed.keys()
        if not (among and self._keywords):
            return []
        query = query[:MAX_QUERY].encode(errors="replace").decode()
        matches = await asyncio.to_thread(self._keywords.scores, query)
        scores = {key: score for key, score in matches.items() if key in among}
        if self._embedding_index:
            texts = {key: self._texts[key] for key in among if key in self._texts}
            scores = _combined(scores, await self._embedding_index.scores(query, texts))
        triggered = {key: size for key, size in self._triggers.find(query).items() if key in among}
        return _best(scores, triggered, limit)

    def _index_a_full_batch(self) -> None:
        if len(self._unindexed) >= _BATCH:
            self._index_a_batch()

    def _index_a_batch(self) -> asyncio.Task[None]:
        """Returns the one task that changes the index, and starts it if need be."""
        self._indexing = self._indexing or asyncio.create_task(self._index())
        return self._indexing

    async def _index(self) -> None:
        batch = dict(itertools.islice(self._unindexed.items(), _BATCH))
        try:
            self._keywords = await asyncio.to_thread(_changed, self._keywords, batch)
        finally:
            self._indexing = None
        for key, text in batch.items():
            if self._unindexed[key] == text:
                del self._unindexed[key]
        if self._embedding_index:
            self._embedding_index.keep_only(self._texts.values())
        self._index_a_full_batch()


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


def _changed(index: "KeywordIndex | None", texts: Mapping[ObjectKey, str | None]) -> "KeywordIndex":
    # Tantivy is imported only now, so that a gateway starts sooner.
    from skill_operator.catalog.search.keywords import KeywordIndex

    index = index or KeywordIndex()
    index.change(texts)
    return index
