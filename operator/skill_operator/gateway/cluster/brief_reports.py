"""Shortens a stream of reports, since a leader that parsed all of them could follow few gateways.

A report that only changes the numbers of calls becomes one number for each change.
"""

from skill_operator.base.object_key import ObjectKey
from skill_operator.rollout.feedback import BriefMessage, GatewayReport, ReportedRoute, revision_id


class BriefReports:
    """Remembers what one stream has said of each skill."""

    def __init__(self) -> None:
        self._sent: dict[ObjectKey, tuple[ReportedRoute, dict[str, int]]] = {}

    def of(self, reports: list[GatewayReport]) -> BriefMessage:
        message = BriefMessage(reports=[], calls={})
        for report in reports:
            key, route = ObjectKey(report["namespace"], report["name"]), ReportedRoute.of(report)
            calls = report["calls"]
            old_route, old_calls = self._sent.pop(key, (None, {}))
            if route.in_use:
                self._sent[key] = route, calls
            if route != old_route or "window" in report:
                message["reports"].append(report)
                continue
            for name in route.in_use:
                if calls.get(name) != old_calls.get(name):
                    message["calls"][revision_id(key.namespace, name)] = calls.get(name, 0)
        return message
