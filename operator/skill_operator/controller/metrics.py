"""Defines the controller's metrics. A label has no more values than there are skills."""

import time
from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import Handler, WorkQueue
from skill_operator.controller.cache import Cache

LEADER = Gauge("skill_controller_leader", "1 while this controller holds the Lease.")
ROLLOUTS = Counter("skill_rollouts", "Changes of a Skill's Ready condition.", ["reason"])
RUNS = Counter("skill_runs", "SkillRuns that finished.", ["outcome"])
SOURCES_READ = Counter("skill_sources_read", "ConfigMaps and inline files fetched and parsed.")
_RECONCILES = Histogram("skill_reconcile_seconds", "Time of one reconcile.", ["kind", "outcome"])
_QUEUE = Gauge("skill_reconcile_queue_depth", "Objects that wait or are at work.", ["kind"])


def measured(kind: str, queue: WorkQueue, handler: Handler) -> Handler:
    """Wraps a reconciler so that it is timed, and exports the depth of its queue."""
    _QUEUE.labels(kind).set_function(lambda: len(queue))

    async def reconcile(key: ObjectKey) -> float | None:
        started, outcome = time.monotonic(), "error"
        try:
            delay = await handler(key)
            outcome = "ok"
            return delay
        finally:
            _RECONCILES.labels(kind, outcome).observe(time.monotonic() - started)

    return reconcile


class CacheCollector(Collector):
    """Reads the gauges of skills and runs from the cache, at each scrape."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def collect(self) -> Iterator[Metric]:
        ready = GaugeMetricFamily("skill_ready", "1 if Ready.", labels=["skill_id", "reason"])
        canary = GaugeMetricFamily("skill_canary_percent", "A canary's share.", labels=["skill_id"])
        for skill in self._cache.skills:
            name, status = "/".join(skill.key), skill.status
            for condition in status.conditions:
                if condition.type == "Ready":
                    ready.add_metric([name, condition.reason], condition.status == "True")
            for share in status.traffic:
                if share.track == "canary":
                    canary.add_metric([name], share.percent)
        runs = GaugeMetricFamily("skill_runs_unfinished", "SkillRuns by phase.", labels=["phase"])
        phases = Tally(run.status.phase for run in self._cache.runs)
        for phase in ("Pending", "Queued", "Starting", "Running"):
            runs.add_metric([phase], phases[phase])
        yield from (ready, canary, runs)
