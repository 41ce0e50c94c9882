"""A leader that skips reports decides just as one that takes a step after each."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.skills.report_filter import ReportFilter
from skill_operator.gateway.cluster.brief_reports import BriefReports
from skill_operator.rollout.feedback import Feedback
from tests.harness.world import CANARY, World

KEY = ObjectKey("team", "skill")
IDLE_SECONDS = 10


class Leader(World):
    """It hears whole reports, and steps after each."""

    def __init__(self):
        super().__init__()
        self.feedback, self.reconciles = Feedback(IDLE_SECONDS), 0
        self.filter = ReportFilter(self.feedback)

    def decide(self, state):
        return self.filter.decide(KEY, state, self.observed, self.now)

    def hear(self, gateway, reports):
        if reports is None:
            self.feedback.drop(gateway, self.now)
        else:
            self.feedback.receive(gateway, reports, self.now, whole=False)
        self.see()


class SparingLeader(Leader):
    """It hears brief reports, and steps only if the filter or its last step says so."""

    def __init__(self):
        super().__init__()
        self.streams = {}

    def hear(self, gateway, reports):
        if reports is None:
            self.streams.pop(gateway, None)
            keys = self.feedback.drop(gateway, self.now) + self.feedback.sweep(self.now)
        else:
            brief = self.streams.setdefault(gateway, BriefReports()).of(reports)
            message = json.loads(json.dumps(brief))
            keys = self.feedback.receive(gateway, message["reports"], self.now, whole=False)
            keys += self.feedback.receive_calls(gateway, message["calls"], self.now)
        if self.actions.requeue or (keys and self.filter.would_change(KEY, self.now)):
            self.reconciles += 1
            self.see()


def report(routed, calls, **more):
    return [{"namespace": "team", "name": "skill", "routed": routed, "calls": calls, **more}]


revisions = st.sampled_from("ab")
edits = st.tuples(revisions, st.sampled_from([{}, {"canary": CANARY}]))
messages = st.fixed_dictionaries(
    {
        "gateway": st.sampled_from("xyz"),
        "after": st.sampled_from([0.5, 0.5, 4, IDLE_SECONDS]),
        "kind": st.sampled_from([*["current"] * 6, "behind", "failing", "heartbeat", "gone"]),
        "calls": st.dictionaries(revisions, st.integers(1, 9)),
    }
)


@settings(max_examples=60, deadline=None, phases=["generate"])
@given(st.lists(st.one_of(edits, messages, messages, messages), min_size=8, max_size=30))
def test_skipping_a_report_never_changes_an_outcome(events):
    thorough, sparing = leaders = Leader(), SparingLeader()
    first = {"gateway": "x", "after": 1, "kind": "current", "calls": {}}
    for number, event in enumerate([("a", {}), first, *events]):
        for leader in leaders:
            if isinstance(event, tuple):
                leader.edit(event[0], {"scaling": {"min": 0}} | event[1])
                continue
            routed = list(leader.traffic)
            samples = [["canary", 20 * number + n, "E", 0.1] for n in range(20)]
            samples += [["stable", 1000 + 20 * number + n, None, 0.1] for n in range(20)]
            window = {"name": leader.state.window or "", "counts": {}, "samples": samples}
            sent = {
                "current": report(routed, event["calls"]),
                "behind": report(["a"], event["calls"]),
                "failing": report(routed, event["calls"], crashing=routed[:1], window=window),
                "heartbeat": [],
                "gone": None,
            }
            leader.now += event["after"]
            leader.hear(event["gateway"], sent[event["kind"]])
        assert (sparing.state, sparing.actions) == (thorough.state, thorough.actions)
        assert sparing.status == thorough.status


def test_a_busy_skill_is_reconciled_only_when_it_needs_more_or_fewer_pods():
    leader = SparingLeader().edit("a", {"scaling": {"min": 0}})

    def after(*counts):
        for count in counts:
            leader.now += 0.5
            leader.hear("x", report(["a"], {"a": count} if count else {}))
        return leader.actions.replicas["a"], leader.reconciles

    assert after(5) == (2, 1)
    assert after(*[6, 0, 8, 1, 7] * 20) == (2, 1)
    assert after(9) == (3, 2)
    assert after(*[0] * (2 * IDLE_SECONDS + 2)) == (0, 3)


def test_a_confirmation_from_one_gateway_of_several_changes_only_figures():
    leader = Leader().edit("a")
    for gateway in "xyz":
        leader.hear(gateway, report(["a"], {}))
    before, answers = leader.edit("b").status, []
    for gateway in "xyz":
        leader.feedback.receive(gateway, report(["b"], {}), leader.now, whole=False)
        answers.append(leader.filter.would_change(KEY, leader.now))
    assert (before.pending_gateways, answers) == (list("xyz"), [False, False, True])


def test_a_report_that_changes_only_its_calls_is_sent_as_numbers():
    stream = BriefReports()
    first, moved = report(["a", "b"], {"a": 2}), report(["b"], {"b": 1})
    assert stream.of(first) == {"reports": first, "calls": {}}
    assert stream.of(first) == {"reports": [], "calls": {}}
    message = stream.of(report(["a", "b"], {"b": 1}))
    assert message == {"reports": [], "calls": {"team/a": 0, "team/b": 1}}
    assert stream.of(moved) == {"reports": moved, "calls": {}}
