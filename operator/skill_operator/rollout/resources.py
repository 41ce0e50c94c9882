"""The requests and limits of a revision's container, with the defaults filled in."""

from skill_operator.contract.settings import MIB, Settings, amount

RUNNER_MEMORY = 64 * MIB
_REQUESTS = {"cpu": "10m", "memory": "64Mi"}


def container_resources(settings: Settings) -> dict[str, dict[str, str]]:
    asked = settings.resources
    memory = (settings.processes * amount(settings.memory_limit) + RUNNER_MEMORY) // MIB
    limits = {"cpu": "2", "memory": f"{memory}Mi"}
    for name, quantity in asked.requests.items():
        limits[name] = max(limits.get(name, quantity), quantity, key=amount)
    limits |= asked.limits
    requests = {name: min(least, limits[name], key=amount) for name, least in _REQUESTS.items()}
    return {"requests": requests | asked.requests, "limits": limits}
