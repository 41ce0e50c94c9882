"""Runs one short-lived pod behind a NetworkPolicy, to learn what the cluster enforces."""

import asyncio
import json
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skill_operator.api import names
from skill_operator.cli.commands.doctor.chart import read_deployment
from skill_operator.kube import kinds
from skill_operator.kube.cached.metadata import Metadata
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import Object

_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class ProbeResult:
    network_policy_enforced: bool
    sandbox_gaps: list[str]
    has_landlock: bool

    @classmethod
    def parse(cls, output: str) -> Self:
        blocked, gaps, landlock_abi = json.loads(output)
        return cls(blocked, gaps, bool(landlock_abi))


def probe_command(python: str, host: str, port: int) -> list[str]:
    source = Path(__file__).with_name("probe_program.py").read_text("utf-8")
    return [python, "-c", source, host, str(port)]


async def run_probe(client: KubeClient, operator_namespace: str, namespace: str) -> ProbeResult:
    """Runs the probe in `namespace`, where it tries to reach the gateway, and removes it again."""
    service_path = kinds.SERVICE.path(operator_namespace, names.GATEWAY_SERVICE)
    gateway_ip = (await client.request("GET", service_path))["spec"]["clusterIP"]
    controller = await read_deployment(client, operator_namespace, "controller")

    name = f"skillctl-doctor-{secrets.token_hex(3)}"
    metadata = {"namespace": namespace, "name": name, "labels": {f"{names.GROUP}/doctor": name}}
    no_egress = {"podSelector": {"matchLabels": metadata["labels"]}, "policyTypes": ["Egress"]}
    policy = kinds.NETWORK_POLICY.new(metadata, spec=no_egress)
    policy = await client.create(kinds.NETWORK_POLICY, policy)
    try:
        # The policy owns the pod, so that deleting it deletes both.
        owner = kinds.owner_reference(kinds.NETWORK_POLICY, name, policy["metadata"]["uid"])
        spec = _pod_spec(controller["spec"]["template"]["spec"], gateway_ip)
        pod = kinds.POD.new({**metadata, "ownerReferences": [owner]}, spec=spec)
        pod = await client.create(kinds.POD, pod)
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while pod["status"]["phase"] not in ("Succeeded", "Failed"):
                await asyncio.sleep(0.5)
                pod = await client.request("GET", kinds.POD.path(namespace, name))
        lines = [line async for line in client.log(namespace, name, seconds=600)]
    finally:
        await client.delete(kinds.NETWORK_POLICY, Metadata.parse(policy))

    last_line = lines[-1] if lines else ""
    if pod["status"]["phase"] == "Failed":
        raise ApiError(500, f"the probe failed: {last_line}")
    _timestamp, _, output = last_line.partition(" ")
    return ProbeResult.parse(output)


def _pod_spec(controller_spec: Object, gateway_ip: str) -> Object:
    """Builds a pod like the controller's, but with no rights."""
    original = controller_spec["containers"][0]
    container = {name: original[name] for name in ("name", "image", "resources", "securityContext")}
    container["command"] = probe_command(original["command"][0], gateway_ip, names.HTTP_PORT)
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": controller_spec["securityContext"],
        "imagePullSecrets": controller_spec.get("imagePullSecrets", []),
        "containers": [container],
    }
