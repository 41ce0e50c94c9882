"""Lists a skill's kept revisions, and what became of each."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skill_operator.api.skill import KeptRevision
from skill_operator.calls.context import Call
from skill_operator.rollout.model import State


async def list_revisions(_: Request, call: Call) -> Response:
    assert call.route
    status = call.route.status
    state = State.model_validate_json(status.rollout or "{}", extra="ignore")
    shares = {share.revision: share for share in status.traffic}

    def entry(kept: KeptRevision) -> dict[str, object]:
        share, hold = shares.get(kept.name), state.holds.get(kept.name)
        return {
            "revision": kept.name,
            "version": kept.version,
            "track": share.track if share else None,
            "percent": share.percent if share else 0,
            "latest": kept.name == status.latest_revision,
            "was_stable": kept.name in state.history,
            "hold": hold.model_dump() if hold else None,
        }

    return JSONResponse({"revisions": [entry(kept) for kept in status.revisions]})
