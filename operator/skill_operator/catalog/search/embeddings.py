"""Keeps an embedding of each skill, and compares a request with them.

While the model is slow or down it gives no scores, so that search goes on by keywords alone.
"""

import asyncio
import logging
import math
import time
from array import array
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from skill_operator.base.object_key import ObjectKey

log = logging.getLogger(__name__)

Vector = Sequence[float]
Embedder = Callable[[list[str]], Awaitable[Sequence[Vector]]]
"""Returns one vector for each text."""

_BATCH_SIZE = 8
_BATCH_SECONDS = 60
_MAX_TEXT = 1000


class EmbeddingError(Exception):
    """The model cannot be loaded, or gave no usable answer."""


class EmbeddingIndex:
    def __init__(self, embed: Embedder, *, timeout: float = 2, backoff: float = 30) -> None:
        """A search waits `timeout` seconds for the model, and skips it for `backoff` on errors."""
        self._embed, self._timeout, self._backoff = embed, timeout, backoff
        self._vectors: dict[str, Vector] = {}
        self._indexing: asyncio.Task[None] | None = None
        self._resume_at = 0.0
        self.last_error: str | None = None

    async def scores(self, query: str, texts: Mapping[ObjectKey, str]) -> dict[ObjectKey, float]:
        """Scales each text's cosine similarity to the query to between 0 and 1.

        The result is empty unless every text has been embedded.
        """
        if not texts or time.monotonic() < self._resume_at:
            return {}
        if not self._has_all(texts) and (not self._indexing or self._indexing.done()):
            self._indexing = asyncio.create_task(self._add_or_back_off(list(texts.values())))
            await asyncio.wait([self._indexing], timeout=self._timeout)
        if not self._has_all(texts):
            return {}
        vectors = [self._vectors[text] for text in texts.values()]
        try:
            [query_vector] = await self._unit_vectors([query], self._timeout)
        except EmbeddingError as error:
            self._back_off(error)
            return {}
        cosines = await asyncio.to_thread(_cosines, tuple(query_vector), vectors)
        lowest = min(cosines)
        spread = max(cosines) - lowest or 1
        return {key: (cosine - lowest) / spread for key, cosine in zip(texts, cosines, strict=True)}

    async def add(self, texts: Iterable[str]) -> None:
        """Embeds those of the texts that are new."""
        new = sorted(set(texts) - self._vectors.keys())
        for start in range(0, len(new), _BATCH_SIZE):
            batch = new[start : start + _BATCH_SIZE]
            vectors = await self._unit_vectors(batch, _BATCH_SECONDS)
            self._vectors.update(zip(batch, vectors, strict=True))

    def keep_only(self, texts: Iterable[str]) -> None:
        self._vectors = {text: self._vectors[text] for text in texts if text in self._vectors}

    def _has_all(self, texts: Mapping[ObjectKey, str]) -> bool:
        return all(text in self._vectors for text in texts.values())

    async def _add_or_back_off(self, texts: list[str]) -> None:
        try:
            await self.add(texts)
        except EmbeddingError as error:
            self._back_off(error)

    def _back_off(self, error: EmbeddingError) -> None:
        self.last_error = str(error)
        self._resume_at = time.monotonic() + self._backoff
        log.warning("searching by keywords alone for %g s: %s", self._backoff, error)

    async def _unit_vectors(self, texts: list[str], seconds: float) -> list[Vector]:
        try:
            async with asyncio.timeout(seconds):
                answer = await self._embed([text[:_MAX_TEXT] for text in texts])
            vectors = [_normalised(vector) for vector in answer]
        except TimeoutError:
            raise EmbeddingError(f"no embeddings came within {seconds:g} s") from None
        except Exception as error:
            raise EmbeddingError(f"cannot get embeddings: {error}") from error
        sizes = {len(vector) for vector in vectors}
        if len(vectors) != len(texts) or len(sizes) != 1:
            raise EmbeddingError("the model did not give one vector for each text")
        if self._vectors and len(next(iter(self._vectors.values()))) not in sizes:
            self._vectors.clear()
            raise EmbeddingError("the size of the model's vectors has changed")
        return vectors


def _normalised(vector: Vector) -> Vector:
    """Scales the vector to length 1, and packs it in four bytes a number."""
    length = math.hypot(*vector)
    if not math.isfinite(length):
        raise ValueError("a vector holds a number that is not finite")
    length = length or 1
    return array("f", [number / length for number in vector])


def _cosines(query: Vector, vectors: list[Vector]) -> list[float]:
    """Takes unit vectors. Their distance gives their cosine, and `math.dist` runs in C."""
    return [1 - math.dist(query, vector) ** 2 / 2 for vector in vectors]
