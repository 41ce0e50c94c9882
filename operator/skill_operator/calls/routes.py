"""Holds the route table: each skill's routed revisions, and their pods.

On a cluster a feed from the API server fills it, and under `serve` the local driver does.
"""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from skill_operator.api.revision import Revision
from skill_operator.api.skill import SkillStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.aliases import Aliases
from skill_operator.calls.pool import Pool
from skill_operator.calls.stages.traits import Traits
from skill_operator.contract.definition import Files
from skill_operator.contract.names import kubernetes_name
from skill_operator.contract.schema.checker import Checker
from skill_operator.contract.settings import Live
from skill_operator.graph.graph import NO_SKILLS, GraphNode, SkillGraph

_OBJECT_NAME = re.compile(r"[-.a-z0-9]*")
_CRASHES = (ErrorKind.CRASHED, ErrorKind.INVALID_OUTPUT, ErrorKind.OUT_OF_MEMORY, ErrorKind.TIMEOUT)


class Target:
    """A revision that takes calls, with the state that this gateway keeps for it."""

    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        self.pool = Pool(revision.settings.slots)
        self.crashes = 0
        """How many of its latest calls at this gateway have crashed in a row."""
        self.skipped_until = 0.0
        """Until then, by the event loop's clock, a call with a fallback waits for no pod."""

    def count_crashes(self, failure: Failure | None) -> None:
        """Updates `crashes` with the outcome of a call that ran."""
        if failure and failure.kind in _CRASHES:
            self.crashes += 1
        else:
            self.crashes = 0

    @cached_property
    def traits(self) -> Traits:
        return Traits.of(self.revision)

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.revision.contract)


@dataclass(frozen=True)
class Route:
    """Says where one skill's calls go. Each change of the skill's status makes a new Route."""

    key: ObjectKey
    status: SkillStatus
    live: Live
    enabled: bool
    stable: Target | None
    canary: Target | None
    percent: float
    """The canary's share of the calls."""
    previous: tuple[Target, ...] = ()
    """Earlier stable revisions, for the nested calls whose range holds no other."""
    graph: SkillGraph = field(default=NO_SKILLS, compare=False)
    """The skills that its revisions may use."""

    @property
    def targets(self) -> list[Target]:
        return [target for target in (self.stable, self.canary, *self.previous) if target]

    @property
    def aliases(self) -> list[str]:
        return self.stable.revision.settings.aliases if self.stable else []

    @cached_property
    def node(self) -> GraphNode:
        serving = [target.revision for target in (self.stable, self.canary) if target]
        previous = [target.revision for target in self.previous]
        return GraphNode(
            self.key, self.live, serving, previous=previous, is_disabled=not self.enabled
        )

    @property
    def ready_message(self) -> str:
        """The message of the Ready condition, which says why a skill does not serve."""
        ready = self.status.condition("Ready")
        return ready.message if ready else "it is still being read"

    def check_serves(self) -> None:
        """Raises a Failure if the skill is disabled, or if no revision takes its calls."""
        if not self.enabled:
            raise Failure(ErrorKind.DISABLED, f"{self.key.name} is disabled")
        if not (self.stable or self.canary):
            raise self.unavailable()

    def unavailable(self) -> Failure:
        message = f"no revision of {self.key.name} serves: {self.ready_message}"
        return Failure(ErrorKind.UNAVAILABLE, message)

    def routes_like(self, other: "Route") -> bool:
        """Says whether both routes admit the same callers and send each call to the same place."""
        return self is other or replace(self, status=other.status) == other


def build_route(
    key: ObjectKey,
    status: SkillStatus,
    revisions: Iterable[Revision],
    graph: SkillGraph,
    known: Iterable[Target] = (),
    *,
    disabled: bool,
) -> Route:
    """Builds a route from a Skill's status. It reuses the `known` targets, which carry calls."""
    readable = [Target(revision) for revision in revisions if not revision.unreadable]
    targets = {target.revision.uid: target for target in (*readable, *known)}
    for share in status.traffic:
        if target := targets.get(share.uid):
            target.pool.resize(share.slots or target.revision.settings.slots)
    tracks = {share.track: targets.get(share.uid) for share in status.traffic}
    previous = (targets.get(share.uid) for share in status.traffic if share.track == "previous")
    live = status.live or Live()
    return Route(
        key,
        status,
        live,
        enabled=live.enabled and not (disabled or status.disabled),
        stable=tracks.get("stable"),
        canary=tracks.get("canary"),
        percent=sum(share.percent for share in status.traffic if share.track == "canary"),
        previous=tuple(filter(None, previous)),
        graph=graph,
    )


class RouteTable:
    def __init__(
        self,
        default_namespace: str,
        read_files: Callable[[Revision, Iterable[Revision]], Awaitable[Files]],
        *,
        has_namespaces: bool = True,
    ) -> None:
        self.default_namespace = default_namespace
        self.read_files = read_files
        """Takes a revision, and those that are likely to be read after it."""
        self.listeners: list[Callable[[ObjectKey], object]] = []
        """Each is called with the key of a route that was added, replaced or removed."""
        self._routes: dict[ObjectKey, Route] = {}
        self._aliases = Aliases()
        self.graph = SkillGraph(self._node, has_scopes=has_namespaces)
        self._has_namespaces = has_namespaces

    def __iter__(self) -> Iterator[Route]:
        return iter(list(self._routes.values()))

    def get(self, key: ObjectKey) -> Route | None:
        return self._routes.get(key)

    def key_for(self, name: str, namespace: str | None = None) -> ObjectKey:
        """Reads a name of the form NAME or NAMESPACE__NAME.

        A name that no object can have, such as `visit_notes`, is read as the loader reads it.
        """
        prefix, _, name = name.rpartition("__")
        if not _OBJECT_NAME.fullmatch(name):
            name = kubernetes_name(name)
        return ObjectKey(prefix or namespace or self.default_namespace, name)

    def without_alias(self, key: ObjectKey) -> ObjectKey:
        """Returns the skill that a key means. A skill's own name always comes before an alias."""
        return key if key in self._routes else self._aliases.owner(key) or key

    def _node(self, key: ObjectKey) -> GraphNode | None:
        route = self.get(
            key if self._has_namespaces else key._replace(namespace=self.default_namespace)
        )
        return route.node if route else None

    def name_for(self, key: ObjectKey, namespace: str | None = None) -> str:
        """Returns the name that `key_for` reads as this key."""
        if key.namespace == (namespace or self.default_namespace):
            return key.name
        return "__".join(key)

    def put(
        self,
        key: ObjectKey,
        status: SkillStatus,
        revisions: list[Revision],
        *,
        disabled: bool = False,
    ) -> Route:
        old = self._routes.get(key)
        known = old.targets if old else []
        route = self._routes[key] = build_route(
            key, status, revisions, self.graph, known, disabled=disabled
        )
        self._changed(key, old)
        return route

    def remove(self, key: ObjectKey) -> None:
        if old := self._routes.pop(key, None):
            self._changed(key, old)

    def set_pods(self, key: ObjectKey, addresses: Callable[[Revision], list[str]]) -> None:
        """Updates the pods of a skill's revisions. Calls that wait for a dead canary move on."""
        if route := self._routes.get(key):
            for target in route.targets:
                target.pool.update(addresses(target.revision))
            if route.canary and not route.canary.pool.alive:
                route.canary.pool.interrupt()

    def _changed(self, key: ObjectKey, old: Route | None) -> None:
        self._aliases.put(key, self._routes[key].aliases if key in self._routes else ())
        if old:
            for target in old.targets:
                target.pool.interrupt()
        for listener in self.listeners:
            listener(key)
