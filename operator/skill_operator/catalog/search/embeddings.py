"""Keeps an embedding of each skill, and stands aside whenever the model is slow or down."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skill_operator.base.object_key import ObjectKey

log = logging.getLogger(__name__)

Embed = Callable[[list[str]], Awaitable[Any]]
"""Gives one row of numbers for each text."""

_BATCH = 8
_BATCH_SECONDS = 60
_MAX_TEXT = 1000


class EmbeddingError(Exception):
    pass


class EmbeddingIndex:
    def __init__(self, embed: Embed, *, patience: float = 2, pause: float = 30) -> None:
        """A search waits `patience` seconds for the model. A fault rests it for `pause`."""
        self._embed, self._patience, self._pause = embed, patience, pause
        self._vectors: dict[str, NDArray[np.float32]] = {}
        self._learning: asyncio.Task[None] | None = None
        self._resume_at = 0.0
        self.fault: str | None = None
        """The latest one."""

    async def nearness(
        self, request: str, texts: Mapping[ObjectKey, str]
    ) -> dict[ObjectKey, float]:
        """From 0 for the farthest to 1 for the nearest. Empty unless all can be compared."""
        if time.monotonic() < self._resume_at:
            return {}
        if not self._knows(texts) and (not self._learning or self._learning.done()):
            self._learning = asyncio.create_task(self._learn_or_rest(list(texts.values())))
            await asyncio.wait([self._learning], timeout=self._patience)
        if not self._knows(texts):
            return {}
        known = [self._vectors[text] for text in texts.values()]
        try:
            [asked] = await self._unit_vectors([request], self._patience)
        except EmbeddingError as error:
            self._rest(error)
            return {}
        # Row by row: a matrix would be a second copy of them all, and would wake BLAS's threads.
        cosines = np.array([vector.dot(asked) for vector in known])
        scaled = (cosines - cosines.min()) / (np.ptp(cosines) or 1)
        return dict(zip(texts, scaled.tolist(), strict=True))

    async def learn(self, texts: Iterable[str]) -> None:
        new = sorted(set(texts) - self._vectors.keys())
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            vectors = await self._unit_vectors(batch, _BATCH_SECONDS)
            self._vectors.update(zip(batch, vectors, strict=True))

    def keep_only(self, texts: Iterable[str]) -> None:
        self._vectors = {text: self._vectors[text] for text in texts if text in self._vectors}

    def _knows(self, texts: Mapping[ObjectKey, str]) -> bool:
        return all(text in self._vectors for text in texts.values())

    async def _learn_or_rest(self, texts: list[str]) -> None:
        try:
            await self.learn(texts)
        except EmbeddingError as error:
            self._rest(error)

    def _rest(self, error: EmbeddingError) -> None:
        self.fault, self._resume_at = str(error), time.monotonic() + self._pause
        log.warning("searching by keywords alone for %g s: %s", self._pause, error)

    async def _unit_vectors(self, texts: list[str], seconds: float) -> NDArray[np.float32]:
        try:
            async with asyncio.timeout(seconds):
                rows = np.array(await self._embed([t[:_MAX_TEXT] for t in texts]), np.float32)
        except TimeoutError:
            raise EmbeddingError(f"no embeddings came within {seconds:g} s") from None
        except Exception as error:
            raise EmbeddingError(f"cannot get embeddings: {error}") from error
        if rows.ndim != 2 or len(rows) != len(texts) or not np.isfinite(rows).all():
            raise EmbeddingError("the model did not give one vector for each text")
        if self._vectors and len(next(iter(self._vectors.values()))) != rows.shape[1]:
            self._vectors.clear()
            raise EmbeddingError("the size of the model's vectors has changed")
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        return rows
