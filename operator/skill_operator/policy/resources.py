"""Computes the requests, limits and disk space of a revision's container."""

from skill_operator.contract.field_types import MIB, amount
from skill_operator.contract.settings import DEFAULT_CPU_LIMIT, DEFAULT_REQUESTS, Settings
from skill_operator.runner.config import DISK_BYTES

RUNNER_MEMORY = 64 * MIB
_RUNNER_DISK = 1024 * MIB


def container_resources(settings: Settings) -> dict[str, dict[str, str]]:
    asked = settings.resources
    memory = (settings.processes * amount(settings.memory_limit) + RUNNER_MEMORY) // MIB
    limits = {"cpu": DEFAULT_CPU_LIMIT, "memory": f"{memory}Mi"}
    for name, quantity in asked.requests.items():
        limits[name] = max(limits.get(name, quantity), quantity, key=amount)
    limits |= asked.limits
    requests = {
        name: min(least, limits[name], key=amount) for name, least in DEFAULT_REQUESTS.items()
    }
    return {"requests": requests | asked.requests, "limits": limits}


def disk_limit(settings: Settings) -> int:
    """Returns the bytes that one call may keep in its workspace.

    The kubelet evicts a pod at its `ephemeral-storage` limit. Calls share three quarters of such a
    limit, which leaves room for the skill, its packages, logs, and writes between two measurements.
    """
    if storage := container_resources(settings)["limits"].get("ephemeral-storage"):
        share = int(amount(storage)) * 3 // 4 // settings.processes
        return max(share // MIB, 1) * MIB
    return DISK_BYTES


def scratch_size(settings: Settings) -> str:
    """Returns a volume size for all of a pod's calls at their limit, plus a margin."""
    calls = settings.processes * disk_limit(settings) * 4 // 3
    return f"{(calls + _RUNNER_DISK) // MIB}Mi"
