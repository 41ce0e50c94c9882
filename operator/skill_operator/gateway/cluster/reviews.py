"""Asks the API server who a caller is and what they may call, and remembers the answers."""

import asyncio
import base64
import hashlib
import itertools
import json
import math
import time
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from skill_operator.api import names
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Caller
from skill_operator.gateway.cluster.grants import Grant, Grants
from skill_operator.gateway.sign_ins import SignInLimiter
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import ACCESS_REVIEW, TOKEN_REVIEW

T = TypeVar("T")

REFRESH_SECONDS = 20
"""An approval that is older than this is renewed in the background."""
TRUST_SECONDS = 40
"""An approval older than this is not used. The API server's token cache adds up to 10 s."""
OUTAGE_SECONDS = 300
"""Takes the place of TRUST_SECONDS while the API server cannot be reached."""
DENIAL_SECONDS = 3
_MAX_ENTRIES = 20_000
_MAX_PENDING = 256
_TIMEOUT_SECONDS = 5
_REVIEWS_AT_ONCE = 32


@dataclass
class _Entry(Generic[T]):
    answer: T
    at: float
    """When the answer was given."""
    unreachable_at: float = -math.inf
    """When a renewal last failed to reach the API server."""


@dataclass(frozen=True)
class _TokenOwner:
    caller: Caller
    expires: float


class ReviewCache(Generic[T]):
    """Caches the API server's answers. None or False is a denial, which is kept only briefly."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: OrderedDict[Hashable, _Entry[T]] = OrderedDict()
        self._pending: dict[Hashable, asyncio.Task[None]] = {}

    async def get(self, question: Hashable, ask: Callable[[], Awaitable[T]]) -> T:
        """Returns the cached answer, and calls `ask` if that is missing or needs renewing."""
        asked = self._clock()
        entry = self._usable(question, asked)
        if entry and (asked - entry.at < REFRESH_SECONDS or asked - entry.unreachable_at < 1):
            return entry.answer
        # New questions may fill the queue, but never keep a known caller from being renewed.
        approved = question in self._entries and self._entries[question].answer
        if question not in self._pending and (approved or len(self._pending) < _MAX_PENDING):
            self._pending[question] = asyncio.create_task(self._renew(question, ask))
        if not entry and question in self._pending:
            await asyncio.shield(self._pending[question])
            entry = self._usable(question, self._clock())
        if not entry:
            raise Failure(
                ErrorKind.UNAVAILABLE, "the API server cannot be asked about this caller now"
            )
        return entry.answer

    def _usable(self, question: Hashable, now: float) -> _Entry[T] | None:
        entry = self._entries.get(question)
        if not entry:
            return None
        if not entry.answer:
            lifetime = DENIAL_SECONDS
        elif now - entry.unreachable_at < 2 * _TIMEOUT_SECONDS:
            lifetime = OUTAGE_SECONDS
        else:
            lifetime = TRUST_SECONDS
        return entry if now - entry.at < lifetime else None

    async def _renew(self, question: Hashable, ask: Callable[[], Awaitable[T]]) -> None:
        try:
            answer = await ask()
        except ApiError as error:
            if not error.refused and (entry := self._entries.get(question)):
                entry.unreachable_at = self._clock()
        else:
            self._entries[question] = _Entry(answer, self._clock())
            self._entries.move_to_end(question)
            if len(self._entries) > _MAX_ENTRIES:
                self._evict()
        finally:
            del self._pending[question]

    def _evict(self) -> None:
        """Drops a tenth of the entries, denials first, so that bad tokens push out no caller."""
        denied = [question for question, entry in self._entries.items() if not entry.answer]
        for question in [*denied, *self._entries][: _MAX_ENTRIES // 10]:
            self._entries.pop(question, None)


def _claims(token: str) -> dict[str, Any]:
    """Returns what a token says of itself, if it is a JWT. Nothing here is verified."""
    try:
        return dict(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
    except (IndexError, TypeError, ValueError, RecursionError):
        return {}


def expiry(token: str) -> float:
    """Returns the time at which a token says that it expires, or infinity."""
    expires = _claims(token).get("exp")
    return expires if isinstance(expires, int | float) else math.inf


def _looks_current(token: str) -> bool:
    return names.AUDIENCE in str(_claims(token).get("aud")) and expiry(token) > time.time()


async def review_access(
    client: KubeClient,
    caller: Caller,
    verb: str,
    subresource: str,
    skill: ObjectKey,
    seconds: float,
) -> bool:
    """Asks the API server whether the caller may use a subresource of a skill."""
    right = {"verb": verb, "group": names.GROUP, "resource": "skills", "subresource": subresource}
    spec = {
        "user": caller.name,
        "groups": caller.groups,
        "uid": caller.uid,
        "extra": dict(caller.extra),
        "resourceAttributes": right | skill._asdict(),
    }
    answer = await client.create(ACCESS_REVIEW, ACCESS_REVIEW.new({}, spec=spec), timeout=seconds)
    return bool(answer["status"]["allowed"])


def _named_by(grants: set[Grant], skills: Iterable[ObjectKey]) -> list[set[ObjectKey]]:
    """Returns, for each grant that names some of the skills, those that it names."""
    naming: dict[str, list[Grant]] = defaultdict(list)
    for grant in grants:
        for name in grant.skills:
            naming[name].append(grant)
    groups: dict[Grant, set[ObjectKey]] = defaultdict(set)
    for skill in skills:
        for grant in naming.get(skill.name, ()):
            if grant.namespace in ("", skill.namespace):
                groups[grant].add(skill)
    return list(groups.values())


class Reviews:
    """The Authenticator of a cluster, which uses TokenReviews and SubjectAccessReviews."""

    def __init__(self, client: KubeClient, grants: Grants) -> None:
        self._client, self._grants, self._sign_ins = client, grants, SignInLimiter()
        self._tokens: ReviewCache[_TokenOwner | None] = ReviewCache()
        self._access: ReviewCache[bool] = ReviewCache()

    async def identify(self, token: str | None, address: str = "") -> Caller:
        if not token:
            raise Failure(ErrorKind.UNAUTHENTICATED, "the request has no bearer token")
        digest = hashlib.sha256(token.encode()).digest()
        # Callers behind a proxy share an address, which stale tokens must not use up for all.
        if not self._sign_ins.knows(digest) and _looks_current(token):
            address += "/current"
        return await self._sign_ins.attempt(digest, address, lambda: self._owner(token, digest))

    async def _owner(self, token: str, digest: bytes) -> Caller:
        owner = await self._tokens.get(digest, lambda: self._review_token(token))
        if not owner or owner.expires <= time.time():
            message = f"the token is expired, revoked or not for the audience {names.AUDIENCE}"
            raise Failure(ErrorKind.UNAUTHENTICATED, message)
        return owner.caller

    async def may_invoke(self, caller: Caller, skill: ObjectKey) -> bool:
        # One review settles a whole namespace for most callers.
        if await self._allowed(caller, skill.namespace, ""):
            return True
        return await self._allowed(caller, skill.namespace, skill.name)

    async def invocable(self, caller: Caller, skills: list[ObjectKey]) -> set[ObjectKey]:
        """Makes one review for the cluster, and one for each binding that grants the caller any."""
        if await self._allowed(caller, "", ""):
            return set(skills)
        namespaces = {namespace for namespace, _ in skills}
        grants = await self._grants.of(caller, namespaces)
        wide = {grant.namespace for grant in grants if "" in grant.skills} & namespaces
        confirmed = await self._confirmed(caller, {ObjectKey(each, "") for each in wide})
        whole = {place.namespace for place in confirmed}
        found = {skill for skill in skills if skill.namespace in whole}
        named = _named_by(grants, (skill for skill in skills if skill.namespace not in whole))
        # One skill stands for all that its binding names, unless the role may have changed unseen.
        if self._grants.stale_seconds() < REFRESH_SECONDS:
            samples = await self._confirmed(caller, set(map(min, named)))
            found.update(*(group for group in named if min(group) in samples))
        return found | await self._confirmed(caller, set().union(*named) - found)

    async def _confirmed(self, caller: Caller, places: set[ObjectKey]) -> set[ObjectKey]:
        """Returns those of the skills and namespaces that a review allows, asking in batches."""
        asked, confirmed = list(places), set[ObjectKey]()
        for start in range(0, len(asked), _REVIEWS_AT_ONCE):
            batch = asked[start : start + _REVIEWS_AT_ONCE]
            answers = await asyncio.gather(*(self._allowed(caller, *place) for place in batch))
            confirmed.update(itertools.compress(batch, answers))
        return confirmed

    async def _review_token(self, token: str) -> _TokenOwner | None:
        review = TOKEN_REVIEW.new({}, spec={"token": token, "audiences": [names.AUDIENCE]})
        status = (await self._client.create(TOKEN_REVIEW, review, timeout=_TIMEOUT_SECONDS))[
            "status"
        ]
        if not status.get("authenticated") or names.AUDIENCE not in status.get("audiences", []):
            return None
        user = status["user"]
        extra = tuple((name, tuple(values)) for name, values in user.get("extra", {}).items())
        caller = Caller(user["username"], tuple(user.get("groups", ())), user.get("uid", ""), extra)
        return _TokenOwner(caller, expiry(token))

    async def _allowed(self, caller: Caller, namespace: str, name: str) -> bool:
        """Says whether the caller may invoke a skill. An empty name or namespace means all."""

        async def review() -> bool:
            skill = ObjectKey(namespace, name)
            return await review_access(
                self._client, caller, "create", "invoke", skill, _TIMEOUT_SECONDS
            )

        return await self._access.get((caller, namespace, name), review)
