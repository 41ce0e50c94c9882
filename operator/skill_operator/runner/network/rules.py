"""Where a revision may connect. Its runner and its proxy both get this as `--network`.

It is apart from `runner.json`, because it also follows the policies and the platform.
"""

import json
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

DEFAULT_PORTS = [80, 443]
WEBSOCKET = "WEBSOCKET"
"""Counts as a method of its own. It begins as a GET, but can then send anything."""
API_HOST, API_PORT = "127.0.0.77", 7077
"""The address in `SKILL_API`. Nothing listens there: the runner takes each connection itself."""
OAUTH_KEYS = ("client_id", "client_secret")


def matches(pattern: str, host: str) -> bool:
    """Says whether a host is the pattern or, for `*.example.org`, is at any depth below it."""
    return host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern


def ports_to_grant(used: Collection[int]) -> list[int]:
    """Returns the default, which need not be written, if that has all these ports."""
    return DEFAULT_PORTS if set(used) <= set(DEFAULT_PORTS) else sorted(used)


@dataclass(frozen=True)
class CredentialRule:
    secret: str
    key: str | None = None
    env: str | None = None
    placeholder: str = ""
    header: str | None = None
    query: str | None = None
    token_url: str | None = None  # set for OAuth, which has no key, variable or placeholder
    scopes: list[str] = field(default_factory=list)
    audience: str | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys of the Secret that the proxy reads."""
        return (self.key,) if self.key else OAUTH_KEYS

    @property
    def variables(self) -> dict[str, str]:
        """The variable of --env-file that stands in for each of those keys."""
        prefix = re.sub(r"\W", "_", self.secret)
        return {key: self.env or f"{prefix}_{key}".upper() for key in self.keys}


@dataclass(frozen=True)
class HostRule:
    host: str
    ports: list[int]
    methods: list[str] = field(default_factory=list)  # as for paths, none means all
    paths: list[str] = field(default_factory=list)
    credential: CredentialRule | None = None

    @property
    def is_limited(self) -> bool:
        """True if it allows only some requests."""
        return bool(self.methods or self.paths)

    def as_written(self) -> str:
        """Returns the rule as an entry of `permissions.network`."""
        fields = asdict(self)
        if self.ports == DEFAULT_PORTS:
            del fields["ports"]
        if credential := fields["credential"]:
            del credential["placeholder"]
            oauth = {name: credential.pop(name) for name in ("token_url", "scopes", "audience")}
            credential["oauth"] = oauth["token_url"] and oauth
        return _flow_yaml(fields)


@dataclass(frozen=True)
class PeerRule:
    ports: list[int]
    cidr: str | None = None
    ticket: str | None = None  # for pods of the cluster; a gateway gives their addresses for it

    def has_port(self, port: int) -> bool:
        return not self.ports or port in self.ports


class ConnectTo(NamedTuple):
    """One `--connect-to`. As in curl, an empty part matches anything, or changes nothing."""

    host: str
    port: int
    to_host: str
    to_port: int


@dataclass(frozen=True)
class Rules:
    skill: str
    revision: str
    hosts: list[HostRule] = field(default_factory=list)
    peers: list[PeerRule] = field(default_factory=list)  # all that it may dial by address
    api_server: bool = False
    skills: bool = False  # it calls other skills
    models: bool = False  # its OpenAI clients are sent to the platform's models
    any_host: bool = False  # for `skillctl run --learn`
    # An address that is not public must be in one of these too. Only the first counts for hosts.
    policy_peers: list[PeerRule] = field(default_factory=list)
    with_internet: list[PeerRule] = field(default_factory=list)
    cluster_cidrs: list[str] = field(default_factory=list)
    gateway: str | None = None  # its host and port, which only a pod has
    proxy: str | None = None  # the path of the proxy's socket, or an abstract name after `@`
    ca_certificates: str = ""  # trusted beside the system's
    connect_to: list[ConnectTo] = field(default_factory=list)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        fields["hosts"] = list(map(_host_rule, fields["hosts"]))
        for name in ("peers", "policy_peers", "with_internet"):
            fields[name] = [PeerRule(**each) for each in fields[name]]
        fields["connect_to"] = [ConnectTo(*each) for each in fields["connect_to"]]
        return cls(**fields)

    def to_json(self) -> str:
        # Kubernetes would expand `$(NAME)` in a container's arguments.
        return json.dumps(asdict(self), separators=(",", ":")).replace("$", "\\u0024")

    @property
    def dials_addresses(self) -> bool:
        """True if it has a grant other than for hosts, and so needs real answers from DNS."""
        return bool(self.peers) or self.api_server

    @property
    def proxy_address(self) -> str:
        path = self.proxy or ""
        return f"\0{path[1:]}" if path.startswith("@") else path

    @property
    def credentials(self) -> list[CredentialRule]:
        return [rule.credential for rule in self.hosts if rule.credential]

    def for_host(self, host: str, port: int) -> list[HostRule]:
        found = [rule for rule in self.hosts if matches(rule.host, host) and port in rule.ports]
        return found or ([HostRule(host, [port])] if self.any_host else [])

    def names(self, host: str) -> bool:
        """Says whether a grant or a `--connect-to` is for this host, on any port."""
        redirected = any(each.host in ("", host) for each in self.connect_to)
        return self.any_host or redirected or any(matches(rule.host, host) for rule in self.hosts)

    def wanted_for(self, host: str, port: int) -> HostRule:
        """Returns a rule for this port, with the limits and the credential that the host has."""
        known = next((rule for rule in self.hosts if matches(rule.host, host)), HostRule(host, []))
        return replace(known, host=host, ports=ports_to_grant([port]))

    def redirect(self, host: str, port: int) -> tuple[str, int] | None:
        for each in self.connect_to:
            if each.host in ("", host) and each.port in (0, port):
                return each.to_host or host, each.to_port or port
        return None


def _flow_yaml(value: object) -> str:
    """Writes a value on one line, without the keys whose values are empty."""
    if isinstance(value, dict):
        pairs = (f"{name}: {_flow_yaml(each)}" for name, each in value.items() if each)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow_yaml, value)) + "]"
    return (
        value if isinstance(value, str) and re.fullmatch(r"\w[-\w.]*", value) else json.dumps(value)
    )


def _host_rule(fields: dict[str, Any]) -> HostRule:
    fields["credential"] = fields["credential"] and CredentialRule(**fields["credential"])
    return HostRule(**fields)
