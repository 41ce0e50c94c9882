"""Reads what the chart has installed: its Deployments, and the values that it was given."""

import json

from skill_operator.kube.client import KubeClient
from skill_operator.kube.kinds import DEPLOYMENT, Object


async def read_deployment(client: KubeClient, operator_namespace: str, component: str) -> Object:
    return await client.request("GET", DEPLOYMENT.path(operator_namespace, f"skill-{component}"))


async def read_values(client: KubeClient, operator_namespace: str) -> Object:
    """Returns the chart's values, as the controller receives them."""
    deployment = await read_deployment(client, operator_namespace, "controller")
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    variables = {each["name"]: each.get("value") for each in container["env"]}
    return dict(json.loads(variables["SKILL_OPERATOR_CONFIG"]))
