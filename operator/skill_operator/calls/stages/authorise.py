"""The stage that decides whether a caller may use a skill, by the skill's scope or by RBAC."""

import contextlib
from operator import attrgetter

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.aliases import near_names
from skill_operator.calls.context import Call, Caller, NestedRequest
from skill_operator.calls.routes import Route, RouteTable
from skill_operator.calls.stages.identify import Authenticator


async def authorise(
    authenticator: Authenticator,
    routes: RouteTable,
    call: Call,
    skill: ObjectKey,
    as_named: ObjectKey,
) -> Route:
    """Returns the skill's route. A skill that the caller may not use appears to be missing."""
    call.record.skill = skill = routes.without_alias(skill)
    caller, route = call.caller, routes.get(skill)
    if route and await admits(authenticator, caller, route):
        call.record.authorised = True
        return route
    name, hint = routes.name_for(as_named)[:128], ErrorKind.NOT_FOUND.hint
    with contextlib.suppress(Failure):
        if near := await _near(authenticator, routes, caller, as_named):
            hint = f"Did you mean {' or '.join(near)}? {hint}"
    message = f"there is no skill {name} that {caller.name} may call"
    raise Failure(ErrorKind.NOT_FOUND, message, hint=hint)


def authorise_nested(routes: RouteTable, call: Call, nested: NestedRequest) -> Route:
    """Returns the route of a skill that the parent declares, and gives the call its place."""
    node, nesting = nested.parent.admit(routes.graph, nested.name, nested.deadline)
    route = routes.get(node.key)
    assert route
    call.record.skill, call.record.authorised = node.key, True
    call.request.nesting = nesting
    call.request.split_hash = nesting.split_hashes.get(str(node.key))
    return route


async def admits(authenticator: Authenticator, caller: Caller, route: Route) -> bool:
    return _in_scope(caller, route) or await authenticator.may_invoke(caller, route.key)


async def _near(
    authenticator: Authenticator, routes: RouteTable, caller: Caller, wanted: ObjectKey
) -> list[str]:
    """Suggests only skills that the caller may see, so a hidden one looks like a missing one."""
    visible = await visible_routes(authenticator, routes, caller, wanted.namespace)
    near = near_names(wanted.name, [route.key.name for route in visible])
    return [routes.name_for(wanted._replace(name=name)) for name in near]


async def visible_routes(
    authenticator: Authenticator,
    routes: RouteTable,
    caller: Caller,
    namespace: str | None,
    *,
    idle_too: bool = False,
) -> list[Route]:
    """Returns the serving routes that `authorise` would allow, in the order of their keys.

    With a namespace, it returns only those in it. `idle_too` adds those that take no calls.
    """
    visible, out_of_scope = [], {}
    for route in routes:
        if namespace in (None, route.key.namespace) and (
            idle_too or (route.enabled and (route.stable or route.canary))
        ):
            if _in_scope(caller, route):
                visible.append(route)
            else:
                out_of_scope[route.key] = route
    if out_of_scope:
        granted = await authenticator.invocable(caller, list(out_of_scope))
        visible += [route for key, route in out_of_scope.items() if key in granted]
    return sorted(visible, key=attrgetter("key"))


def _in_scope(caller: Caller, route: Route) -> bool:
    """Says whether the scope admits the caller. A team is a group, or a namespace's accounts."""
    scope = route.live.scope
    if scope == "public":
        return True
    if scope == "private":
        return False
    return scope in caller.groups or f"system:serviceaccounts:{scope}" in caller.groups
