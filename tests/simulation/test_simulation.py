"""No order of events breaks an invariant. `python -m tests.simulation COUNT` tries more seeds."""

import pytest

from tests.simulation.scenario import simulate


@pytest.mark.parametrize("seed", range(40))
def test_the_invariants_hold(seed):
    simulate(seed)
