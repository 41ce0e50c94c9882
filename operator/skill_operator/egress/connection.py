"""One connection that the runner has handed over, and the ways in which it can go wrong."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from skill_operator.runner.network.rules import CredentialRule, HostRule
from skill_operator.runner.network.traffic import Attempt, AttemptOutcome, endpoint


class Refused(Exception):
    """The grants do not allow this. The audit gets only `reason`, and the caller the message."""

    outcome, status = AttemptOutcome.REFUSED, 403

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Failed(Refused):
    """The grants allow this, but it could not be done."""

    outcome, status = AttemptOutcome.FAILED, 502


@dataclass(frozen=True)
class HostConnection:
    host: str
    port: int
    grants: list[HostRule]
    """Those for this host and port. There is none for a mock of a skill with other grants."""
    mocks: list[dict[str, Any]] | None
    tree: str
    """Identifies the call's processes."""
    send_report: Callable[[Attempt], None]

    @property
    def endpoint(self) -> str:
        return endpoint(self.host, self.port)

    @property
    def credentials(self) -> list[CredentialRule]:
        return [grant.credential for grant in self.grants if grant.credential]

    @property
    def is_opened(self) -> bool:
        """True if the proxy reads each request, and so ends TLS itself."""
        is_limited = all(grant.is_limited for grant in self.grants)
        return is_limited or bool(self.credentials) or self.mocks is not None

    def report(self, outcome: AttemptOutcome) -> None:
        self.send_report(Attempt(self.host, self.port, outcome))

    def report_problem(self, problem: Refused) -> None:
        self.send_report(
            Attempt(self.host, self.port, problem.outcome, problem.reason, str(problem)[:1000])
        )

    def check_name(self, name: str, where: str) -> None:
        """Refuses a connection that names another host, which the same address may serve too."""
        if name.lower().removesuffix(f":{self.port}").removesuffix(".") != self.host:
            message = f"A request to {self.endpoint} was refused: its {where} names another host."
            raise Refused("other_host", message)
