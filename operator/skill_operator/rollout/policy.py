"""Whether a revision asks for more than its namespace may have."""

from dataclasses import dataclass, field

from skill_operator.contract.settings import MIB, Live, Settings, amount

RUNNER_MEMORY = 64 * MIB


@dataclass(frozen=True)
class Ceiling:
    namespace: str
    max_resources: dict[str, str] = field(default_factory=dict)
    reserved: bool = False
    """No skill may run in this namespace."""


def container_resources(settings: Settings) -> dict[str, dict[str, str]]:
    """The requests and limits of a revision's container, with the defaults filled in."""
    asked = settings.resources
    slots = 1 if settings.mode == "job" else settings.slots
    memory = (slots * amount(settings.memory_limit) + RUNNER_MEMORY) // MIB
    limits = {"cpu": "2", "memory": f"{memory}Mi"}
    for name, quantity in asked.requests.items():
        limits[name] = max(limits.get(name, quantity), quantity, key=amount)
    limits |= asked.limits
    floor = {"cpu": "10m", "memory": "64Mi"}
    requests = {name: min(floor[name], limits[name], key=amount) for name in floor}
    return {"requests": requests | asked.requests, "limits": limits}


def missing_grants(settings: Settings, live: Live, ceiling: Ceiling) -> list[str]:
    if ceiling.reserved:
        return [f"no skill may run in the namespace {ceiling.namespace}"]
    permissions = settings.permissions
    asked = {
        "network": permissions.network,
        "RBAC rules": permissions.kubernetes,
        "Secrets": permissions.secrets,
        "volumes": permissions.volumes,
        "a ServiceAccount": settings.service_account,
        "an image": settings.image,
        "named permissions": settings.required_permissions,
    }
    return [what for what, value in asked.items() if value] + [
        f"{name}: {quantity}, where the most is {most}"
        for name, quantity in container_resources(settings)["limits"].items()
        if amount(quantity) > amount(most := ceiling.max_resources.get(name, "0"))
    ]
