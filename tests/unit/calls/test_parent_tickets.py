"""A parent's ticket admits the skills that it declares, for a while, and only if it is signed."""

import time

import pytest

from skill_operator.api.run import Nesting
from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.tickets.parent import Parent
from skill_operator.contract.settings import Live
from skill_operator.graph.graph import GraphNode, SkillGraph

SCOPES = {"own": "private", "open": "public", "ours": "team-a", "theirs": "team-c"}
GRAPH = SkillGraph(lambda key: GraphNode(key, Live(scope=SCOPES[key.name]), []))
PARENT = Parent(
    skill=ObjectKey("team-a", "parent"),
    revision="parent-1",
    dependencies=["own", "team-b/open", "team-b/ours", "team-b/theirs"],
    models=None,
    timeout_seconds=5,
    caller="someone",
)


def test_only_an_unchanged_ticket_in_time_is_taken():
    now = int(time.time())
    token = PARENT.signed(b"old", now + 600)
    assert Parent.verified(token, [b"new", b"old"]) == PARENT
    other = PARENT.model_copy(update={"confirmed": True}).signed(b"guess", now + 600)
    for refused in (
        other,
        other.partition(".")[0] + token[token.index(".") :],
        PARENT.signed(b"old", now - 1),
        token.replace(str(now + 600), str(now + 601)),
        "",
        "ü.0.ü",
    ):
        assert Parent.verified(refused, [b"new", b"old"]) is None


@pytest.mark.parametrize(
    ("name", "nesting", "expected"),
    [
        ("own", {}, "team-a/own"),
        ("open", {}, "team-b/open"),
        ("team-b__open", {}, "team-b/open"),
        ("team-b/ours", {"admitted": ["team-b/ours"]}, "team-b/ours"),
        ("team-b/ours", {}, "not_found"),
        ("team-b/theirs", {"admitted": ["team-b/theirs"]}, "not_found"),
        ("team-b/own", {}, "forbidden"),
        ("undeclared", {}, "forbidden"),
        ("own", {"ancestors": ["team-a/own"]}, "forbidden"),
        ("own", {"ancestors": ["n/1", "n/2", "n/3", "n/4"]}, "team-a/own"),
        ("own", {"ancestors": ["n/1", "n/2", "n/3", "n/4", "n/5"]}, "forbidden"),
    ],
)
def test_whom_a_parent_may_call(name, nesting, expected):
    parent = PARENT.model_copy(update={"nesting": Nesting(**nesting)})
    try:
        outcome = str(parent.admit(GRAPH, name, None)[0].key)
    except Failure as failure:
        outcome = failure.kind
    assert outcome == expected
