"""The stage that answers a call with an earlier success, or with that of an equal call in flight.

It comes after authorisation and validation, and only for a skill with `cache`. A call that it
answers reaches no executor, so it is no sample for a canary. Each gateway has a cache of its own.
"""

import asyncio
import hashlib
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from skill_operator.api.run import Nesting
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.context import CacheUse, Call
from skill_operator.calls.routes import RouteTable
from skill_operator.calls.stages.choose import Choice
from skill_operator.contract import exact_json

MAX_BYTES = 32 * 2**20
"""One skill's entries may take a quarter of this, and one entry an eighth."""
_ENTRY_BYTES = 400
"""What an entry takes beside its output."""
Execute = Callable[[], Awaitable[Reply]]


class _Key(NamedTuple):
    skill: ObjectKey
    revision: str
    digest: bytes


class _Entry(NamedTuple):
    output: bytes
    stored_at: float


class ResultCache:
    def __init__(self, routes: RouteTable, clock: Callable[[], float] = time.monotonic) -> None:
        self._routes, self._clock = routes, clock
        self._entries: dict[ObjectKey, OrderedDict[_Key, _Entry]] = {}
        """Each skill's entries, with the one that was used longest ago first."""
        self._sizes: Counter[ObjectKey] = Counter()
        self._in_flight: dict[_Key, asyncio.Future[Reply | None]] = {}
        routes.listeners.append(self._route_changed)

    @property
    def size(self) -> int:
        return self._sizes.total()

    async def answer(
        self, call: Call, choice: Choice, execute: Execute, precheck: Execute
    ) -> Reply:
        """Returns a kept reply or a new one. A kept one is given only if the pre-check passes."""
        settings = choice.target.revision.settings
        key = self._key(call, choice)
        if not settings.cache or not key:
            return await execute()
        ttl, longer = settings.cache.ttl, settings.cache.stale_if_error

        def stale(failure: Failure) -> Reply | None:
            is_outage = failure.status >= 500 or failure.kind == ErrorKind.OVERLOADED
            if not (longer and is_outage):
                return None
            return self._recall(call, key, ttl + longer, CacheUse.STALE)

        try:
            kept = self._recall(call, key, ttl, CacheUse.HIT) or await self._follow(call, key)
            reply = kept or await self._lead(call, key, choice, execute)
        except Failure as refusal:
            if not (kept := stale(refusal)):
                raise
            reply = kept
        if reply.failure:
            kept = stale(reply.failure)
        if kept and settings.precheck and (checked := await precheck()).failure:
            call.record.cache = call.record.age = None
            return checked
        return kept or reply

    def _key(self, call: Call, choice: Choice) -> _Key | None:
        """Returns None for a call that must run. The key holds where its nested calls would go."""
        revision, request = choice.target.revision, call.request
        if not revision.settings.cache or request.workspace or request.background:
            return None
        involved = self._routes.graph.with_all_below(revision)
        if any(each.settings.needs_confirmation for each in involved):
            return None
        reached = self._routes.graph.reached(revision)
        below = [route for node in reached if (route := self._routes.get(node.key))]
        context: list[object] = [each.uid for each in involved]
        context += [(route.enabled, route.percent) for route in below]
        nesting = request.nesting or Nesting()
        has_canary = any(route.canary for route in below)
        is_spread = any(route.key.namespace != revision.namespace for route in below)
        if not revision.settings.cache.shared or is_spread or has_canary:
            context += [call.caller.name, nesting.admitted, has_canary and nesting.split_hashes]
        fields = sorted(exact_json.loads(choice.input.json).items())
        digest = hashlib.sha256(exact_json.dumps([context, fields])).digest()
        return _Key(choice.route.key, revision.uid, digest)

    def _recall(self, call: Call, key: _Key, seconds: float, use: CacheUse) -> Reply | None:
        entry = self._entries[key.skill].get(key) if key.skill in self._entries else None
        if not entry or (age := self._clock() - entry.stored_at) >= seconds:
            return None
        self._entries[key.skill].move_to_end(key)
        call.record.cache, call.record.age = use, int(age)
        return Reply(0, entry.output)

    async def _follow(self, call: Call, key: _Key) -> Reply | None:
        """Waits for an equal call. If that is cancelled or refused, another takes its place."""
        while leader := self._in_flight.get(key):
            async with call.until_hang_up():
                reply = await asyncio.shield(leader)
            if reply:
                call.record.cache = CacheUse.COALESCED
                return reply
        return None

    async def _lead(self, call: Call, key: _Key, choice: Choice, execute: Execute) -> Reply:
        call.record.cache, reply = CacheUse.MISS, None
        self._in_flight[key] = asyncio.get_running_loop().create_future()
        try:
            reply = await execute()
        finally:
            is_own = reply and reply.failure and reply.failure.kind == ErrorKind.CANCELLED
            self._in_flight.pop(key).set_result(None if is_own else reply)
        is_script = choice.target.revision.contract.takes_files
        if not reply.failure and (not is_script or reply.text.startswith(b'{"exit_code":0,')):
            self._store(key, _Entry(reply.text, self._clock()))
        return reply

    def _store(self, key: _Key, entry: _Entry) -> None:
        self._remove(key)
        if len(entry.output) > MAX_BYTES // 8 or key.revision not in self._routed(key.skill):
            return
        self._entries.setdefault(key.skill, OrderedDict())[key] = entry
        self._sizes[key.skill] += len(entry.output) + _ENTRY_BYTES
        while self._sizes[key.skill] > MAX_BYTES // 4:
            self._remove(next(iter(self._entries[key.skill])))
        while self.size > MAX_BYTES:
            [(largest, _)] = self._sizes.most_common(1)
            self._remove(next(iter(self._entries[largest])))

    def _remove(self, key: _Key) -> None:
        if key.skill in self._entries and (entry := self._entries[key.skill].pop(key, None)):
            self._sizes[key.skill] -= len(entry.output) + _ENTRY_BYTES
            if not self._entries[key.skill]:
                del self._entries[key.skill], self._sizes[key.skill]

    def _routed(self, skill: ObjectKey) -> list[str]:
        route = self._routes.get(skill)
        return [target.revision.uid for target in route.targets] if route and route.enabled else []

    def _route_changed(self, skill: ObjectKey) -> None:
        if skill in self._entries:
            routed = self._routed(skill)
            for key in [key for key in self._entries[skill] if key.revision not in routed]:
                self._remove(key)
