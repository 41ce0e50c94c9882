"""The checks of `skillctl doctor`."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Literal, NamedTuple

import aiohttp

from skill_operator.api import names
from skill_operator.cli.clients.cluster import TokenSource, gateway_session
from skill_operator.kube import kinds
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import Object, label

_OLDEST_MINOR = 30
_PROBE = f"""
import json, socket, sys, time
from skill_operator.runner.sandbox import landlock, unenforced
try:
    for _ in range(5):  # a network plugin may take a moment to apply a policy
        socket.create_connection((sys.argv[1], {names.HTTP_PORT}), 2).close()
        time.sleep(0.6)
    blocked = False
except OSError:
    blocked = True
print(json.dumps([blocked, unenforced(), landlock.abi()]))
"""


class Finding(NamedTuple):
    verdict: Literal["ok", "warning", "error"]
    check: str
    message: str


class ClusterChecks:
    def __init__(self, client: KubeClient, operator_namespace: str, namespace: str) -> None:
        self._client, self._home, self._namespace = client, operator_namespace, namespace

    async def findings(self, probe: bool) -> AsyncIterator[Finding]:
        checks = {
            "Kubernetes": self._kubernetes,
            "CRDs": self._crds,
            "operator": self._operator,
            "policies": self._policies,
            "rights": self._rights,
            "gateway": self._gateway,
            **({"enforcement": self._enforcement} if probe else {}),
        }
        for name, check in checks.items():
            try:
                async for finding in check():
                    yield finding
            except (ApiError, aiohttp.ClientError, TimeoutError) as error:
                status = error.status if isinstance(error, ApiError) else None
                if status == 0:
                    raise
                verdict: Literal["warning", "error"] = "warning" if status == 403 else "error"
                yield Finding(verdict, name, f"cannot be checked: {str(error) or 'timed out'}")

    async def _kubernetes(self) -> AsyncIterator[Finding]:
        server = await self._client.request("GET", "/version")
        if int(server["minor"].rstrip("+")) < _OLDEST_MINOR:
            yield Finding(
                "error", "Kubernetes", f"{server['gitVersion']} is before 1.{_OLDEST_MINOR}"
            )
        else:
            yield Finding("ok", "Kubernetes", server["gitVersion"])

    async def _crds(self) -> AsyncIterator[Finding]:
        groups = (await self._client.request("GET", "/apis"))["groups"]
        if names.GROUP in (group["name"] for group in groups):
            served = (await self._client.request("GET", f"/apis/{names.API_VERSION}"))["resources"]
            yield Finding("ok", "CRDs", ", ".join(sorted({found["kind"] for found in served})))
        else:
            yield Finding("error", "CRDs", "none is installed; install the chart")

    async def _deployment(self, component: str) -> Object:
        return await self._client.request(
            "GET", kinds.DEPLOYMENT.path(self._home, f"skill-{component}")
        )

    async def _operator(self) -> AsyncIterator[Finding]:
        for component in ("controller", "gateway"):
            found = await self._deployment(component)
            ready, wanted = found["status"].get("readyReplicas", 0), found["spec"]["replicas"]
            image = found["spec"]["template"]["spec"]["containers"][0]["image"]
            verdict: Literal["ok", "warning"] = "ok" if ready >= wanted else "warning"
            yield Finding(
                verdict if ready else "error", component, f"{ready} of {wanted} ready, {image}"
            )
        theirs, ours = label(found, "app.kubernetes.io/version"), version("skill-operator")
        yield Finding(
            "ok" if theirs == ours else "warning", "versions", f"chart {theirs}, skillctl {ours}"
        )
        lease = await self._client.get(kinds.LEASE, self._home, names.LEASE)
        leader = lease["spec"].get("holderIdentity") if lease else None
        yield Finding(
            "ok" if leader else "error", "leader", leader or "no controller holds the Lease"
        )

    async def _values(self) -> Object:
        """The chart's values, as the controller receives them."""
        [container] = (await self._deployment("controller"))["spec"]["template"]["spec"][
            "containers"
        ]
        variables = {each["name"]: each.get("value") for each in container["env"]}
        return dict(json.loads(variables["SKILL_OPERATOR_CONFIG"]))

    async def _policies(self) -> AsyncIterator[Finding]:
        charted = (await self._values()).get("policies", {})
        for policy in await self._client.items(kinds.POLICY):
            name = policy["metadata"]["name"]
            if name in charted and not label(policy, names.MANAGED_LABEL):
                message = f"{name} was applied by hand and keeps the chart's out; delete it"
                yield Finding("error", "policies", message)

    async def _rights(self) -> AsyncIterator[Finding]:
        for action, namespace, verb, group, resource in (
            ("deploy skills", self._namespace, "create", "", "configmaps"),
            ("steer rollouts", self._namespace, "patch", names.GROUP, "skills"),
            ("create SkillRuns", self._namespace, "create", names.GROUP, "skillruns"),
        ):
            attributes = {
                "namespace": namespace,
                "verb": verb,
                "group": group,
                "resource": resource,
            }
            review = kinds.OWN_ACCESS_REVIEW.new({}, spec={"resourceAttributes": attributes})
            if (await self._client.create(kinds.OWN_ACCESS_REVIEW, review))["status"]["allowed"]:
                yield Finding("ok", "rights", f"you may {action} in {namespace}")
            else:
                yield Finding("warning", "rights", f"to {action}, you need to {verb} {resource}")

    async def _gateway(self) -> AsyncIterator[Finding]:
        async with gateway_session(TokenSource(self._client, self._home, None)) as gateway:
            response = await gateway.get("/v1/skills", raise_for_status=True)
            count = len((await response.json())["skills"])
        yield Finding("ok", "calls", f"the gateway accepts your token and serves {count} skills")

    async def _enforcement(self) -> AsyncIterator[Finding]:
        client = self._client
        service = await client.request("GET", kinds.SERVICE.path(self._home, names.GATEWAY_SERVICE))
        model = (await self._deployment("controller"))["spec"]["template"]["spec"]
        policy, pod = _probe_objects(self._namespace, model, service["spec"]["clusterIP"])
        policy = await client.create(kinds.NETWORK_POLICY, policy)
        try:
            owner = kinds.owner_reference(
                kinds.NETWORK_POLICY, policy["metadata"]["name"], policy["metadata"]["uid"]
            )
            pod["metadata"]["ownerReferences"] = [owner]
            pod = await client.create(kinds.POD, pod)
            async with asyncio.timeout(120):
                while pod["status"]["phase"] not in ("Succeeded", "Failed"):
                    await asyncio.sleep(0.5)
                    pod = await client.request("GET", kinds.POD.path(*kinds.key_of(pod)))
            lines = [line async for line in client.log(*kinds.key_of(pod), seconds=600)]
        finally:
            await client.delete(kinds.NETWORK_POLICY, policy)
        if pod["status"]["phase"] == "Failed":
            raise ApiError(500, f"the probe failed: {' '.join(lines[-1:])}")
        blocked, gaps, landlock = json.loads(lines[-1].partition(" ")[2])
        for gap in gaps:
            yield Finding("warning", "sandbox", gap)
        if not landlock and not (await self._values()).get("allowUnconfined"):
            refusal = "new revisions will not start on that node unless allowUnconfined is true"
            yield Finding("error", "sandbox", refusal)
        if not gaps:
            yield Finding("ok", "sandbox", "seccomp and Landlock enforce every rule on one node")
        ignored = "is ignored, so a skill with any network or RBAC grant can reach every address"
        yield Finding(
            "ok" if blocked else "warning", "NetworkPolicy", "is enforced" if blocked else ignored
        )


def _probe_objects(namespace: str, model: Object, target: str) -> tuple[Object, Object]:
    """A pod like the controller's but with no rights, and a policy that lets nothing out of it."""
    name = f"skillctl-doctor-{secrets.token_hex(3)}"
    metadata = {"namespace": namespace, "name": name, "labels": {f"{names.GROUP}/doctor": name}}
    shut_in = {"podSelector": {"matchLabels": metadata["labels"]}, "policyTypes": ["Egress"]}
    like = model["containers"][0]
    container = {field: like[field] for field in ("name", "image", "resources", "securityContext")}
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": model["securityContext"],
        "imagePullSecrets": model.get("imagePullSecrets", []),
        "containers": [container | {"command": [like["command"][0], "-c", _PROBE, target]}],
    }
    return kinds.NETWORK_POLICY.new(metadata, spec=shut_in), kinds.POD.new(
        dict(metadata), spec=spec
    )
