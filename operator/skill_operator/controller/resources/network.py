"""NetworkPolicies. They add up: one shuts every skill pod in, and a revision's own lets it out."""

from skill_operator.api import names
from skill_operator.controller.resources.metadata import MANAGED, shared_metadata
from skill_operator.kube.kinds import NETWORK_POLICY, Object


def _pods(namespace: str, labels: dict[str, str]) -> Object:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "podSelector": {"matchLabels": labels},
    }


def shared_policy(namespace: str, operator_namespace: str) -> Object:
    callers = [
        _pods(operator_namespace, labels)
        for labels in (names.GATEWAY_LABELS, names.CONTROLLER_LABELS)
    ]
    spec = {
        "podSelector": {"matchLabels": MANAGED},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": callers, "ports": [{"protocol": "TCP", "port": names.HTTP_PORT}]}],
    }
    return NETWORK_POLICY.new(shared_metadata(namespace), spec=spec)
