"""Turns the connections that a run made into the grant that it needs, for `run --learn`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from skill_operator.contract.grants.permissions import Permissions
from skill_operator.runner.network.rules import DEFAULT_PORTS, matches
from skill_operator.runner.network.traffic import address_grant


def learned_grant(declared: Permissions, lines: Iterable[Mapping[str, Any]]) -> str:
    """Returns `permissions.network` as YAML. A declared host that was used stays as it is."""
    entries: dict[str, None] = {}
    ports_of: dict[str, set[int]] = defaultdict(set)
    tokens = {(each.oauth.host, each.oauth.port) for each in declared.credentials if each.oauth}
    for line in lines:
        host, port = line.get("host"), line.get("port")
        if not host or not port or line.get("reason") == "udp" or (host, port) in tokens:
            continue
        used = [each for each in declared.hosts if matches(each.host, host) and port in each.ports]
        for grant in used:
            fields = grant.model_dump(exclude_defaults=True)
            text = yaml.safe_dump(fields, default_flow_style=True, sort_keys=False, width=1 << 20)
            entries[text.strip()] = None
        if "address" in line:
            entries[address_grant(host, line["address"], port)] = None
        elif not used:
            ports_of[host].add(port)
    for host, ports in sorted(ports_of.items()):
        listed = "" if ports <= set(DEFAULT_PORTS) else f", ports: {sorted(ports)}"
        entries[f"{{host: {host}{listed}}}"] = None
    if not entries:
        return "# This run made no connection.\npermissions:\n  network: false"
    listed = "".join(f"\n    - {entry}" for entry in entries)
    return f"# This run needed:\npermissions:\n  network:{listed}"
