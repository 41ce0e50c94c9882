"""A warm pool's pod is as locked down as a revision's own, and has the same size."""

from dataclasses import replace
from decimal import Decimal

import pytest

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.contract.settings import Settings
from skill_operator.controller.resources.pod import Surroundings, pod_template, size_of
from skill_operator.controller.resources.warm_pod import kind_of, template_hash, warm_pod
from skill_operator.policy.grants import ceiling_for
from skill_operator.policy.resources import Bounds
from tests.harness.world import revision

PLATFORM = Platform(
    namespace="system", pod="p", image="i", skill_pods={"nodeSelector": {"pool": "skills"}}
)
CEILING = ceiling_for("team", [])
AROUND = Surroundings(Bounds(most={"cpu": Decimal(1)}))


def made(**settings):
    return replace(revision(), settings=Settings(**{"entrypoint": "run.py"} | settings))


def kind(of):
    return kind_of(of, PLATFORM, lambda each: size_of(each, PLATFORM, CEILING, AROUND))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"memory_limit": "32Mi"},
        {"isolation": "worker"},
        {"entrypoint": "run.js"},
        {"resources": {"limits": {"cpu": "100m", "ephemeral-storage": "1Gi"}}},
    ],
)
def test_it_differs_from_the_revisions_own_pod_only_in_how_it_starts_and_ends(settings):
    own = pod_template(made(**settings), PLATFORM, b"key", CEILING, AROUND)["spec"]
    warm = warm_pod(kind(made(**settings)), PLATFORM, b"key", "team", "name")["spec"]
    [own_runner], [warm_runner] = own.pop("containers"), warm.pop("containers")

    def differences(one, other):
        return {name for name in one | other if one.get(name) != other.get(name)}

    def scratch(spec):
        return [v["emptyDir"] for v in spec["volumes"] if v.get("emptyDir")]

    assert differences(own, warm) == {"restartPolicy", "terminationGracePeriodSeconds", "volumes"}
    assert differences(own_runner, warm_runner) <= {"command", "volumeMounts"}
    assert warm["restartPolicy"] == "Never"
    assert warm["terminationGracePeriodSeconds"] >= own["terminationGracePeriodSeconds"]
    assert scratch(warm) == scratch(own) != []


def test_revisions_share_runners_unless_their_pods_differ():
    assert kind(made()) == kind(made(timeout_seconds=60, env={"A": "b"}, entrypoint="run.sh"))
    assert kind(made()) != kind(made(memory_limit="128Mi"))
    assert kind(made()) != kind(replace(made(), needs_landlock=not made().needs_landlock))
    assert kind(made(timeout_seconds=3000)) is None


def test_a_waiting_pod_belongs_to_no_skill_and_is_outdated_by_a_new_image():
    labels = warm_pod(kind(made()), PLATFORM, b"key", "team", "name")["metadata"]["labels"]
    assert labels[names.MANAGED_LABEL] == "true"  # The shared NetworkPolicy selects it.
    assert not labels.keys() & {names.SKILL_LABEL, names.REVISION_LABEL}
    upgraded = PLATFORM.model_copy(update={"image": "newer"})
    assert labels[names.WARM_LABEL] != template_hash(kind(made()), upgraded)
