"""Rests a model that keeps failing, so that requests do not wait for it first."""

import logging
import time
from collections import Counter
from collections.abc import Callable

from skill_operator.api.models import ModelEndpoint

log = logging.getLogger(__name__)

FAILURES_BEFORE_REST = 3
REST_SECONDS = 30


class ModelHealth:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures: Counter[str] = Counter()
        """How often each model has failed since its last success."""
        self._rests_until: dict[str, float] = {}

    def resting_last(self, endpoints: list[ModelEndpoint]) -> list[ModelEndpoint]:
        now = self._clock()
        return sorted(endpoints, key=lambda each: self._rests_until.get(each.name, now) > now)

    def trying(self, endpoint: ModelEndpoint) -> None:
        """Renews a rest, so that only one request finds out whether the model is back."""
        if endpoint.name in self._rests_until:
            self._rests_until[endpoint.name] = self._clock() + REST_SECONDS

    def failed(self, endpoint: ModelEndpoint, reason: str) -> None:
        self._failures[endpoint.name] += 1
        if self._failures[endpoint.name] == FAILURES_BEFORE_REST:
            log.warning("the model %s keeps failing (%s), and is tried last", endpoint.name, reason)
        if self._failures[endpoint.name] >= FAILURES_BEFORE_REST:
            self._rests_until[endpoint.name] = self._clock() + REST_SECONDS

    def answered(self, endpoint: ModelEndpoint) -> None:
        del self._failures[endpoint.name]
        self._rests_until.pop(endpoint.name, None)
