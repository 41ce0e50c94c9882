"""Keeps the reverse of the graph, so that a driver knows whom a skill's change concerns."""

from collections import defaultdict

from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.composition.settings import reference
from skill_operator.graph.graph import key_of_reference


def is_starting(status: SkillStatus) -> bool:
    return not status.condition("Stalled") and (
        not status.conditions or status.condition("Reconciling") is not None
    )


class Dependants:
    def __init__(self, *, has_namespaces: bool = True) -> None:
        self._has_namespaces = has_namespaces
        self._users: dict[ObjectKey, dict[ObjectKey, set[str]]] = defaultdict(dict)
        """For each skill, those that use it, with their ranges."""
        self._used: dict[ObjectKey, set[ObjectKey]] = {}
        self._seen: dict[ObjectKey, int] = {}

    def of(self, key: ObjectKey) -> set[ObjectKey]:
        return set(self._users.get(key, ()))

    def ranges_for(self, key: ObjectKey) -> set[str]:
        """Returns the ranges of versions with which the skills of its own namespace use a skill."""
        users = self._users.get(key, {}).items()
        return {
            each for user, ranges in users if user.namespace == key.namespace for each in ranges
        }

    def update(self, key: ObjectKey, status: SkillStatus | None) -> set[ObjectKey]:
        """Takes a skill's status, or None once it is gone. Returns the skills to reconcile."""
        facts = _facts(status) if status else None
        if facts == self._seen.pop(key, None):
            concerned = set()
        else:
            concerned = self._relink(key, status) | self._all_above(key)
        if facts is not None:
            self._seen[key] = facts
        return concerned - {key}

    def _relink(self, key: ObjectKey, status: SkillStatus | None) -> set[ObjectKey]:
        """Returns the skills that it used or now uses, whose edits it may have held back."""
        before = self._used.pop(key, set())
        references = [reference(text) for text in (status.dependencies if status else ())]
        if not self._has_namespaces:
            references = [used._replace(namespace="") for used in references]
        now = {key_of_reference(key.namespace, used) for used in references}
        for used in before:
            del self._users[used][key]
            if not self._users[used]:
                del self._users[used]
        for each in references:
            users = self._users[key_of_reference(key.namespace, each)]
            users.setdefault(key, set()).add(each.versions)
        if now:
            self._used[key] = now
        return before | now

    def _all_above(self, key: ObjectKey) -> set[ObjectKey]:
        found, pending = set[ObjectKey](), [key]
        while pending:
            new = self.of(pending.pop()) - found
            found |= new
            pending += new
        return found


def _facts(status: SkillStatus) -> int:
    """Hashes all that other skills can see of a status."""
    routed = tuple(share.uid for share in status.traffic)
    scope = status.live.scope if status.live else None
    standing = scope, is_starting(status), status.disabled
    return hash((routed, status.latest_revision, standing, *status.dependencies))
