"""Joins the parts that make a revision's connections, and gives each process tree its own."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import trust
from .dialer import Dialer
from .dns.resolver import Resolver
from .poller import Poller
from .proxy_link import ProxyLink
from .rules import API_HOST, API_PORT, Rules
from .sockets import Shared, Sockets
from .traffic import Attempt, CallTraffic

_CONNECTING_THREADS = 256


class Network:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        poller, resolver = Poller(), Resolver(rules)
        self._proxy = ProxyLink(rules.proxy_address, poller, self._take_report)
        threads = ThreadPoolExecutor(_CONNECTING_THREADS)
        self._shared = Shared(resolver, Dialer(rules, resolver, self._proxy), poller, threads)
        self._trees: dict[str, Sockets] = {}

    def variables(self, certificates: Path, inherited: Mapping[str, str]) -> dict[str, str]:
        """Waits for the proxy, and returns what calls need for it: trust, and the placeholders."""
        if not self.rules.proxy:
            return {}
        while True:
            try:
                self._proxy.open()
                break
            except OSError:  # it starts beside the runner, and the pod's status says if it cannot
                time.sleep(0.01)
        own = trust.of_the_image(inherited) if self.rules.gateway else ""
        placeholders = {each.env: each.placeholder for each in self.rules.credentials if each.env}
        return trust.write(certificates, self._proxy.certificates + own) | placeholders

    def api_variables(self, taken: set[str]) -> dict[str, str]:
        """Returns the addresses of skills and models. A skill with an OpenAI key keeps to that."""
        api = f"http://{API_HOST}:{API_PORT}"
        variables = {"SKILL_API": api} if self.rules.skills else {}
        models = {"OPENAI_BASE_URL": f"{api}/openai/v1", "OPENAI_API_KEY": "not-a-key"}
        return variables | (models if self.rules.models and taken.isdisjoint(models) else {})

    def traffic(self, request_id: str | None, mocks: list[Any] | None = None) -> CallTraffic:
        labels = {"skill": self.rules.skill, "revision": self.rules.revision}
        return CallTraffic({**labels, "request_id": request_id}, mocks)

    def sockets(self, traffic: CallTraffic | None) -> Sockets:
        """Returns the sockets of a new process tree. Without `traffic` it works for no call."""

        def forget() -> None:
            self.take_reports()
            del self._trees[sockets.id]

        sockets = Sockets(self._shared, traffic or self.traffic(None), forget)
        self._trees[sockets.id] = sockets
        return sockets

    def take_reports(self) -> None:
        """Records all that the proxy has reported so far."""
        self._proxy.take_reports()

    def _take_report(self, tree: str, labels: Any, attempt: Attempt) -> None:
        sockets = self._trees.get(tree)
        (sockets.traffic if sockets else CallTraffic(labels)).record(attempt)
