"""Runs many seeds, and sums up the invariants that they break."""

import logging
import sys
from collections import Counter
from itertools import product

from tests.simulation.invariants import Violation
from tests.simulation.rollouts import RolloutHistory
from tests.simulation.workflows import WorkflowHistory

logging.getLogger("skill_operator").propagate = False
broken = Counter()
for seed, history in product(range(*map(int, sys.argv[1:])), (RolloutHistory, WorkflowHistory)):
    try:
        history.simulate(seed)
    except Violation as violation:
        broken[violation.args[0]] += 1
        print(*violation.args, *violation.__notes__, sep="\n  ", file=sys.stderr)
print("broken:", dict(broken) or "none", file=sys.stderr)
sys.exit(bool(broken))
