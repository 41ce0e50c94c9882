"""Limits how many Deployments roll to a new pod template at once, as after `helm upgrade`."""

import time
from typing import NamedTuple

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.cached.children import CachedDeployment
from skill_operator.kube.kinds import Object, label
from skill_operator.kube.store import Store

_AT_ONCE = 3
_STUCK_SECONDS = 300
"""After this long a Deployment gives up its turn. Its old pods serve on."""


class _Turn(NamedTuple):
    template: str | None
    """The hash of the pod template that the Deployment is rolling to."""
    began: float


class UpgradeLimiter:
    def __init__(self, deployments: Store[CachedDeployment]) -> None:
        self._deployments = deployments
        self._turns: dict[ObjectKey, _Turn] = {}

    def allow(
        self, existing: CachedDeployment | None, wanted: Object, *, urgent: bool = False
    ) -> bool:
        """Returns whether the Deployment may be updated now.

        An `urgent` one waits for no turn, since it has no pod that can be called.
        """
        template = label(wanted, names.TEMPLATE_LABEL)
        if urgent or not existing or not existing.replicas:
            return True
        if existing.label(names.TEMPLATE_LABEL) == template:
            return True
        self._turns = {key: turn for key, turn in self._turns.items() if self._under_way(key, turn)}
        if len(self._turns) < _AT_ONCE:
            self._turns.setdefault(existing.key, _Turn(template, time.monotonic()))
        return existing.key in self._turns

    def _under_way(self, key: ObjectKey, turn: _Turn) -> bool:
        deployment = self._deployments.get(*key)
        # One that a quota blocks starts no pod, and must not keep other teams waiting.
        if not deployment or deployment.replica_failure:
            return False
        unfinished = deployment.rolling or deployment.label(names.TEMPLATE_LABEL) != turn.template
        return unfinished and time.monotonic() - turn.began < _STUCK_SECONDS
