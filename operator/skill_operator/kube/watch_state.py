"""Tracks whether a store is in step with the cluster, for an informer or for a watch of kopf's."""

import asyncio
import logging
import time

from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.client import ApiError
from skill_operator.kube.store import Store

log = logging.getLogger(__name__)

_LOST_SECONDS = 60
"""A namespace that stays forbidden for this long is forgotten. A shorter refusal may come from an
API server that is starting."""
_FORBIDDEN_AT_START_SECONDS = 3


class WatchState:
    """The state of the watch that fills one store for one namespace, or for all.

    An `optional` namespace may be deleted, and our rights with it. It then counts as synced and,
    after a while, as empty.
    """

    def __init__(self, store: Store[CachedObject], namespace: str, *, optional: bool) -> None:
        self.store, self.namespace, self._optional = store, namespace, optional
        self.synced = asyncio.Event()
        """It is set once the first list is complete."""
        self.refusal: str | None = None
        """The API server's message, from when it forbids the namespace until the next list."""
        self._forbidden_since: float | None = None
        self._failing_since: float | None = None

    @property
    def stale_seconds(self) -> float:
        """How long the watch has been failing. A forbidden optional namespace is no failure."""
        return time.monotonic() - self._failing_since if self._failing_since else 0

    @property
    def lost(self) -> bool:
        """True once the namespace has been forbidden for too long to be an accident."""
        since = self._forbidden_since
        return since is not None and time.monotonic() - since >= _LOST_SECONDS

    def note_current(self) -> None:
        self.refusal = self._forbidden_since = self._failing_since = None
        self.synced.set()

    def note_failure(self, error: Exception) -> None:
        now, forbidden = time.monotonic(), isinstance(error, ApiError) and error.status == 403
        if not (forbidden and self.refusal):
            cause = str(error) or type(error).__name__
            log.warning("cannot watch %s: %s", self.store.kind.plural, cause)
        if not (forbidden and self._optional):
            self._failing_since = self._failing_since or now
            return
        self.refusal, self._failing_since = str(error) or "forbidden", None
        self._forbidden_since = self._forbidden_since or now
        if now - self._forbidden_since >= _FORBIDDEN_AT_START_SECONDS:
            self.synced.set()
        if self.lost:
            self.store.clear(self.namespace)
