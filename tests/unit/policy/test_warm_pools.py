"""Which revisions may start warm, how large a pool is, and who gets its places."""

from collections import Counter
from dataclasses import replace

import pytest

from skill_operator.api.platform import WarmPoolSizes
from skill_operator.contract.settings import Settings
from skill_operator.policy.warm_pools import may_start_warm, pool_size, share_out
from tests.harness.world import revision


@pytest.mark.parametrize(
    ("settings", "may"),
    [
        ({}, True),
        ({"isolation": "worker", "env": {"A": "b"}, "memory_limit": "1Gi"}, True),
        ({"resources": {"requests": {"cpu": "1"}}}, False),
        ({"resources": {"limits": {"cpu": "1"}}}, True),
        ({"permissions": {"network": True}}, False),
        ({"permissions": {"network": [{"host": "api.example"}]}}, False),
        ({"permissions": {"secrets": [{"name": "s"}]}}, False),
        ({"permissions": {"volumes": [{"claim": "c", "path": "/data"}]}}, False),
        ({"permissions": {"kubernetes": [{"resources": ["pods"], "verbs": ["get"]}]}}, False),
        ({"service_account": "mine"}, False),
        ({"dependencies": {"skills": ["other"]}}, False),
        ({"model_requirements": {"min_context_length": 1}}, False),
        ({"required_permissions": ["patient.read"]}, False),
        ({"image": "mine:1"}, False),
        ({"pod_labels": {"a": "b"}}, False),
        ({"pod_annotations": {"a": "b"}}, False),
        ({"resources": {"limits": {"nvidia.com/gpu": "1"}}}, False),
        ({"concurrency": False}, False),
        ({"mode": "job"}, False),
    ],
)
def test_only_a_revision_with_no_grants_starts_warm(settings, may):
    assert may_start_warm(replace(revision(), settings=Settings(**settings))) == may


@pytest.mark.parametrize(
    ("namespace", "has_quota", "size"),
    [
        ("other", False, 3),
        ("other", True, 0),
        ("team-a", True, 5),
        ("team-big-a", False, 9),
        ("team-b", False, 0),
    ],
)
def test_a_quota_leaves_no_pool_unless_the_namespace_is_named(namespace, has_quota, size):
    sizes = WarmPoolSizes(namespaces={"team-*": 5, "team-big-*": 9, "team-b": 0, "team-b*": 1})
    assert pool_size(sizes, namespace, has_quota=has_quota) == size


@pytest.mark.parametrize(
    ("size", "skills", "places"),
    [
        (3, "", ""),
        (0, "aaa", ""),
        (3, "a", "a"),
        (3, "aaaaa", "aaa"),
        (3, "baaaa", "aab"),
        (2, "cbbaaa", "ab"),
        (9, "cbbaaa", "aaabbc"),
    ],
)
def test_places_go_round_and_never_outnumber_the_skills(size, skills, places):
    assert share_out(size, Counter(skills)) == Counter(places)
