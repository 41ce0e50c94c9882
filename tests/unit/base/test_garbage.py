"""What a slow collection spares is left out of later ones, but not for ever."""

import gc
import weakref

from skill_operator.base import garbage


class Cycle:
    def __init__(self):
        self.itself = self


def test_a_cycle_that_outlived_a_slow_collection_is_freed_at_the_next_thaw(monkeypatch):
    monkeypatch.setattr(garbage, "_LONGEST_PAUSE_SECONDS", -1)
    limiter, cycle = garbage.PauseLimiter(), Cycle()
    alive = weakref.ref(cycle)
    gc.callbacks.append(limiter)
    try:
        gc.collect()
        del cycle
        gc.collect()
        assert alive()
        monkeypatch.setattr(limiter, "_thaw_at", 0)
        gc.collect()
        assert not alive()
    finally:
        gc.callbacks.remove(limiter)
        gc.unfreeze()
