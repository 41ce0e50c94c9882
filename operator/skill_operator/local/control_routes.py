"""The `/control` routes, through which `skillctl --server` reads and changes rollouts.

On a cluster it reads the Skill's status and writes its annotations instead.
"""

from typing import Any

from pydantic import ValidationError
from starlette import routing
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skill_operator.base.clock import timestamp
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Action, Call
from skill_operator.calls.routes import Route
from skill_operator.contract.base_model import Model
from skill_operator.gateway.http.front import HttpFront
from skill_operator.local.access import OWNER
from skill_operator.local.driver import LocalDriver
from skill_operator.local.skill import LocalSkill
from skill_operator.rollout.state import Command


class ControlRequest(Model):
    command: Command | None = None
    disabled: bool | None = None


def _describe(name: str, skill: LocalSkill) -> dict[str, Any]:
    revisions = []
    for revision_name in skill.kept:
        replicas = skill.revisions[revision_name]
        version = replicas.revision.contract.version
        kept = {"name": revision_name, "version": version, "created": timestamp(replicas.created)}
        origin = {"digest": replicas.digest, "provenance": replicas.provenance.dump()}
        revisions.append(kept | origin)
    return {"name": name, "status": skill.status.to_json(), "revisions": revisions}


def _require_owner(call: Call) -> None:
    if call.caller is not OWNER:
        message = "only whoever started the server may read or change its rollouts"
        raise Failure(ErrorKind.FORBIDDEN, message, hint="Pass the server's --token.")


def control_routes(front: HttpFront, driver: LocalDriver) -> list[routing.Route]:
    async def list_skills(_request: Request, call: Call) -> Response:
        _require_owner(call)
        return JSONResponse([_describe(name, skill) for name, skill in driver.skills.items()])

    async def change_rollout(request: Request, call: Call, route: Route) -> Response:
        _require_owner(call)
        try:
            change = ControlRequest.model_validate_json(await request.body())
        except ValidationError as error:
            raise Failure(ErrorKind.INVALID_INPUT, str(error)) from None
        driver.request_change(route.key.name, change.command, change.disabled)
        return JSONResponse({})

    async def forget(request: Request, call: Call) -> Response:
        _require_owner(call)
        name = request.path_params["record"]
        if name in driver.skills:
            raise Failure(
                ErrorKind.CONFLICT, f"{name} is still in the folder", hint="Remove it first."
            )
        if name not in driver.records.scan():
            raise Failure(
                ErrorKind.NOT_FOUND, f"nothing is kept of {name[:128]}", hint="Check the name."
            )
        driver.records.forget(name)
        return JSONResponse({})

    return [
        routing.Route(
            "/control/records/{record}", front.endpoint(Action.CONTROL, forget), methods=["DELETE"]
        ),
        routing.Route("/control", front.endpoint(Action.READ, list_skills), methods=["GET"]),
        routing.Route(
            "/control/{name}",
            front.skill_endpoint(Action.CONTROL, change_rollout),
            methods=["POST"],
        ),
    ]
