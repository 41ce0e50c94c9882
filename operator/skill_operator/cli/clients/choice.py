"""Connects to the gateway that a command's options choose: a cluster's, a server's or its own."""

import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from skill_operator.api import defaults

if TYPE_CHECKING:
    from skill_operator.cli.clients.gateway import GatewayClient

T = TypeVar("T")

_WITHOUT_CLUSTER = (
    "Without a cluster, give `workspace` --local or --server, `call` --server, and `run` a folder."
)


@dataclass(frozen=True)
class GatewayChoice:
    server: str | None = None
    local: bool = False
    """Use this user's workspaces on this computer, with no server."""
    namespace: str | None = None
    account: str | None = None
    context: str | None = None
    operator_namespace: str = defaults.OPERATOR_NAMESPACE

    def run(self, work: "Callable[[GatewayClient, str], Awaitable[T]]") -> T:
        """Runs `work` with a client and the user's namespace. A Failure ends the command."""
        from skill_operator.cli.clients.gateway import with_server_client

        if self.local:
            from skill_operator.cli.clients.private_gateway import with_private_gateway

            return with_private_gateway(lambda gateway: work(gateway, defaults.NAMESPACE))
        if self.server:
            return with_server_client(
                lambda gateway: work(gateway, defaults.NAMESPACE), self.server
            )
        from skill_operator.cli.clients.cluster import with_gateway_client

        return with_gateway_client(
            work,
            context=self.context,
            namespace=self.namespace,
            operator_namespace=self.operator_namespace,
            account=self.account,
            advice=_WITHOUT_CLUSTER,
        )

    def command(self, *words: str) -> str:
        """Returns a command for the user to paste, which reaches the same workspaces."""
        if self.local or self.server:
            chosen = ["--local"] if self.local else ["--server", str(self.server)]
            return shlex.join(["skillctl", *words, *chosen])
        is_usual = self.operator_namespace == defaults.OPERATOR_NAMESPACE
        options = {
            "--context": self.context,
            "--operator-namespace": None if is_usual else self.operator_namespace,
            "--service-account": self.account,
            "--namespace": self.account and self.namespace,
        }
        chosen = [word for flag, value in options.items() if value for word in (flag, value)]
        return shlex.join(["skillctl", *words, *chosen])
