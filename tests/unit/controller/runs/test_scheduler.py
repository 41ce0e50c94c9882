"""The controller's pass over all runs goes on when the API server refuses some of them."""

import pytest

from skill_operator.api.platform import RunLimits
from skill_operator.base.clock import timestamp
from skill_operator.controller.runs.scheduler import Scheduler
from skill_operator.controller.runs.status import RunWriter
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError
from skill_operator.kube.kinds import RUN
from skill_operator.kube.store import Store


async def test_a_forbidden_namespace_holds_up_no_other():
    class Client:
        async def delete(self, kind, run):
            if run.key.namespace == "lost":
                raise ApiError(403, "forbidden")

    runs = Store(RUN, CachedRun)
    for n, namespace in enumerate(["served", *["lost"] * 60]):
        metadata = {"namespace": namespace, "name": str(n), "uid": str(n), "resourceVersion": "1"}
        metadata["creationTimestamp"] = timestamp(n)
        status = {"phase": "Failed", "completionTime": timestamp(n)}
        runs.put({"metadata": metadata, "spec": {"skill": "a"}, "status": status})
    with pytest.raises(ApiError):
        await Scheduler(runs, None, RunWriter(Client(), runs), RunLimits(), None).schedule()
    assert {run.key.namespace for run in runs} == {"lost"}
