"""Finds the skills that a revision uses, and what it takes over from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.composition.settings import SkillReference
from skill_operator.contract.settings import Live


@dataclass(frozen=True)
class GraphNode:
    """One skill, as others see it."""

    key: ObjectKey
    live: Live
    serving: Sequence[Revision]
    """The revisions that take calls, with stable first."""
    latest: Revision | None = None
    """What its source gives now, where that is known."""
    is_starting: bool = False
    """True while its rollout is under way, and needs no person."""
    previous: Sequence[Revision] = ()
    """Earlier stable revisions, which take the calls of skills whose ranges still need them."""
    is_disabled: bool = False

    @property
    def revisions(self) -> Sequence[Revision]:
        """Those that serve or, until one does, the one that waits to."""
        return [*self.serving, *self.previous] or ([self.latest] if self.latest else [])


def key_of_reference(namespace: str, used: SkillReference) -> ObjectKey:
    return ObjectKey(used.namespace or namespace, used.name)


class SkillGraph:
    def __init__(
        self, lookup: Callable[[ObjectKey], GraphNode | None], *, has_scopes: bool = True
    ) -> None:
        """On one computer there are no namespaces, and so no scopes between them."""
        self._lookup, self._has_scopes = lookup, has_scopes

    def find(self, namespace: str, used: SkillReference) -> GraphNode | None:
        """Returns the skill that one in this namespace means, unless its scope shuts that out."""
        node = self._lookup(key_of_reference(namespace, used))
        if node and self._has_scopes and node.key.namespace != namespace:
            return node if node.live.scope in ("public", namespace) else None
        return node

    def used_by(self, revision: Revision) -> Iterator[GraphNode]:
        found = (self.find(revision.namespace, used) for used in revision.settings.uses)
        return filter(None, found)

    def reached(self, revision: Revision) -> list[GraphNode]:
        """Lists every skill that a call of this revision may lead to."""
        nodes: dict[ObjectKey, GraphNode] = {}
        pending = [revision]
        while pending:
            for node in self.used_by(pending.pop()):
                if node.key not in nodes:
                    nodes[node.key] = node
                    pending += node.revisions
        return list(nodes.values())

    def with_all_below(self, revision: Revision) -> list[Revision]:
        """Lists the revision and all that it may lead to. What any of them may do, it may do."""
        return [revision, *(each for node in self.reached(revision) for each in node.revisions)]

    def needs_confirmation(self, revision: Revision) -> bool:
        return any(each.settings.needs_confirmation for each in self.with_all_below(revision))

    def as_seen(self, revision: Revision) -> Revision:
        """Returns the revision as its callers meet it, with what it takes over from those below."""
        if not revision.settings.uses:
            return revision
        changes = {"confirm": self.needs_confirmation(revision)}
        if revision.contract.workflow:
            changes["workspace"] = self.accepts_workspace(revision)
        return replace(revision, settings=revision.settings.model_copy(update=changes))

    def accepts_workspace(self, revision: Revision) -> bool:
        """A workflow accepts one if any skill below it does."""
        users = self.with_all_below(revision) if revision.contract.workflow else [revision]
        return any(each.takes_workspace for each in users)


NO_SKILLS = SkillGraph(lambda _: None)
