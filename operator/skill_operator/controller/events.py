"""Kubernetes Events. They are a courtesy, so a failure to post one stops nothing."""

import logging
import time

from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.kinds import EVENT, Kind, Object
from skill_operator.rollout.status import timestamp

log = logging.getLogger(__name__)


async def post_event(
    client: Client, kind: Kind, about: Object, reason: str, message: str, *, warning: bool
) -> None:
    identity = {field: about["metadata"][field] for field in ("namespace", "name", "uid")}
    now = timestamp(time.time())
    event = EVENT.new(
        {"namespace": identity["namespace"], "generateName": f"{identity['name'][:200]}-"},
        involvedObject={"apiVersion": kind.api_version, "kind": kind.name, **identity},
        type="Warning" if warning else "Normal",
        reason=reason,
        message=message,
        source={"component": "skill-controller"},
        firstTimestamp=now,
        lastTimestamp=now,
        count=1,
    )
    try:
        await client.create(EVENT, event)
    except ApiError as error:
        if error.status not in (403, 404):  # as when the namespace is being deleted
            log.warning("cannot post an Event: %s", error)
