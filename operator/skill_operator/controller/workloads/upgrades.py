"""Lets a few Deployments at a time take a new pod template, as after `helm upgrade`."""

import time

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.kinds import Object, key_of, label
from skill_operator.kube.store import Store

AT_ONCE = 3
_STUCK_SECONDS = 300
"""After this long a Deployment gives up its turn. Its old pods serve on."""


class UpgradeLimiter:
    def __init__(self, deployments: Store) -> None:
        self._deployments = deployments
        self._turns: dict[ObjectKey, tuple[str | None, float]] = {}

    def allow(self, existing: Object | None, wanted: Object, *, urgent: bool = False) -> bool:
        """An `urgent` one takes no turn, since it has no pod that can be called."""
        template = label(wanted, names.TEMPLATE_LABEL)
        if (
            urgent
            or not existing
            or not existing["replicas"]
            or label(existing, names.TEMPLATE_LABEL) == template
        ):
            return True
        self._turns = {
            key: turn for key, turn in self._turns.items() if self._under_way(key, *turn)
        }
        if len(self._turns) < AT_ONCE:
            self._turns.setdefault(key_of(wanted), (template, time.monotonic()))
        return key_of(wanted) in self._turns

    def _under_way(self, key: ObjectKey, template: str | None, since: float) -> bool:
        found = self._deployments.get(*key)
        # One that a quota blocks starts no pod, and must not keep other teams waiting.
        if not found or found["blocked"]:
            return False
        unfinished = found["rolling"] or label(found, names.TEMPLATE_LABEL) != template
        return unfinished and time.monotonic() - since < _STUCK_SECONDS
