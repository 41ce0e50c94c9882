"""Holds skills and their callers to their tokens for an hour, at one gateway."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skill_operator.models.errors import ModelApiError
from skill_operator.models.user import ModelUser

_PERIOD_SECONDS = 300
_PERIODS = 13
"""The current period and twelve whole ones, so that a token counts for at least an hour."""
MAX_ACCOUNTS = 5000
"""How many accounts one period keeps. A skill's further callers then share one."""
_NO_RETRY = {"X-Should-Retry": "false"}
"""OpenAI's clients otherwise repeat every request that gets a 429."""


class _Account(NamedTuple):
    skill_id: str
    caller: str | None
    """None for the skill's own account, and empty for the one that further callers share."""

    @property
    def shared(self) -> "_Account":
        return self if self.caller is None else self._replace(caller="")


class TokenLedger:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._periods: dict[int, Counter[_Account]] = {}
        self._reserved: Counter[_Account] = Counter()

    @contextlib.contextmanager
    def reserving(self, user: ModelUser, tokens: int) -> Iterator[None]:
        """Admits a request if no cap is reached yet, and otherwise raises ModelApiError.

        The tokens count while the block lasts, so that parallel requests cannot all slip in.
        """
        caps = _caps(user)
        for account, cap in caps.items():
            self._check(account, cap)
        reservation = Counter(dict.fromkeys(caps, tokens))
        self._reserved += reservation
        try:
            yield
        finally:
            self._reserved -= reservation

    def charge(self, user: ModelUser, tokens: int) -> None:
        self._forget_old_periods()
        period = self._periods.setdefault(int(self._clock() // _PERIOD_SECONDS), Counter())
        for account in _caps(user):
            has_room = account in period or len(period) < MAX_ACCOUNTS
            period[account if has_room else account.shared] += tokens

    def _forget_old_periods(self) -> None:
        current = self._clock() // _PERIOD_SECONDS
        self._periods = {n: used for n, used in self._periods.items() if n > current - _PERIODS}

    def _check(self, account: _Account, cap: int) -> None:
        self._forget_old_periods()
        whose = "This skill" if account.caller is None else "This caller of the skill"
        used = 0
        for number, period in reversed(self._periods.items()):
            used += period.get(account, period[account.shared])
            if used >= cap:
                seconds = math.ceil((number + _PERIODS) * _PERIOD_SECONDS - self._clock())
                raise _cap_reached(whose, cap, {"Retry-After": str(seconds)} | _NO_RETRY)
        if used + self._reserved[account] >= cap:
            raise _cap_reached(whose, cap, {"Retry-After": "1"} if cap else _NO_RETRY)


def _caps(user: ModelUser) -> dict[_Account, int]:
    caps = user.access.tokens_per_hour
    stated = {None: caps.skill, user.caller: caps.caller}
    return {_Account(user.skill_id, who): cap for who, cap in stated.items() if cap is not None}


def _cap_reached(whose: str, cap: int, headers: dict[str, str]) -> ModelApiError:
    message = (
        f"{whose} has reached its cap of {cap} tokens an hour. "
        "Wait, or have tokensPerHour raised in its SkillPolicy."
    )
    return ModelApiError(429, "token_cap_reached", message, headers=headers)
