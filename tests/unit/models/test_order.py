"""The order in which models are tried."""

from dataclasses import replace

import pytest

from skill_operator.api.models import ModelEndpoint
from skill_operator.contract.composition.settings import ModelRequirements
from skill_operator.models import health
from skill_operator.models.choice import usable_models
from tests.harness.model_relay import USER
from tests.harness.models import MODELS

ENDPOINTS = [ModelEndpoint(**entry) for entry in MODELS]


@pytest.mark.parametrize(
    ("requirements", "named", "order"),
    [
        ({}, "unknown", "small large batch"),
        ({}, "large-1", "large small batch"),
        ({"preferred_providers": ["none", "batch", "Second"]}, None, "batch large small"),
        ({"preferred_providers": ["second"]}, "batch", "batch large small"),
        ({"min_context_length": 8192}, "small", "large batch"),
        ({"supports_streaming": True}, "batch", "small large"),
    ],
)
def test_choice(requirements, named, order):
    user = replace(USER, requirements=ModelRequirements(**requirements))
    assert [each.name for each in usable_models(ENDPOINTS, user, named)] == order.split()


def test_after_a_rest_one_request_tries_the_model():
    now, small = 0, ENDPOINTS[0]
    models = health.ModelHealth(lambda: now)
    for _ in range(health.FAILURES_BEFORE_REST):
        assert models.resting_last(ENDPOINTS)[0] == small
        models.failed(small, "timeout")
    assert models.resting_last(ENDPOINTS)[-1] == small
    now = health.REST_SECONDS
    assert models.resting_last(ENDPOINTS)[0] == small
    models.trying(small)
    assert models.resting_last(ENDPOINTS)[-1] == small
    models.answered(small)
    models.failed(small, "timeout")
    assert models.resting_last(ENDPOINTS)[0] == small
