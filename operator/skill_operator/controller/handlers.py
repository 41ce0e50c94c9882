"""The kopf handlers for the three kinds that users write: Skill, SkillRun and SkillPolicy.

Each handler puts its event into the cache. The reconcilers subscribe to the cache, and queue what
the event concerns. Only `kopf.on.event` is used, because kopf's create, update, delete and timer
handlers write finalizers and annotations to users' objects.
"""

import itertools
import logging
from dataclasses import dataclass
from typing import Any

import aiohttp
import kopf

from skill_operator.api.names import GROUP, VERSION
from skill_operator.controller.cache import Cache
from skill_operator.kube.client import WATCH_SECONDS, KubeClient

_RETRY_SECONDS = 2.0


@dataclass(frozen=True)
class Memo:
    """kopf passes this to every handler, as `memo`."""

    cache: Cache
    client: KubeClient
    middleware: aiohttp.ClientMiddlewareType
    """Follows kopf's lists and watches. See `kube/kopf_watch.py`."""


@kopf.on.event(GROUP, VERSION, "skills")
async def on_skill_event(event: Any, memo: Any, **_: Any) -> None:
    """Caches the Skill, which makes `skills/reconciler.py` reconcile it."""
    memo.cache.skills.take_event(event["type"], event["object"])


@kopf.on.event(GROUP, VERSION, "skillruns")
async def on_skill_run_event(event: Any, memo: Any, **_: Any) -> None:
    """Caches the SkillRun, which makes `runs/reconciler.py` reconcile it."""
    memo.cache.runs.take_event(event["type"], event["object"])


@kopf.on.event(GROUP, VERSION, "skillpolicies")
async def on_skill_policy_event(event: Any, memo: Any, **_: Any) -> None:
    """Caches the SkillPolicy, which makes the controller check every Skill's grants again."""
    memo.cache.policies.take_event(event["type"], event["object"])


@kopf.on.login()
async def login(memo: Any, **_: Any) -> kopf.AiohttpSession:
    session = memo.client.session(memo.middleware)
    return kopf.AiohttpSession(server=memo.client.server, aiohttp_session=session)


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    # kopf stores nothing on any object, and leaves the finalizers of other kopf operators alone.
    settings.persistence.finalizer = f"{GROUP}/never-added"
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # An idle worker holds on to its last event, and a parsed SkillRun can take 30 MiB.
    settings.queueing.idle_timeout = 0.001
    settings.watching.connect_timeout = 10
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_SECONDS + 10
    # By default kopf gives up, and ends every watch, when one namespace stays forbidden.
    settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
    logging.getLogger("kopf._cogs.clients.watching").addFilter(_is_not_forbidden_retry)


def _is_not_forbidden_retry(record: logging.LogRecord) -> bool:
    """Drops kopf's line for each retry of a forbidden request. The first refusal is logged."""
    return "APIForbiddenError" not in record.getMessage()


class _NoDiffBase(kopf.DiffBaseStorage):
    """Keeps no earlier state. kopf's own storage copies each object, and can fail fatally."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None
