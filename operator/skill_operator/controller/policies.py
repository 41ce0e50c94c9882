"""Reads SkillPolicies, and writes those that the chart's values describe.

Helm cannot write them itself: their kind does not exist yet when a first release is checked.
"""

import logging

from pydantic import ValidationError

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.policy import SkillPolicySpec
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from skill_operator.controller.resources.metadata import MANAGED
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import POLICY, Object, key_of, label
from skill_operator.kube.store import Store, slim
from skill_operator.policy.grants import Ceiling, ceiling_for

log = logging.getLogger(__name__)


def slim_policy(body: Object) -> Object:
    try:
        return slim(body, spec=SkillPolicySpec.model_validate(body["spec"], extra="ignore"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        fault = f"the SkillPolicy {key_of(body).name} is invalid and grants nothing ({cause})"
        log.error("%s", fault)
        return slim(body, spec=None, invalid=(body["spec"].get("namespaces", []), fault))


def ceiling(policies: Store, platform: Platform, namespace: str) -> Ceiling:
    return ceiling_for(
        namespace,
        [policy["spec"] for policy in policies if policy["spec"]],
        max_resources=platform.max_resources,
        operator_namespace=platform.namespace,
        cluster_cidrs=platform.cluster_cidrs,
        invalid=[policy["invalid"] for policy in policies if not policy["spec"]],
    )


async def keep_chart_policies(client: KubeClient, policies: Store, platform: Platform) -> None:
    queue, everything = WorkQueue(), ObjectKey("", "policies")
    policies.listeners.append(lambda _: queue.add(everything))
    queue.add(everything)
    await queue.run(lambda _: write_chart_policies(client, policies, platform), workers=1)


async def write_chart_policies(client: KubeClient, policies: Store, platform: Platform) -> None:
    """Writes all that it can, and then raises the first failure."""
    managed = {key_of(found).name for found in policies if label(found, names.MANAGED_LABEL)}
    failures = []
    for name in sorted(managed | platform.policies.keys()):
        try:
            await _write(client, policies, name, platform.policies.get(name))
        except ApiError as error:
            failures.append(error)
    if failures:
        raise failures[0]


async def _write(
    client: KubeClient, policies: Store, name: str, spec: SkillPolicySpec | None
) -> None:
    existing = policies.get("", name)
    if not spec:
        if existing:
            await client.delete(POLICY, existing)
            policies.remove(existing)
    elif not existing:
        body = POLICY.new({"name": name, "labels": MANAGED}, spec=spec.to_json())
        policies.put(await client.create(POLICY, body))
    elif not label(existing, names.MANAGED_LABEL):
        log.error("the SkillPolicy %s is not the chart's, so the chart's is not written", name)
    elif existing["spec"] != spec:
        patch = [{"op": "add", "path": "/spec", "value": spec.to_json()}]
        policies.put(await client.patch(POLICY, "", name, patch))
