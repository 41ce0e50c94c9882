"""Waiting on a condition, with a failure that tells what was seen instead."""

import time


def wait_for(condition, timeout=90):
    """Repeats `condition` until it returns something true, and returns that.

    A condition that asserts is "not yet" too, and its assertion is the explanation. A condition
    with nothing to return must end in `return True`. Any other exception ends the wait, such as
    the CallFailed of `site.output`.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            if seen := condition():
                return seen
        except AssertionError as error:
            seen = error
        if time.monotonic() > deadline:
            name = condition.__qualname__
            raise AssertionError(f"waited {timeout} s for {name}; last saw: {seen}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)
