"""Defines a finding, which is one line of what `skillctl doctor` reports."""

from typing import Literal, NamedTuple

import aiohttp

from skill_operator.base.errors import Failure
from skill_operator.cli.clients.gateway import failure_message
from skill_operator.kube.client import ApiError

Verdict = Literal["ok", "warning", "error"]

CHECK_ERRORS = (ApiError, Failure, aiohttp.ClientError, TimeoutError)
"""These errors end one check, and let the others go on."""


class Finding(NamedTuple):
    verdict: Verdict
    check: str
    message: str


def not_checked(verdict: Verdict, check: str, error: Exception) -> Finding:
    cause = failure_message(error) if isinstance(error, Failure) else str(error)
    return Finding(verdict, check, f"cannot be checked: {cause or 'timed out'}")
