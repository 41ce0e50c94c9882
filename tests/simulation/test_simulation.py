"""No order of events breaks an invariant. `python -m tests.simulation COUNT` tries more seeds."""

import pytest

from tests.simulation.rollouts import RolloutHistory
from tests.simulation.workflows import WorkflowHistory


@pytest.mark.parametrize("seed", range(40))
def test_the_invariants_of_rollouts_hold(seed):
    RolloutHistory.simulate(seed)


@pytest.mark.parametrize("seed", range(12))
def test_the_invariants_of_workflows_hold(seed):
    WorkflowHistory.simulate(seed)
