"""Decides which revision runs a SkillRun, by the gateway's own rules, before any pod exists."""

from skill_operator.api.names import Key
from skill_operator.api.run import SkillRunSpec
from skill_operator.controller.cache import Cache
from skill_operator.controller.revisions import Revisions
from skill_operator.controller.status import read_status
from skill_operator.gateway.call import Call
from skill_operator.gateway.choice import Choice, choose
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.routes import build_route
from skill_operator.gateway.runs import sized
from skill_operator.kube.kinds import is_disabled


async def admit(cache: Cache, revisions: Revisions, skill_key: Key, spec: SkillRunSpec) -> Choice:
    if not (skill := cache.skills.get(*skill_key)):
        raise Failure("not_found", f"there is no Skill {spec.skill}", hint="Correct spec.skill.")
    try:
        sized(value := spec.value)
    except (ValueError, RecursionError) as error:
        raise Failure("malformed_json", f"spec.inputText is not JSON: {error}") from None
    status = read_status(skill)
    routed = [await revisions.get(skill_key, share.revision) for share in status.traffic]
    route = build_route(skill_key, status, filter(None, routed), disabled=is_disabled(skill))
    call = Call({}, skill_key, input=value, confirmed=spec.confirm, background=True)
    call.hashed_key = spec.origin.key if spec.origin else None
    return choose(route, call)
