"""SkillRuns as they are cached: without their input and their output."""

from skill_operator.api.run import SkillRunStatus, compact
from skill_operator.kube.kinds import RUN, Object
from skill_operator.kube.store import Store, slim


def _slim_run(body: Object) -> Object:
    spec = {name: value for name, value in body["spec"].items() if not name.startswith("input")}
    status = {k: v for k, v in body.get("status", {}).items() if not k.startswith("output")}
    return slim(
        body,
        size=len(compact(body)),
        spec=spec,
        status=SkillRunStatus.model_validate(status, extra="ignore"),
    )


def run_store() -> Store:
    return Store(RUN, shrink=_slim_run, skill=lambda body: body["spec"]["skill"])
