"""Names the kinds of object that the operator touches, and reads their metadata as it is sent."""

import hashlib
import json
import sys
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from skill_operator.api.names import API_VERSION
from skill_operator.base.object_key import ObjectKey

Object = dict[str, Any]
"""An object, or a part of one, as the API server sends and takes it."""


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis/" if "/" in self.api_version else "/api/"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        return f"{root}{self.api_version}{scope}/{self.plural}/{quote(name, safe='')}".rstrip("/")

    def scopes(self, namespaces: list[str]) -> list[str]:
        """Returns where to watch this kind. An empty name, or no name, means the whole cluster."""
        return namespaces if namespaces and self.namespaced else [""]

    def new(self, metadata: Object, **parts: object) -> Object:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **parts}


SKILL = Kind(API_VERSION, "Skill", "skills")
REVISION = Kind(API_VERSION, "SkillRevision", "skillrevisions")
RECORD = Kind(API_VERSION, "SkillRecord", "skillrecords")
RUN = Kind(API_VERSION, "SkillRun", "skillruns")
POLICY = Kind(API_VERSION, "SkillPolicy", "skillpolicies", namespaced=False)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
EVENT = Kind("v1", "Event", "events")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role", "roles")
ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
CLUSTER_ROLE = Kind(ROLE.api_version, "ClusterRole", "clusterroles", namespaced=False)
TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews")
ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
OWN_ACCESS_REVIEW = Kind(
    ACCESS_REVIEW.api_version, "SelfSubjectAccessReview", "selfsubjectaccessreviews"
)


def key_of(body: Object) -> ObjectKey:
    metadata = body["metadata"]
    return ObjectKey(sys.intern(metadata.get("namespace", "")), metadata["name"])


def label(body: Object, name: str) -> str | None:
    value: str | None = (body["metadata"].get("labels") or {}).get(name)
    return value


def annotation(body: Object, name: str) -> str | None:
    value: str | None = (body["metadata"].get("annotations") or {}).get(name)
    return value


def version_of(body: Object) -> int:
    return int(body["metadata"]["resourceVersion"])


def owner_reference(kind: Kind, name: str, uid: str) -> Object:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "name": name,
        "uid": uid,
        "controller": True,
    }


UNTRACKED: Object = {"managedFields": [{}]}
"""In a patch's metadata, this ends the tracking of which client set each field. For an object that
only the controller writes, that tracking is a third of its size and of the cost of each write."""


def fingerprint(value: object) -> str:
    """Returns a short hash of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
