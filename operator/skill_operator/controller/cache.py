"""What the controller remembers of the cluster: identities and fingerprints, never file bodies."""

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.policies import slim_policy
from skill_operator.controller.workloads.cluster_addresses import AddressFinder
from skill_operator.kube import kinds
from skill_operator.kube.cached.pod import slim_pod
from skill_operator.kube.cached.run import run_store
from skill_operator.kube.kinds import Object, fingerprint, key_of, label
from skill_operator.kube.store import Store, skill_of, slim

OWNED_PARTS = ("spec", "rules", "subjects", "roleRef", "automountServiceAccountToken")
"""The fields of a child in which a hand edit is reverted."""


def content_print(body: Object) -> str:
    metadata = slim(body)["metadata"]
    parts = [body.get(part) for part in OWNED_PARTS]
    return fingerprint([parts, metadata.get("labels"), metadata.get("ownerReferences")])


def _slim_child(body: Object) -> Object:
    return slim(body, print=content_print(body))


def _slim_deployment(body: Object) -> Object:
    status, replicas = body.get("status", {}), body["spec"]["replicas"]
    blocked = [c["message"] for c in status.get("conditions", []) if c["type"] == "ReplicaFailure"]
    seen = status.get("observedGeneration") == body["metadata"]["generation"]
    counts = {status.get(count, 0) for count in ("replicas", "updatedReplicas", "readyReplicas")}
    rolling = not seen or counts != {replicas}
    return _slim_child(body) | {
        "replicas": replicas,
        "blocked": "".join(blocked),
        "rolling": rolling,
    }


def _slim_job(body: Object) -> Object:
    return slim(body, failed=bool(body.get("status", {}).get("failed")))


def _slim_skill(body: Object) -> Object:
    source = body["spec"]["source"]
    spec = body["spec"] | {"source": {"files": {}} if "files" in source else source}
    return slim(body, spec=spec, status=body.get("status", {}))


def referenced_config_map(skill: Object) -> str | None:
    name: str | None = skill["spec"]["source"].get("configMapRef", {}).get("name")
    return name


class Cache:
    def __init__(self) -> None:
        ours = names.MANAGED_SELECTOR
        # Grouped by the ConfigMap that they read, so that its edits find them.
        self.skills = Store(kinds.SKILL, shrink=_slim_skill, skill=referenced_config_map)
        self.revisions = Store(kinds.REVISION, selector=ours)
        self.records = Store(
            kinds.RECORD, selector=ours, shrink=lambda body: slim(body, spec=body["spec"])
        )
        # All of them, since a Skill may name one that has no label.
        self.config_maps = Store(
            kinds.CONFIG_MAP,
            shrink=_slim_child,
            skill=lambda body: label(body, names.CODE_LABEL) or skill_of(body),
        )
        self.policies = Store(kinds.POLICY, shrink=slim_policy)
        self.runs = run_store()
        self.jobs = Store(kinds.JOB, selector=ours, shrink=_slim_job)
        self.address_finder = AddressFinder()
        self.pods = Store(kinds.POD, selector=ours, shrink=slim_pod)
        self.deployments = Store(kinds.DEPLOYMENT, selector=ours, shrink=_slim_deployment)
        plain = (kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING, kinds.NETWORK_POLICY)
        self.children = {
            store.kind.name: store
            for store in (
                self.deployments,
                self.config_maps,
                *(Store(kind, selector=ours, shrink=_slim_child) for kind in plain),
            )
        }
        self.by_metadata = [self.config_maps, self.revisions]
        """These hold files, so only their metadata is watched."""
        self.stores = [
            self.skills,
            self.revisions,
            self.policies,
            self.pods,
            self.runs,
            self.jobs,
            *self.children.values(),
        ]

    def unfinished_runs(self, skill: ObjectKey) -> list[Object]:
        return [run for run in self.runs.of(skill) if not run["status"].finished]

    def skills_in(self, namespace: str) -> list[ObjectKey]:
        return [key for key in map(key_of, self.skills) if namespace in ("", key.namespace)]
