"""Tokens count against a cap for an hour, in bounded memory."""

from dataclasses import replace

from skill_operator.api.models import ModelAccess, TokenCaps
from skill_operator.models import caps
from skill_operator.models.errors import ModelApiError
from tests.harness.model_relay import USER


def user(name="ann", **limits):
    return replace(USER, caller=name, access=ModelAccess(tokens_per_hour=TokenCaps(**limits)))


def refusal(ledger, who):
    try:
        with ledger.reserving(who, 1):
            return None
    except ModelApiError as error:
        return error


def test_tokens_count_for_an_hour():
    now = 0
    ledger = caps.TokenLedger(lambda: now)
    ledger.charge(user("ann", skill=100), 60)
    now = 3000
    ledger.charge(user("bob", skill=100), 40)
    assert refusal(ledger, user("cy", skill=100)).headers["Retry-After"] == "900"
    now = 3899
    assert refusal(ledger, user(skill=100))
    now = 3900
    assert not refusal(ledger, user(skill=100))
    assert refusal(ledger, user(skill=40))


def test_a_reservation_counts_only_while_it_lasts():
    ledger = caps.TokenLedger()
    with ledger.reserving(user(caller=10), 10):
        assert refusal(ledger, user(caller=10))
        assert not refusal(ledger, user("bob", caller=10))
    assert not refusal(ledger, user(caller=10))


def test_a_cap_of_zero_admits_nothing():
    assert refusal(caps.TokenLedger(), user(skill=0)).status == 429


def test_callers_beyond_the_bound_share_an_account(monkeypatch):
    monkeypatch.setattr(caps, "MAX_ACCOUNTS", 1)
    ledger = caps.TokenLedger(lambda: 0)
    for name in ("ann", "bob", "cy"):
        ledger.charge(user(name, caller=10), 5)
    assert not refusal(ledger, user("ann", caller=10))
    assert refusal(ledger, user("bob", caller=10))
