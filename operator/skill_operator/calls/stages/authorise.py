"""The stage that decides whether a caller may use a skill, by the skill's scope or by RBAC."""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call, Caller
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
    call.record.skill = skill
    caller, route = call.caller, routes.get(skill)
    if route and (_in_scope(caller, route) or await authenticator.may_invoke(caller, skill)):
        call.record.authorised = True
        return route
    name = routes.name_for(as_named)[:128]
    raise Failure(ErrorKind.NOT_FOUND, f"there is no skill {name} that {caller.name} may call")


async def visible_routes(
    authenticator: Authenticator, routes: RouteTable, caller: Caller, namespace: str | None
) -> list[Route]:
    """Returns the serving routes that `authorise` would allow, in one namespace or in all."""
    serving = [
        route
        for route in routes
        if namespace in (None, route.key.namespace) and route.enabled and route.targets
    ]
    out_of_scope = [route.key for route in serving if not _in_scope(caller, route)]
    if not out_of_scope:
        return serving
    refused = set(out_of_scope) - await authenticator.invocable(caller, out_of_scope)
    return [route for route in serving if route.key not in refused]


def _in_scope(caller: Caller, route: Route) -> bool:
    """Says whether the scope admits the caller. A team is a group, or a namespace's accounts."""
    scope = route.live.scope
    if scope == "public":
        return True
    if scope == "private":
        return False
    return scope in caller.groups or f"system:serviceaccounts:{scope}" in caller.groups
