"""Turns the connections that a run made into the grant that it needs, for `run --learn`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from skill_operator.contract.grants.permissions import Permissions
from skill_operator.policy.connections import host_rule
from skill_operator.runner.network.rules import HostRule, matches, ports_to_grant
from skill_operator.runner.network.traffic import address_grant


def learned_grant(declared: Permissions, lines: Iterable[Mapping[str, Any]]) -> str:
    """Returns `permissions.network` as YAML. A declared host that was used stays as it is."""
    entries: list[str] = []
    ports_of: dict[str, set[int]] = defaultdict(set)
    tokens = {(each.oauth.host, each.oauth.port) for each in declared.credentials if each.oauth}
    for line in lines:
        host, port = line.get("host"), line.get("port")
        if not host or not port or line.get("reason") == "udp":
            continue
        used = [each for each in declared.hosts if matches(each.host, host) and port in each.ports]
        if "address" in line:
            entries.append(address_grant(host, line["address"], port))
        elif used:
            entries += [host_rule(each).as_written() for each in used]
        elif (host, port) not in tokens:
            ports_of[host].add(port)
    for host, ports in sorted(ports_of.items()):
        entries.append(HostRule(host, ports_to_grant(ports)).as_written())
    if not entries:
        return "# This run made no connection.\npermissions:\n  network: false"
    listed = "".join(f"\n    - {entry}" for entry in dict.fromkeys(entries))
    return f"# This run needed:\npermissions:\n  network:{listed}"
