"""Decides which revision runs a SkillRun, by the gateway's own rules, before any pod exists."""

from skill_operator.api.run import SkillRunSpec
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call, Caller, CallRequest
from skill_operator.calls.routes import Route, build_route
from skill_operator.calls.run_store import input_text
from skill_operator.calls.stages.choose import Choice, choose
from skill_operator.calls.stages.confirm import confirm
from skill_operator.controller.cache import Cache
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.controller.skills.status import read_state
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.cached.skill import CachedSkill


async def route_of(cache: Cache, revisions: Revisions, key: ObjectKey) -> Route:
    if not (skill := cache.skills.get(*key)):
        raise Failure(
            ErrorKind.NOT_FOUND, f"there is no Skill {key.name}", hint="Correct spec.skill."
        )
    status = skill.status
    routed = [await revisions.get(key, share.revision) for share in status.traffic]
    return build_route(key, status, filter(None, routed), disabled=skill.disabled)


def admit(route: Route, spec: SkillRunSpec) -> Choice:
    try:
        input_text(value := spec.value)
    except (ValueError, RecursionError) as error:
        raise Failure(ErrorKind.MALFORMED_JSON, f"spec.inputText is not JSON: {error}") from None
    split_hash = spec.origin.split_hash if spec.origin else None
    request = CallRequest(
        {}, input=value, confirmed=spec.confirm, background=True, split_hash=split_hash
    )
    call = Call(request, Caller(""))
    choice = choose(route, call)
    confirm(choice, call)
    return choice


def is_stopped(skill: CachedSkill, run: CachedRun) -> bool:
    """Whether the run's revision was stopped after it admitted the run. A swap stops none."""
    revision = run.status.revision
    if any(share.revision == revision for share in skill.status.traffic):
        return False
    state = read_state(skill)
    return state.dormant or revision in state.holds
