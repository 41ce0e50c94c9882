"""Kubernetes Events: ours, whose failure stops nothing, and those that explain a stuck pod."""

import logging
import re
import time

from skill_operator.base.clock import timestamp
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import EVENT, Kind, Object

log = logging.getLogger(__name__)


async def post_event(
    client: KubeClient, kind: Kind, about: Object, reason: str, message: str, *, warning: bool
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


async def events_about(client: KubeClient, about: Object, reason: str) -> list[str]:
    """Their messages. Some causes are told nowhere else."""
    namespace, uid = about["metadata"]["namespace"], about["metadata"]["uid"]
    wanted = f"involvedObject.uid={uid},reason={reason}"
    found = await client.request("GET", EVENT.path(namespace), fieldSelector=wanted)
    return [event["message"] for event in found["items"]]


async def missing_secret(client: KubeClient, pod: Object) -> str | None:
    said = " ".join(await events_about(client, pod, "FailedMount"))
    return found[0] if (found := re.search(r'secret "[^"]+" not found', said)) else None
