"""The controller's stores. They hold metadata, hashes and statuses, and never a skill's files."""

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube import kinds
from skill_operator.kube.cached.children import (
    CachedChild,
    CachedConfigMap,
    CachedDeployment,
    CachedJob,
)
from skill_operator.kube.cached.endpoint_slice import CachedEndpointSlice
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.cached.namespace_rules import CachedClaim, CachedLimitRange, CachedQuota
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.cached.policy import CachedPolicy
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.cached.skill import CachedRecord, CachedSkill
from skill_operator.kube.store import Store

_OTHER_CHILD_KINDS = (kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING, kinds.NETWORK_POLICY)
BOUNDS = "bounds"
"""The name under which a namespace's LimitRanges and quotas are indexed."""


class Cache:
    def __init__(self) -> None:
        ours = names.MANAGED_SELECTOR
        self.skills = Store(kinds.SKILL, CachedSkill, index=lambda skill: skill.config_map)
        """Skills are indexed by the ConfigMap that they read, so that its edits find them."""
        self.runs = Store(kinds.RUN, CachedRun)
        self.policies = Store(kinds.POLICY, CachedPolicy)
        self.revisions = Store(kinds.REVISION, CachedObject, selector=ours)
        self.records = Store(kinds.RECORD, CachedRecord, selector=ours)
        self.config_maps = Store(kinds.CONFIG_MAP, CachedConfigMap)
        """It holds every ConfigMap, since a Skill may name one that has no label."""
        self.deployments = Store(kinds.DEPLOYMENT, CachedDeployment, selector=ours)
        self.jobs = Store(kinds.JOB, CachedJob, selector=ours)
        self.pods = Store(kinds.POD, CachedPod, selector=ours)
        self.api_server_endpoints = Store(
            kinds.ENDPOINT_SLICE,
            CachedEndpointSlice,
            selector="kubernetes.io/service-name=kubernetes",
        )
        self.installation = Store(
            kinds.CLUSTER_ROLE, CachedObject, selector=names.OPERATOR_SELECTOR
        )
        """The chart's ClusterRoles."""
        self.claims = Store(kinds.CLAIM, CachedClaim)
        self.quotas = Store(kinds.QUOTA, CachedQuota, index=lambda _: BOUNDS)
        self.bounds: list[Store[CachedLimitRange | CachedQuota]] = [
            Store(kinds.LIMIT_RANGE, CachedLimitRange, index=lambda _: BOUNDS),
            self.quotas,
        ]
        self.surroundings: list[Store[CachedObject]] = [
            self.installation,
            self.claims,
            *self.bounds,
        ]
        """The stores of what others make, and a skill's children depend on."""

        children: list[Store[CachedChild]] = [self.deployments, self.config_maps]
        children += [Store(kind, CachedChild, selector=ours) for kind in _OTHER_CHILD_KINDS]
        self.children = {store.kind.name: store for store in children}
        """The stores of the kinds that are made for a revision, by the name of the kind."""
        self.skill_parts: list[Store[CachedObject]] = [
            self.revisions,
            self.records,
            self.pods,
            self.jobs,
            *children,
        ]
        """The stores of all that Kubernetes and the controller make for a skill."""

    def unfinished_runs(self, skill: ObjectKey) -> list[CachedRun]:
        return [run for run in self.runs.of(skill) if not run.status.finished]

    def skills_in(self, namespace: str) -> list[ObjectKey]:
        """Returns the keys of a namespace's Skills. An empty name stands for every namespace."""
        return [skill.key for skill in self.skills if namespace in ("", skill.key.namespace)]
