"""Every label, annotation and object name that the operator reads or writes."""

import hashlib

from skill_operator.runner import config as runner_config

GROUP = "skill-operator.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

SKILL_LABEL = f"{GROUP}/skill"
REVISION_LABEL = f"{GROUP}/revision"
RUN_LABEL = f"{GROUP}/run"
# A revision's code ConfigMap has this in place of SKILL_LABEL, which would generate a Skill.
CODE_LABEL = f"{GROUP}/code-of"
TEMPLATE_LABEL = f"{GROUP}/template"
WARM_LABEL = f"{GROUP}/warm"
"""Marks a pod of a warm pool, also once it is claimed. The value is a hash of its spec."""
API_SERVER_LABEL = f"{GROUP}/api-server"
"""Marks the pods that may call the API server, for the chart's Cilium policy."""
CLAIM_LABEL_PREFIX = f"{GROUP}/claim-"
"""Marks the pods that mount a ReadWriteOnce claim, so that they can be kept on one node."""
MANAGED_LABEL = f"{GROUP}/managed"
MANAGED_SELECTOR = f"{MANAGED_LABEL}=true"

# Users write these.
PATHS_ANNOTATION = f"{GROUP}/paths"
SETTINGS_ANNOTATION = f"{GROUP}/settings"
COMMAND_ANNOTATION = f"{GROUP}/command"
DISABLED_ANNOTATION = f"{GROUP}/disabled"
COMMANDED_BY_ANNOTATION = f"{GROUP}/commanded-by"
"""An admission policy lets users write only their own names here."""
COMMIT_ANNOTATION = f"{GROUP}/commit"
PROBLEM_ANNOTATION = f"{GROUP}/problem"
"""Says why a ConfigMap lacks its skill's files. A skills repository's chart writes it."""
# The controller writes these.
GENERATED_ANNOTATION = f"{GROUP}/generated"
STATE_ANNOTATION = f"{GROUP}/rollout"
LOCK_ANNOTATION = f"{GROUP}/lock"
PROVENANCE_ANNOTATION = f"{GROUP}/provenance"

AUDIENCE = "skill-operator"
KEY_SECRET = "skill-operator-key"
LEASE = "skill-controller"
GATEWAY_SERVICE = "skill-gateway"
PACKAGES_SERVICE = "skill-packages"
GATEWAY_LABELS = {
    "app.kubernetes.io/name": "skill-operator",
    "app.kubernetes.io/component": "gateway",
}
OPERATOR_SELECTOR = "app.kubernetes.io/name=skill-operator"
GATEWAY_SELECTOR = ",".join(f"{name}={value}" for name, value in GATEWAY_LABELS.items())
CONTROLLER_LABELS = GATEWAY_LABELS | {"app.kubernetes.io/component": "controller"}
CALLER_ACCOUNT = "skill-caller"
"""The chart's may call every skill. Each namespace that has skills has one for its own."""
TOKEN_HEADER = "X-Skill-Token"
"""Holds a caller's token behind the API server's proxy, which keeps `Authorization` to itself."""
INSTALLATION_ROLE = "skill-controller-cluster"
"""A ClusterRole that lasts as long as the release. What it owns goes when that is uninstalled."""
PROXY_CONTAINER = "proxy"
SHARED_NAME = "skill-sandbox"
"""The ServiceAccount and the NetworkPolicy that a namespace's unprivileged skills share."""

HTTP_PORT = runner_config.PORT
"""A runner takes calls on this port, and so do the gateway and, by default, `serve`."""
METRICS_PORT = 9090
PACKAGES_PORT = 9091


def derived_name(skill: str, identity: str, length: int = 10) -> str:
    """Returns a name that starts with the skill's, and leaves room for a pod's suffixes."""
    suffix = hashlib.sha256(f"{skill}/{identity}".encode()).hexdigest()[:length]
    return f"{skill[: 51 - length].rstrip('-')}-{suffix}"
