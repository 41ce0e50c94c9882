"""A flood of bad tokens is limited, and locks out nobody else."""

import asyncio
import base64
import json
import time
from collections import Counter

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Caller
from skill_operator.gateway.cluster.reviews import Reviews
from skill_operator.gateway.sign_ins import PER_ADDRESS, PER_TOKEN, SignInLimiter
from skill_operator.local.access import LocalUser


async def outcome(attempt):
    try:
        await attempt
    except Failure as failure:
        return failure.kind
    return "ok"


class Gateway:
    """Approves the tokens that start with `good`."""

    def __init__(self):
        self.now, self.checks = 0, 0
        self.sign_ins = SignInLimiter(lambda: self.now)

    async def send(self, address, *tokens):
        async def check(token):
            self.checks += 1
            await asyncio.sleep(0)
            if not token.startswith("good"):
                raise Failure(ErrorKind.UNAUTHENTICATED, "no")
            return Caller(token)

        attempts = (self.sign_ins.attempt(t, address, lambda t=t: check(t)) for t in tokens)
        return Counter(await asyncio.gather(*map(outcome, attempts)))


async def test_a_flood_is_cut_off_and_others_still_sign_in():
    gateway = Gateway()
    await gateway.send("elsewhere", "good-known")
    flood = await gateway.send("shared", *(f"bad-{n}" for n in range(2000)))
    assert PER_ADDRESS.burst <= flood["unauthenticated"] < gateway.checks < PER_ADDRESS.burst + 10
    assert set(flood) == {"unauthenticated", "rate_limited"}

    assert await gateway.send("shared", "good-known", "good-new") == {"ok": 1, "rate_limited": 1}
    assert await gateway.send("another", "good-newer") == {"ok": 1}
    gateway.now = 2
    assert await gateway.send("shared", "good-new") == {"ok": 1}


async def test_one_stale_token_does_not_use_up_its_address():
    gateway = Gateway()
    assert (await gateway.send("shared", *["stale"] * 500))["unauthenticated"] < PER_TOKEN.burst + 9
    assert await gateway.send("shared", *(f"good-{n}" for n in range(500))) == {"ok": 500}


async def test_stale_tokens_behind_a_proxy_hold_off_no_current_one():
    def token(seconds):
        claims = json.dumps({"aud": ["skill-operator"], "exp": time.time() + seconds})
        return f"a.{base64.urlsafe_b64encode(claims.encode()).decode()}.c"

    class Api:
        async def create(self, kind, body, timeout):
            approved = {"audiences": ["skill-operator"], "user": {"username": "a"}}
            return {"status": approved | {"authenticated": body["spec"]["token"] == current}}

    reviews, current = Reviews(Api(), None), token(600)
    flood = [await outcome(reviews.identify(token(-n), "proxy")) for n in range(1, 300)]
    assert "rate_limited" in flood
    assert await outcome(reviews.identify(current, "proxy")) == "ok"


async def test_under_serve_a_guesser_cannot_tell_a_right_guess():
    user = LocalUser("secret")
    await user.identify("secret", "known")
    guesses = [await outcome(user.identify(str(n), "guesser")) for n in range(300)]
    assert (guesses[0], "rate_limited" in guesses) == ("unauthenticated", True)
    addresses = "guesser", "known", "new"
    outcomes = [await outcome(user.identify("secret", address)) for address in addresses]
    assert outcomes == ["rate_limited", "ok", "ok"]
