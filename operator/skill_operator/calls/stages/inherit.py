"""The stage that settles, at the first call, what the calls below it need to know of its caller.

A nested call may be admitted by another gateway, or by the controller. Neither has the caller's
token or headers.
"""

from skill_operator.api.run import Nesting
from skill_operator.calls.context import Call
from skill_operator.calls.routes import RouteTable
from skill_operator.calls.stages.authorise import admits
from skill_operator.calls.stages.choose import Choice
from skill_operator.calls.stages.identify import Authenticator
from skill_operator.rollout.split import hash_for_split


async def inherit(
    authenticator: Authenticator, routes: RouteTable, choice: Choice, call: Call
) -> None:
    """Fills in the nesting of a first call whose skill uses others."""
    revision = choice.target.revision
    reached = routes.graph.reached(revision)
    is_spread = any(node.key.namespace != revision.namespace for node in reached)
    admitted, split_hashes = [], dict[str, int]()
    for node in reached:
        route = routes.get(node.key) if is_spread and node.live.scope != "public" else None
        if route and await admits(authenticator, call.caller, route):
            admitted.append(str(node.key))
        field = node.live.canary.hash_field or ""
        if field.startswith("header:"):
            found = hash_for_split(node.key.name, field, None, call.request.headers, "")
            split_hashes |= {} if found is None else {str(node.key): found}
    call.request.nesting = Nesting(admitted=admitted, split_hashes=split_hashes)
